import {
  type Cipher,
  createCipheriv,
  createDecipheriv,
  createPublicKey,
  diffieHellman,
  generateKeyPairSync,
  hkdfSync,
  randomBytes,
} from "node:crypto";
import { answers, type Login } from "./calls.ts";

/**
 * What `spark.network.crypto.enabled` does by default, in version 1 of Spark's auth engine. Each side sends a new X25519
 * key, sealed with the application's secret. All that follows is in AES-CTR, under the key on which they have agreed.
 */

export interface Ciphers {
  incoming: Cipher;
  outgoing: Cipher;
}

const saltBytes = 16;
const ivBytes = 12;
const tagBytes = 16;
const publicKeyBytes = 32;
/** Of a DER document that holds an X25519 public key, all but the key. */
const derPrefix = Buffer.from("302a300506032b656e032100", "hex");

const derive = (secret: Buffer, salt: Buffer, info: Buffer | string): Buffer =>
  Buffer.from(hkdfSync("sha256", secret, salt, info, 16));

/** Nothing, unless the client has sealed a sound key with this secret. */
export function exchangeKeys(
  { appId, salt, sealedKey }: Extract<Login, { kind: "keyExchange" }>,
  secret: Buffer,
): { answer: Buffer; ciphers: Ciphers } | undefined {
  if (salt.length !== saltBytes || sealedKey.length !== ivBytes + publicKeyBytes + tagBytes) return undefined;
  const context = (...parts: Buffer[]): Buffer => Buffer.concat([Buffer.from(appId), ...parts]);
  let own: Buffer;
  let shared: Buffer;
  try {
    const theirs = unseal(sealedKey, secret, salt, context(salt));
    const publicKey = createPublicKey({ key: Buffer.concat([derPrefix, theirs]), format: "der", type: "spki" });
    const pair = generateKeyPairSync("x25519");
    own = pair.publicKey.export({ format: "der", type: "spki" }).subarray(derPrefix.length);
    shared = diffieHellman({ privateKey: pair.privateKey, publicKey });
  } catch {
    return undefined;
  }
  const challenge = answers.keyExchange(appId, salt, sealedKey);
  const ownSalt = randomBytes(saltBytes);
  const answer = answers.keyExchange(appId, ownSalt, seal(own, secret, ownSalt, context(ownSalt, challenge)));
  const transcript = Buffer.concat([challenge, answer]);
  // Counter mode decrypts as it encrypts. Spark names the two directions from the client's side.
  const cipher = (direction: string) => createCipheriv("aes-256-ctr", shared, derive(shared, transcript, direction));
  return { answer, ciphers: { incoming: cipher("outputIv"), outgoing: cipher("inputIv") } };
}

function seal(key: Buffer, secret: Buffer, salt: Buffer, context: Buffer): Buffer {
  const iv = randomBytes(ivBytes);
  const cipher = createCipheriv("aes-128-gcm", derive(secret, salt, context), iv).setAAD(context);
  return Buffer.concat([iv, cipher.update(key), cipher.final(), cipher.getAuthTag()]);
}

function unseal(sealed: Buffer, secret: Buffer, salt: Buffer, context: Buffer): Buffer {
  const decipher = createDecipheriv("aes-128-gcm", derive(secret, salt, context), sealed.subarray(0, ivBytes));
  decipher.setAAD(context).setAuthTag(sealed.subarray(-tagBytes));
  return Buffer.concat([decipher.update(sealed.subarray(ivBytes, -tagBytes)), decipher.final()]);
}
