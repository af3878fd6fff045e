import { decodeDelimited } from "../wire/messages.ts";
import { CredentialsFileSchema } from "../wire/proto/tokens_pb.ts";
import { sized, vint, WritableReader } from "../wire/writable.ts";
import { type HadoopToken, readToken, tokenBytes } from "./token.ts";

/** Both by alias. */
export interface Credentials {
  tokens: Map<string, HadoopToken>;
  secrets: Map<string, Uint8Array>;
}

const magic = "HDTS";

export function noCredentials(): Credentials {
  return { tokens: new Map(), secrets: new Map() };
}

/** Either version of the file. Bytes after its end are ignored, because Spark pads it with zeros. */
export function parseCredentials(bytes: Uint8Array): Credentials {
  const reader = new WritableReader(bytes, "the credentials file");
  if (reader.take(magic.length).toString() !== magic) throw reader.malformed(`it does not start with ${magic}`);
  const credentials = noCredentials();
  const version = reader.vint();
  if (version === 0) {
    for (let left = reader.vint(); left > 0; left--) credentials.tokens.set(reader.text(), readToken(reader));
    for (let left = reader.vint(); left > 0; left--) credentials.secrets.set(reader.text(), reader.sized());
  } else if (version === 1) {
    const [{ tokens, secrets }] = decodeDelimited(CredentialsFileSchema, reader.rest, "the credentials file");
    for (const { alias, token } of tokens) if (token) credentials.tokens.set(alias, token);
    for (const { alias, secret } of secrets) credentials.secrets.set(alias, secret);
  } else {
    throw reader.malformed(`version ${version} is unknown`);
  }
  return credentials;
}

/** In version 0, which every Hadoop reads. */
export function formatCredentials({ tokens, secrets }: Credentials): Buffer {
  return Buffer.concat([
    Buffer.from(`${magic}\0`),
    vint(tokens.size),
    ...[...tokens].flatMap(([alias, token]) => [sized(alias), tokenBytes(token)]),
    vint(secrets.size),
    ...[...secrets].flatMap(([alias, secret]) => [sized(alias), sized(secret)]),
  ]);
}
