import * as crypto from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { ByteReader } from "../../src/util/byte-reader.ts";

/** Spark's side of its shuffle protocol. It shares no encoder with the service, and test/compat checks both against Spark. */

const number = (bytes: number) => (value) =>
  Buffer.from(
    BigInt.asUintN(bytes * 8, BigInt(value))
      .toString(16)
      .padStart(bytes * 2, "0"),
    "hex",
  );
export const [byte, int, long] = [number(1), number(4), number(8)];
const concat = (...parts) => Buffer.concat(parts);
export const text = (value) => concat(int(Buffer.byteLength(value)), Buffer.from(value));
const listOf = (encode) => (items) => Buffer.concat([int(items.length), ...items.map((item) => encode(item))]);
const texts = listOf(text);

export const frame = (type: number, ...fields) => {
  const body = concat(byte(type), ...fields);
  return concat(long(body.length + 8), body);
};
export const callFrame = (body: Buffer) => frame(3, long(77), text(body));

export const messages = {
  register: (
    app,
    executor,
    dirs,
    { subDirs = 64, manager = "org.apache.spark.shuffle.sort.SortShuffleManager" } = {},
  ) => concat(byte(2), text(app), text(executor), texts(dirs), int(subDirs), text(manager)),
  fetch: (app, executor, shuffle, maps, partitions, isBatch = false) =>
    concat(
      ...[byte(9), text(app), text(executor), int(shuffle)],
      ...[listOf(long)(maps), listOf(listOf(int))(partitions), byte(Number(isBatch))],
    ),
  open: (app, executor, names) => concat(byte(0), text(app), text(executor), texts(names)),
  remove: (app, executor, names) => concat(byte(7), text(app), text(executor), texts(names)),
  localDirs: (app, executors) => concat(byte(10), text(app), texts(executors)),
  diagnose: (app, executor, [shuffle, map, partition], checksum, algorithm) =>
    concat(
      byte(16),
      text(app),
      text(executor),
      int(shuffle),
      long(map),
      int(partition),
      long(checksum),
      text(algorithm),
    ),
  sasl: (app, token = "") => concat(byte(0xea), text(app), text(token)),
  keys: (app, salt, sealed) => concat(byte(0xfb), text(app), text(salt), text(sealed)),
};

/** Writes a file where an executor with these directories would. Returns its path. */
export function writeBlockFile(dirs: string[], name: string, content) {
  const hash = Math.abs([...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) | 0, 0));
  const path = join(dirs[hash % dirs.length], byte(Math.floor(hash / dirs.length) % 64).toString("hex"), name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

/** Returns the paths of the two files. */
export function writeMapOutput(dirs: string[], shuffle: number, map, partitions: (string | Buffer)[]) {
  const parts = partitions.map((partition) => Buffer.from(partition));
  let end = 0;
  const offsets = [0, ...parts.map(({ length }) => (end += length))];
  return {
    index: writeBlockFile(dirs, `shuffle_${shuffle}_${map}_0.index`, Buffer.concat(offsets.map(long))),
    data: writeBlockFile(dirs, `shuffle_${shuffle}_${map}_0.data`, Buffer.concat(parts)),
  };
}

const md5 = (...parts) =>
  crypto
    .createHash("md5")
    .update(concat(...parts.map((part) => Buffer.from(part))))
    .digest();
const hkdf = (key, salt, info) => Buffer.from(crypto.hkdfSync("sha256", key, salt, info, 16));

export class ShuffleClient {
  static async connect(port: number) {
    const socket = connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
    onTestFinished(() => void socket.destroy());
    const closed = new Promise((resolve) => socket.once("close", resolve));
    await once(socket, "connect");
    return Object.assign(new ShuffleClient(), {
      socket,
      closed,
      reader: new ByteReader(socket, () => new Error("closed")),
    });
  }

  send(bytes: Buffer) {
    this.socket.write(this.encrypt?.update(bytes) ?? bytes);
  }

  async #read(count: number) {
    const bytes = await this.reader
      .read(count)
      .catch(() => Promise.reject(new Error("the service has closed the connection")));
    return this.decrypt?.update(bytes) ?? bytes;
  }

  /** The next reply or block. A failure is thrown. */
  async receive(): Promise<Buffer> {
    const body = await this.#read(Number((await this.#read(8)).readBigInt64BE()) - 8);
    const afterName = () => 5 + body.readInt32BE(1);
    if (body[0] === 1 || body[0] === 4) return body.subarray(13);
    if (body[0] === 7) return this.#read(Number(body.readBigInt64BE(afterName())));
    throw new Error(String(body.subarray(4 + (body[0] === 8 ? afterName() : { 2: 13, 5: 9 }[body[0]]))));
  }

  call(body: Buffer) {
    this.send(callFrame(body));
    return this.receive();
  }

  /** Opens a stream, and asks for all its blocks at once, as Spark does. A block that fails gives its error. */
  async blocks(message: Buffer, { toDisk = false } = {}) {
    const handle = await this.call(message);
    const [id, indexes] = [handle.readBigInt64BE(1), [...Array(handle.readInt32BE(9)).keys()]];
    for (const index of indexes) this.send(toDisk ? frame(6, text(`${id}_${index}`)) : frame(0, long(id), int(index)));
    const blocks = [];
    for (const _ of indexes) blocks.push(await this.receive().catch((error) => error));
    return blocks;
  }

  async texts(message: Buffer, options = {}) {
    return (await this.blocks(message, options)).map(String);
  }

  async sasl(app: string, secret: string) {
    const [, nonce] = /nonce="([^"]+)"/.exec(String(await this.call(messages.sasl(app))));
    const base64 = btoa(secret);
    const password = base64.length > 76 ? `${base64.slice(0, 76)}\n${base64.slice(76)}` : base64;
    const key = md5(md5(`u:default:${password}`), `:${nonce}:c`).toString("hex");
    const proof = (method) => md5(`${key}:${nonce}:1:c:auth:${md5(`${method}:x`).toString("hex")}`).toString("hex");
    const answer = `username=u,realm=default,nonce="${nonce}",nc=1,cnonce=c,digest-uri=x,response=${proof("AUTHENTICATE")}`;
    if (String(await this.call(messages.sasl(app, answer))) !== `rspauth=${proof("")}`)
      throw new Error("a wrong proof");
    return this;
  }

  async aes(app: string, secret: string) {
    const { publicKey, privateKey } = crypto.generateKeyPairSync("x25519");
    const [salt, iv] = [crypto.randomBytes(16), crypto.randomBytes(12)];
    const context = concat(Buffer.from(app), salt);
    const cipher = crypto.createCipheriv("aes-128-gcm", hkdf(secret, salt, context), iv).setAAD(context);
    const sealed = cipher.update(Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url"));
    const challenge = messages.keys(app, salt, concat(iv, sealed, cipher.final(), cipher.getAuthTag()));
    const answer = await this.call(challenge);
    const [theirSalt, theirs] = [answer.subarray(-80, -64), answer.subarray(-60)];
    const theirContext = concat(Buffer.from(app), theirSalt, challenge);
    const decipher = crypto.createDecipheriv(
      "aes-128-gcm",
      hkdf(secret, theirSalt, theirContext),
      theirs.subarray(0, 12),
    );
    decipher.setAAD(theirContext).setAuthTag(theirs.subarray(44));
    const x = concat(decipher.update(theirs.subarray(12, 44)), decipher.final()).toString("base64url");
    const theirKey = crypto.createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "X25519", x } });
    const shared = crypto.diffieHellman({ privateKey, publicKey: theirKey });
    [this.decrypt, this.encrypt] = ["inputIv", "outputIv"].map((info) =>
      crypto.createCipheriv("aes-256-ctr", shared, hkdf(shared, concat(challenge, answer), info)),
    );
    return this;
  }
}
