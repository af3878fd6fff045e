import type { Duplex, Readable, Writable } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { decodeDelimited, delimitedBytes, encodeDelimited, framed } from "../../../hadoop/wire/messages.ts";
import {
  type CallHeader,
  CallHeaderSchema,
  ConnectionContextSchema,
  MethodHeaderSchema,
  ReplyHeader_Status,
  ReplyHeaderSchema,
  type Sasl,
  Sasl_Step,
  SaslSchema,
} from "../../../hadoop/wire/proto/ipc_pb.ts";
import { invalid, Rejection } from "../../../model/errors.ts";
import { limits } from "../../../model/limits.ts";
import { quote } from "../../../util/wording.ts";
import { Digest, notEncrypted, serverId } from "./digest.ts";
import type { Dispatcher, Peer, RemoteError } from "./dispatcher.ts";
import { callIds, FrameReader } from "./frames.ts";
import { unwrappingStream, wrappingStream } from "./wrapped-streams.ts";

const ipcVersion = 9;
const protobufEngine = 2;
const authentication = { none: 0, sasl: 0xdf };
const details = { application: 1, noSuchMethod: 2, badFrame: 12, unauthorised: 15 };

const strangersFrameBytes = 256 * 1024;
const callsAtOnce = 32;
/** Hadoop's client closes a connection after 10 s without a call, and pings every minute during one. */
const silenceMs = { greeting: 30_000, calling: 300_000, closing: 5000 };

const notHttp = "HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\nThis port serves Hadoop's RPC, not HTTP.\n";

/** A client with no token for this server retries for 15 minutes unless it may go on without one, and be refused. */
const withoutToken = { method: "SIMPLE", mechanism: "" };
/**
 * But it would send its first call in clear before it heard the refusal. So where privacy is required it gets no such way,
 * and at each try logs the names of those that it was offered. That is the only place in which it can be told why.
 */
const tokenAdvice = {
  method:
    'but this client has no token for this address; run `eval "$(creel env)"`, and dial the address that it writes',
  mechanism: "",
};

type Phase = "preamble" | "negotiate" | "initiate" | "context" | "calling" | "closing";

/** One connection of Hadoop's RPC: its greeting, SASL, and then calls, whose replies may overtake each other. */
export class Connection<PresentedToken> {
  readonly #stream: Duplex;
  readonly #dispatcher: Dispatcher<PresentedToken>;
  readonly #peer: Peer<PresentedToken>;
  readonly #reader = new FrameReader();
  readonly #digest: Digest;
  /** Both are the stream itself, until SASL agrees on privacy. */
  #input: Readable;
  #output: Writable;
  #phase: Phase = "preamble";
  #calls = 0;
  #silence: NodeJS.Timeout | undefined;

  constructor(stream: Duplex, dispatcher: Dispatcher<PresentedToken>, peer: Peer<PresentedToken>) {
    this.#stream = this.#input = this.#output = stream;
    this.#digest = new Digest(dispatcher.requiresPrivacy);
    this.#dispatcher = dispatcher;
    this.#peer = peer;
    this.#allowSilence(silenceMs.greeting);
    // An error is always followed by a close.
    stream.on("error", () => {}).on("close", () => clearTimeout(this.#silence));
    stream.on("end", () => stream.end()).on("drain", () => this.#read());
    stream.on("data", this.#take);
  }

  readonly #take = (chunk: Buffer): void => {
    if (this.#phase === "closing") return;
    if (this.#phase === "calling") this.#silence?.refresh();
    this.#reader.push(chunk);
    this.#read();
  };

  /** Stops while the caller has many calls open, or is not reading its replies. */
  #read(): void {
    let header: CallHeader | undefined;
    try {
      if (this.#phase === "preamble") this.#readPreamble();
      while (this.#phase !== "preamble" && this.#phase !== "closing") {
        if (this.#isBusy) break;
        header = undefined;
        const isTrusted = this.#phase === "calling" && this.#dispatcher.isTrusted(this.#peer);
        const frame = this.#reader.frame(isTrusted ? limits.rpcFrameBytes : strangersFrameBytes);
        if (!frame) break;
        const [decoded, body] = decodeDelimited(CallHeaderSchema, frame, "the frame's header");
        header = decoded;
        this.#receive(header, body);
      }
    } catch (error) {
      this.#abort(header, error);
    }
    if (this.#isBusy && this.#phase !== "closing") this.#input.pause();
    else this.#input.resume();
  }

  get #isBusy(): boolean {
    return this.#calls >= callsAtOnce || this.#output.writableNeedDrain;
  }

  #readPreamble(): void {
    const preamble = this.#reader.take(7);
    if (!preamble) return;
    const magic = preamble.toString("latin1", 0, 4);
    if (magic !== "hrpc" && /^[A-Z]{3}/.test(magic)) {
      this.#close(Buffer.from(notHttp));
      return;
    }
    if (magic !== "hrpc") throw invalid("the connection does not begin as Hadoop's RPC does");
    if (preamble[4] !== ipcVersion)
      throw invalid(`the client speaks RPC version ${preamble[4]}, and the server ${ipcVersion}`);
    if (preamble[6] !== authentication.none && preamble[6] !== authentication.sasl)
      throw invalid(`authentication protocol ${preamble[6]} is unknown`);
    if (preamble[6] === authentication.none && this.#dispatcher.requiresPrivacy) throw notEncrypted();
    this.#phase = preamble[6] === authentication.sasl ? "negotiate" : "context";
  }

  #receive(header: CallHeader, body: Uint8Array): void {
    const { callId } = header;
    if (callId === callIds.sasl) this.#authenticate(header, decodeDelimited(SaslSchema, body, "the SASL message")[0]);
    else if (callId === callIds.context && this.#phase === "context") this.#readContext(body);
    else if (callId >= 0 && this.#phase === "calling") this.#dispatch(header, body);
    else if (callId !== callIds.ping) throw invalid(`call id ${callId} is out of turn`);
  }

  #readContext(body: Uint8Array): void {
    const [{ user }] = decodeDelimited(ConnectionContextSchema, body, "the connection's context");
    this.#peer.claimedUser = user?.name || undefined;
    this.#peer.realUser = user?.realName || undefined;
    this.#phase = "calling";
    this.#allowSilence(silenceMs.calling);
  }

  #dispatch(header: CallHeader, body: Uint8Array): void {
    if (header.engine !== protobufEngine || header.operation !== 0)
      throw invalid("only whole protobuf calls are supported");
    const [{ protocol, method, version }, rest] = decodeDelimited(MethodHeaderSchema, body, "the call's header");
    const [request] = delimitedBytes(rest, "the request");
    const run = version === 1n ? this.#dispatcher.find(protocol, method) : undefined;
    const message = `there is no method ${quote(method)} in version ${version} of ${quote(protocol)}`;
    if (run) void this.#call(header, () => run(request, this.#peer));
    else
      this.#fail(
        header,
        { javaClass: "org.apache.hadoop.ipc.RpcNoSuchMethodException", message },
        details.noSuchMethod,
      );
  }

  async #call(header: CallHeader, run: () => Promise<Uint8Array>): Promise<void> {
    this.#calls++;
    try {
      const reply = new BinaryWriter().bytes(await run()).finish();
      this.#send(this.#reply(header, { status: ReplyHeader_Status.SUCCESS }, reply));
    } catch (error) {
      this.#fail(header, this.#dispatcher.explain(error), details.application);
    }
    if (this.#calls-- === callsAtOnce) this.#read();
  }

  #authenticate(header: CallHeader, { step, text, ways: [way] }: Sasl): void {
    const answer = (sasl: MessageInitShape<typeof SaslSchema>): void =>
      this.#send(this.#reply(header, { status: ReplyHeader_Status.SUCCESS }, encodeDelimited(SaslSchema, sasl)));
    const { requiresPrivacy } = this.#dispatcher;
    if (this.#phase === "negotiate" && step === Sasl_Step.NEGOTIATE) {
      this.#phase = "initiate";
      const byToken = {
        method: "TOKEN",
        mechanism: "DIGEST-MD5",
        protocol: "",
        serverId,
        challenge: this.#digest.challenge,
      };
      answer({ step: Sasl_Step.NEGOTIATE, ways: [byToken, requiresPrivacy ? tokenAdvice : withoutToken] });
      return;
    }
    if (this.#phase !== "initiate" || step !== Sasl_Step.INITIATE) throw invalid("a SASL message is out of turn");
    this.#phase = "context";
    if (way?.method === "SIMPLE" && requiresPrivacy) throw notEncrypted();
    // The client reads no answer to this, and would take one for its first call's.
    if (way?.method === "SIMPLE") return;
    if (way?.method !== "TOKEN")
      throw invalid(`authentication by ${quote(way?.method ?? "")} is not supported; use a token`);
    const { identifier, isPrivate, check } = this.#digest.read(text);
    const tried = this.#dispatcher
      .passwords(identifier)
      .map(({ password, token }) => ({ token, session: check(password) }));
    const right = tried.find(({ session }) => session);
    if (!right?.session) throw new Rejection("unauthenticated", "the token is wrong, or was not made by this cluster");
    this.#peer.token = right.token;
    answer({ step: Sasl_Step.SUCCESS, text: right.session.proof });
    if (isPrivate) this.#encrypt(right.session.sessionKey);
  }

  #encrypt(sessionKey: Buffer): void {
    const [input, output] = [unwrappingStream(sessionKey), wrappingStream(sessionKey)];
    [this.#input, this.#output] = [input, output];
    for (const each of [input, output]) {
      each.on("error", (error) => this.#abort(undefined, error));
      this.#stream.on("close", () => each.destroy());
    }
    output.on("drain", () => this.#read()).pipe(this.#stream);
    // What came right behind the SASL answer must not pass for something that was decrypted.
    input.on("data", this.#take).write(this.#reader.rest());
    this.#stream.off("data", this.#take).pipe(input);
  }

  #fail(header: CallHeader, error: RemoteError, detail: number): void {
    this.#send(this.#reply(header, { status: ReplyHeader_Status.ERROR, detail, ...error }));
  }

  #reply(
    call: CallHeader | undefined,
    outcome: MessageInitShape<typeof ReplyHeaderSchema>,
    ...body: Uint8Array[]
  ): Buffer {
    const echo = {
      callId: (call?.callId ?? callIds.unknown) >>> 0,
      clientId: call?.clientId,
      retryCount: call?.retryCount,
    };
    return framed(encodeDelimited(ReplyHeaderSchema, { ...outcome, ...echo, ipcVersion } as typeof outcome), ...body);
  }

  #send(frame: Buffer): void {
    if (this.#output.writable) this.#output.write(frame);
  }

  #abort(header: CallHeader | undefined, error: unknown): void {
    const isRefusal = error instanceof Rejection && ["unauthenticated", "forbidden"].includes(error.code);
    const detail = isRefusal ? details.unauthorised : details.badFrame;
    this.#close(this.#reply(header, { status: ReplyHeader_Status.FATAL, detail, ...this.#dispatcher.explain(error) }));
  }

  /** What is still arriving is read and dropped: a reset would overtake the reason, and the client would only retry. */
  #close(lastWords: Buffer): void {
    this.#phase = "closing";
    if (this.#output.writable) this.#output.end(lastWords);
    this.#stream.unpipe().resume();
    this.#allowSilence(silenceMs.closing);
  }

  #allowSilence(ms: number): void {
    clearTimeout(this.#silence);
    if (!this.#stream.destroyed) this.#silence = setTimeout(() => this.#stream.destroy(), ms);
  }
}
