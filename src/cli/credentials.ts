import { readFileSync } from "node:fs";
import { Rejection } from "../model/errors.ts";
import { messageOf } from "../util/errors.ts";
import { decodeText } from "../util/text.ts";

export const defaultServer = "http://127.0.0.1:8088";

export interface ConnectionFlags {
  server?: string;
  tokenFile?: string;
  as?: string;
}

export function serversOf({ server }: ConnectionFlags): string[] {
  const source = server === undefined ? "CREEL_SERVER" : "--server";
  return (server ?? (process.env.CREEL_SERVER || defaultServer)).split(",").map((text) => {
    const url = URL.canParse(text.trim()) ? new URL(text.trim()) : undefined;
    if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password && !url.search)
      return url.href.replace(/\/$/, "");
    throw new Rejection(
      "invalid",
      `${source} must be one or more addresses like ${defaultServer}, with commas between them and no password`,
    );
  });
}

export function tokenOf({ tokenFile }: ConnectionFlags): string | undefined {
  let text = process.env.CREEL_TOKEN;
  try {
    if (tokenFile !== undefined) text = decodeText(readFileSync(tokenFile));
  } catch (error) {
    throw new Rejection("invalid", `--token-file: ${messageOf(error)}`);
  }
  const token = text?.trim();
  if (!token && tokenFile === undefined) return undefined;
  if (token && /^[\w.~+/=-]+$/.test(token)) return token;
  throw new Rejection(
    "invalid",
    `${tokenFile ?? "CREEL_TOKEN"} must hold one token, as \`creel token create\` prints it, and nothing else`,
  );
}
