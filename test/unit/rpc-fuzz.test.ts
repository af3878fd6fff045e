import { Duplex } from "node:stream";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { formatCredentials, parseCredentials } from "../../src/hadoop/security/credentials.ts";
import { encodeDelimited, framed } from "../../src/hadoop/wire/messages.ts";
import { CredentialsFileSchema } from "../../src/hadoop/wire/proto/tokens_pb.ts";
import { InternalError, Rejection } from "../../src/model/errors.ts";
import { hadoopRpcProtocol } from "../../src/protocols/hadoop-rpc/index.ts";
import { Connection } from "../../src/protocols/hadoop-rpc/transport/connection.ts";
import { Digest } from "../../src/protocols/hadoop-rpc/transport/digest.ts";
import { FrameReader } from "../../src/protocols/hadoop-rpc/transport/frames.ts";
import { explain } from "../../src/protocols/hadoop-rpc/yarn/errors.ts";
import { isLinkLocal } from "../../src/protocols/proxy/upstream.ts";
import { someBytes as bytes, damage } from "../support/damage.ts";
import { callFrame, contextFrame, digestAnswer, preamble, saslFrame } from "../support/rpc-client.js";

const runs = { seed: 20_240_517, numRuns: 1000 };

function refusesCleanly(parse) {
  try {
    parse();
  } catch (error) {
    expect(error).toBeInstanceOf(Rejection);
  }
}

describe("frames", () => {
  test("come out whole however the bytes are cut up", () => {
    const property = fc.property(fc.array(bytes()), fc.integer({ min: 1, max: 50 }), (bodies, step) => {
      const [reader, stream, found] = [new FrameReader(), Buffer.concat(bodies.map((body) => framed(body))), []];
      for (let at = 0; at < stream.length; at += step) {
        reader.push(stream.subarray(at, at + step));
        for (let frame = reader.frame(300); frame; frame = reader.frame(300)) found.push(frame.toString("hex"));
      }
      expect(found).toEqual(bodies.map((body) => body.toString("hex")));
    });
    fc.assert(property, { ...runs, numRuns: 200 });
  });

  test("a damaged conversation meets a refusal or silence, never a bug, and authenticates nobody", async () => {
    const call = callFrame(0, "ApplicationClient", "echo", Buffer.from("hello"));
    const wrongAnswer = digestAnswer(new Digest().challenge, {
      identifier: Buffer.from("id"),
      password: Buffer.from("pw"),
    });
    const conversations = [
      [preamble(), contextFrame("ana"), call, call],
      [
        preamble(true),
        saslFrame({ step: 1 }),
        saslFrame({ step: 2, ways: [{ method: "SIMPLE" }] }),
        contextFrame("ana"),
        call,
      ],
      [
        preamble(true),
        saslFrame({ step: 1 }),
        saslFrame({ step: 2, ways: [{ method: "TOKEN" }], text: wrongAnswer }),
        contextFrame(),
        call,
      ],
    ].map((parts) => Buffer.concat(parts));
    const seen = { errors: [], tickets: [] };
    const host = {
      passwords: () => [{ password: Buffer.from("pw"), token: "ticket" }],
      find: (_, name) => name === "echo" && (async (request, { token }) => seen.tickets.push(token) && request),
      isTrusted: () => false,
      explain: (error) => seen.errors.push(error) && { javaClass: "Refused", message: error.message },
    };
    const property = fc.asyncProperty(fc.constantFrom(...conversations), damage, async (conversation, damaged) => {
      const stream = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
      new Connection(stream, host, { address: "", dialled: "" });
      stream.push(damaged(conversation));
      await new Promise(setImmediate);
      stream.destroy();
    });
    await fc.assert(property, runs);
    expect(seen.errors.filter((error) => !(error instanceof Rejection))).toEqual([]);
    expect([seen.errors.length > 100, seen.tickets.length > 10, seen.tickets.some(Boolean)]).toEqual([
      true,
      true,
      false,
    ]);
  });
});

describe("SASL", () => {
  test("an answer holds for its own password and challenge alone", () => {
    const property = fc.property(bytes(), bytes(40), bytes(40), (identifier, password, other) => {
      const digest = new Digest();
      const text = digestAnswer(digest.challenge, { identifier, password });
      const answer = digest.read(text);
      expect([answer.identifier.equals(identifier), String(answer.check(password).proof)]).toEqual([
        true,
        expect.stringMatching(/^rspauth=\w{32}$/),
      ]);
      expect(answer.check(other) !== undefined).toBe(other.equals(password));
      expect(() => new Digest().read(text)).toThrow(/another challenge/);
    });
    fc.assert(property, { ...runs, numRuns: 200 });
  });

  test("a damaged answer is refused cleanly, or proves no other password", () => {
    const property = fc.property(damage, (damaged) => {
      const digest = new Digest();
      const text = damaged(
        digestAnswer(digest.challenge, { identifier: Buffer.from("id"), password: Buffer.from("guess") }),
      );
      refusesCleanly(() => expect(digest.read(text).check(Buffer.from("right"))).toBeUndefined());
    });
    fc.assert(property, runs);
  });
});

describe("credentials", () => {
  const token = fc.record(
    { identifier: bytes(), password: bytes(40), kind: fc.string(), service: fc.string({ unit: "grapheme" }) },
    { noNullPrototype: true },
  );
  const byAlias = (value) => fc.array(fc.tuple(fc.string(), value), { maxLength: 3 }).map((pairs) => new Map(pairs));
  const credentials = fc.record({ tokens: byAlias(token), secrets: byAlias(bytes()) });
  const inVersion1 = ({ tokens, secrets }) =>
    Buffer.concat([
      Buffer.from("HDTS\x01"),
      encodeDelimited(CredentialsFileSchema, {
        tokens: [...tokens].map(([alias, token]) => ({ alias, token })),
        secrets: [...secrets].map(([alias, secret]) => ({ alias, secret })),
      }),
    ]);
  const format = fc.constantFrom(formatCredentials, inVersion1);

  test("both versions are read back as they were written, whatever follows them", () => {
    const property = fc.property(credentials, format, bytes(8), (written, write, padding) => {
      const read = parseCredentials(Buffer.concat([write(written), padding]));
      expect(formatCredentials(read).equals(formatCredentials(written))).toBe(true);
    });
    fc.assert(property, { ...runs, numRuns: 300 });
  });

  test("a damaged file is refused cleanly, or can be written again", () => {
    const property = fc.property(credentials, format, damage, (written, write, damaged) =>
      refusesCleanly(() => formatCredentials(parseCredentials(damaged(write(written))))),
    );
    fc.assert(property, runs);
  });
});

test("only a passing outage gets a class that clients retry; a bug never does", () => {
  const classOf = (error) =>
    explain(error, { error() {} })
      .javaClass.split(".")
      .at(-1);
  expect([new TypeError("bug"), new InternalError(), new Rejection("diskFull", "")].map(classOf)).toEqual(
    Array(3).fill("YarnException"),
  );
  expect(["unavailable", "standby"].map((code) => classOf(new Rejection(code, "")))).toEqual([
    "RetriableException",
    "StandbyException",
  ]);
});

test("a call that a node has relayed to a deposed leader gets a class that a node's client retries", async () => {
  const protocol = hadoopRpcProtocol({ servers: { isLeader: false }, info: { auth: "none" } });
  const reply = await new Promise((write) => {
    const stream = new Duplex({ read() {}, write });
    protocol.relayed(stream);
    stream.push(Buffer.concat([preamble(), contextFrame(), callFrame(0, "ContainerManagement", "startContainers")]));
    onTestFinished(() => void stream.destroy());
  });
  expect(String(reply)).toContain("RetriableException");
});

test("the proxy knows link-local addresses in each spelling", () => {
  expect(["169.254.1.1", "::ffff:169.254.1.1", "fe80::1", "10.0.0.1"].map(isLinkLocal)).toEqual([
    true,
    true,
    true,
    false,
  ]);
});
