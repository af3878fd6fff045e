import { randomBytes } from "node:crypto";
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { vi } from "vitest";
import { unlessMissing } from "../../src/system/errors.ts";
import { awsSettings } from "./aws.ts";
import { patience } from "./processes.ts";
import type { Sandbox } from "./sandbox.js";

export const newValue = () => randomBytes(18).toString("hex");

export function setSecret(box: Sandbox, name: string, value: string | Buffer, token?: string) {
  return box.api("PUT", `/secrets/${encodeURIComponent(name)}`, Buffer.from(value), token);
}

/** The files below a folder whose bytes have this text, as it is or in base64. */
export function filesHolding(folder: string, text: string): string[] {
  const forms = [text, btoa(text).slice(0, -4)];
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    const found = unlessMissing(() => {
      if (entry.isDirectory()) return filesHolding(path, text).map((inner) => join(entry.name, inner));
      const bytes = lstatSync(path).isFile() ? readFileSync(path) : undefined;
      return forms.some((form) => bytes?.includes(form)) ? [entry.name] : [];
    });
    return found ?? [];
  });
}

export async function printedLine(box: Sandbox, id: string, pattern: RegExp): Promise<string> {
  return (await vi.waitUntil(async () => pattern.exec(await box.log(id)), patience))[0];
}

/** A server with tokens on, and an agent whose AWS settings lead nowhere. The sandbox's own token is ana's. */
export async function startWithTokens(box: Sandbox, serverFlags: string[] = []) {
  const server = await box.startServer(["--auth", "token", ...serverFlags]);
  const admin = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const tokenOf = async (user: string, role?: string): Promise<string> =>
    (await box.api("POST", "/tokens", { user, role }, admin)).token;
  box.token = await tokenOf("ana");
  const env = { ...awsSettings(box.url), CREEL_TOKEN: await tokenOf("ash", "agent") };
  const startAgent = () => box.startAgent("ash", ["--run-as", userInfo().username], { env });
  return { server, agent: await startAgent(), startAgent, admin, tokenOf };
}
