import type { Token } from "../../client/creel-types.ts";
import { Rejection } from "../../model/errors.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { report } from "../output/streams.ts";
import { table } from "../output/table.ts";

export async function create(
  flags: ReadFlags & { user?: string; admin?: boolean; agent?: boolean; expires?: string },
): Promise<void> {
  const user = flags.user ?? (flags.agent ? "agent" : undefined);
  if (user === undefined) throw new Rejection("invalid", "say whose token it is with --user NAME, or give --agent");
  const created = await connect(flags).createToken({
    user,
    role: flags.agent ? "agent" : flags.admin ? "admin" : "user",
    expires: flags.expires,
  });
  await report(flags, created, ({ token }) => [token]);
}

function expiryOf({ expiresAt }: Token): string {
  if (expiresAt === null) return "never";
  return Date.parse(expiresAt) <= Date.now() ? `${expiresAt} (expired)` : expiresAt;
}

export async function ls(flags: ReadFlags): Promise<void> {
  await report(flags, await connect(flags).tokens(), (tokens) =>
    table(tokens, [
      { title: "ID", cell: (token) => token.id },
      { title: "USER", cell: (token) => token.user, narrow: "cut" },
      { title: "ROLE", cell: (token) => token.role },
      { title: "CREATED", cell: (token) => token.createdAt, narrow: "drop" },
      { title: "EXPIRES", cell: expiryOf },
    ]),
  );
}

export async function revoke(id: string, flags: ReadFlags): Promise<void> {
  // A whole token starts with its id, and its secret must stay out of the URL.
  const tokenId = /^creel_([0-9a-f]+)_/.exec(id)?.[1] ?? id;
  await connect(flags).revokeToken(tokenId);
  await report(flags, { id: tokenId }, () => [`token ${tokenId} is revoked`]);
}
