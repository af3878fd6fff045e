import { hash } from "node:crypto";

const [blockBytes, digestBytes] = [64, 32];

/**
 * HMAC-SHA-256 (RFC 2104) of `prefix` and a short message. `createHmac` gives the same bytes, but sets up a native object
 * and the key for each, which takes three times as long.
 */
export function hmacWithPrefix(secret: string, prefix: string): (message: Uint8Array) => Buffer {
  const key = Buffer.alloc(blockBytes);
  key.set(Buffer.byteLength(secret) > blockBytes ? hash("sha256", secret, "buffer") : Buffer.from(secret));
  const inner = Buffer.concat([key.map((byte) => byte ^ 0x36), Buffer.from(prefix)]);
  const outer = Buffer.concat([key.map((byte) => byte ^ 0x5c), Buffer.alloc(digestBytes)]);
  // A digest comes much sooner as text than in a buffer of its own.
  return (message) => {
    outer.write(hash("sha256", Buffer.concat([inner, message]), "binary"), blockBytes, "binary");
    return Buffer.from(hash("sha256", outer, "binary"), "binary");
  };
}
