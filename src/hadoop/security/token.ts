import { sized, WritableReader } from "../wire/writable.ts";

export interface HadoopToken {
  identifier: Uint8Array;
  password: Uint8Array;
  kind: string;
  /** Tells a client which server it is for. */
  service: string;
}

/** The form in WebHDFS's `delegation=` and in REST submissions. Nothing, for text that is no token. */
export function parseTokenText(text: string): HadoopToken | undefined {
  return parseToken(Buffer.from(text, "base64url"));
}

/** Nothing, for bytes that are no token. */
export function parseToken(bytes: Uint8Array): HadoopToken | undefined {
  try {
    return readToken(new WritableReader(bytes, "the token"));
  } catch {
    return undefined;
  }
}

export function readToken(reader: WritableReader): HadoopToken {
  return { identifier: reader.sized(), password: reader.sized(), kind: reader.text(), service: reader.text() };
}

export function tokenBytes({ identifier, password, kind, service }: HadoopToken): Buffer {
  return Buffer.concat([identifier, password, kind, service].map(sized));
}
