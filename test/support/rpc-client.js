import { createHash } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { encode } from "../../dist/hadoop/wire/encoder.js";
import { decodeDelimited, encodeDelimited, framed } from "../../dist/hadoop/wire/messages.js";
import * as ipc from "../../dist/hadoop/wire/proto/ipc_pb.js";
import { FrameReader } from "../../dist/protocols/hadoop-rpc/transport/frames.js";
import { unwrapper, wrapper } from "../../dist/protocols/hadoop-rpc/transport/privacy.js";

// Plain JavaScript, so that the benchmarks can use it without a loader.

const md5 = (...parts) =>
  createHash("md5")
    .update(Buffer.concat(parts.map((part) => Buffer.from(part))))
    .digest();
const base64 = (bytes) => Buffer.from(bytes).toString("base64");

export const preamble = (sasl = false) => Buffer.from([...Buffer.from("hrpc"), 9, 0, sasl ? 0xdf : 0]);

export function frame(callId, ...parts) {
  return framed(
    encodeDelimited(ipc.CallHeaderSchema, { engine: 2, operation: 0, callId, clientId: Buffer.alloc(16, 7) }),
    ...parts,
  );
}

export const contextFrame = (name, realName) =>
  frame(-3, encodeDelimited(ipc.ConnectionContextSchema, { user: { name, realName } }));
export const saslFrame = (sasl) => frame(-33, encodeDelimited(ipc.SaslSchema, sasl));

export function callFrame(callId, protocol, method, request = Buffer.alloc(0)) {
  const header = { method, protocol: `org.apache.hadoop.yarn.api.${protocol}ProtocolPB`, version: 1n };
  return frame(callId, encodeDelimited(ipc.MethodHeaderSchema, header), new BinaryWriter().bytes(request).finish());
}

const nonceIn = (challenge) => /nonce="([^"]+)"/.exec(Buffer.from(challenge).toString())[1];
const sessionKey = (challenge, { identifier, password }) =>
  md5(md5(`${base64(identifier)}:default:${base64(password)}`), `:${nonceIn(challenge)}:abc`);

export function digestAnswer(challenge, token, qop = "auth", cipher = "3des") {
  const [nonce, key] = [nonceIn(challenge), sessionKey(challenge, token).toString("hex")];
  const request = md5("AUTHENTICATE:/default", qop === "auth" ? "" : `:${"0".repeat(32)}`).toString("hex");
  const response = md5(`${key}:${nonce}:00000001:abc:${qop}:${request}`).toString("hex");
  const answer = `charset=utf-8,username="${base64(token.identifier)}",realm="default",nonce="${nonce}",nc=00000001,cnonce="abc"`;
  const protection = qop === "auth-conf" ? `${qop},cipher="${cipher}"` : qop;
  return Buffer.from(`${answer},digest-uri="/default",maxbuf=65536,response=${response},qop=${protection}`);
}

/** A connection of Hadoop's RPC, for what a real client would refuse to send. Real ones are in test/compat. */
export class RpcConnection {
  #reader = new FrameReader();
  #unwrapped = new FrameReader();
  #wrap;
  #unwrap;
  #calls = 0;

  constructor(port, localAddress) {
    this.socket = connect({ host: "127.0.0.1", port, localAddress }).on("error", () => {});
    this.closed = new Promise((resolve) => this.socket.on("close", resolve));
    this.socket.on("data", (chunk) => this.#reader.push(chunk));
  }

  /**
   * With a token it authenticates, and with a `qop` of "auth-conf" it encrypts too. With `token: null` it starts SASL, and
   * then goes on without one.
   */
  static async open(
    port,
    {
      user = "ana",
      realUser = undefined,
      token = undefined,
      localAddress = undefined,
      qop = "auth",
      cipher = undefined,
    } = {},
  ) {
    const connection = new RpcConnection(port, localAddress);
    connection.socket.write(preamble(token !== undefined));
    if (token !== undefined) {
      connection.socket.write(saslFrame({ step: ipc.Sasl_Step.NEGOTIATE }));
      const { ways } = await connection.reply(ipc.SaslSchema);
      const way = token ? ways.find(({ method }) => method === "TOKEN") : { method: "SIMPLE" };
      const text = token ? digestAnswer(way.challenge, token, qop, cipher) : undefined;
      // Hadoop's own server does not know the way again if its challenge comes back.
      connection.socket.write(
        saslFrame({ step: ipc.Sasl_Step.INITIATE, text, ways: [{ ...way, challenge: undefined }] }),
      );
      if (token) await connection.reply(ipc.SaslSchema);
      if (qop === "auth-conf") {
        connection.#wrap = wrapper(sessionKey(way.challenge, token), "client-to-server");
        connection.#unwrap = unwrapper(sessionKey(way.challenge, token), "server-to-client");
      }
    }
    connection.send(contextFrame(token && !realUser ? undefined : user, realUser));
    return connection;
  }

  /** What must go on the wire next for these bytes. */
  wrapped(bytes) {
    return this.#wrap ? saslFrame({ step: ipc.Sasl_Step.WRAP, text: this.#wrap(bytes) }) : bytes;
  }

  send(bytes) {
    this.socket.write(this.wrapped(bytes));
  }

  async #frameOnWire() {
    let bytes = this.#reader.frame(2 ** 30);
    for (; !bytes; bytes = this.#reader.frame(2 ** 30)) {
      if (this.socket.destroyed) throw new Error("the connection was closed");
      await Promise.race([once(this.socket, "data").catch(() => {}), this.closed]);
    }
    return bytes;
  }

  async #unwrappedFrame() {
    let bytes = this.#unwrapped.frame(2 ** 30);
    for (; !bytes; bytes = this.#unwrapped.frame(2 ** 30)) {
      const [, body] = decodeDelimited(ipc.ReplyHeaderSchema, await this.#frameOnWire(), "the reply");
      this.#unwrapped.push(await this.#unwrap(decodeDelimited(ipc.SaslSchema, body, "the reply")[0].text));
    }
    return bytes;
  }

  /** A failure is thrown, with the last part of its Java class as its `name`. */
  async reply(schema) {
    const bytes = await (this.#unwrap ? this.#unwrappedFrame() : this.#frameOnWire());
    const [{ status, javaClass, message }, rest] = decodeDelimited(ipc.ReplyHeaderSchema, bytes, "the reply");
    if (status === ipc.ReplyHeader_Status.SUCCESS) return decodeDelimited(schema, rest, "the reply")[0];
    throw Object.assign(new Error(message), {
      name: javaClass.split(/[.$]/).at(-1),
      fatal: status === ipc.ReplyHeader_Status.FATAL,
    });
  }

  call(protocol, method, [requestSchema, replySchema], request = {}) {
    this.send(callFrame(this.#calls++, protocol, method, encode(requestSchema, request)));
    return this.reply(replySchema);
  }
}
