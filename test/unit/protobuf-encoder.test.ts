import { create, fromBinary, ScalarType, toBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeAmClaim } from "../../src/hadoop/wire/am-claim.ts";
import { encode, sharing } from "../../src/hadoop/wire/encoder.ts";
import { wireAttemptId } from "../../src/hadoop/wire/ids.ts";
import * as calls from "../../src/hadoop/wire/proto/calls_pb.ts";
import * as ipc from "../../src/hadoop/wire/proto/ipc_pb.ts";
import { ContainerSchema, PrioritySchema } from "../../src/hadoop/wire/proto/records_pb.ts";
import * as tokens from "../../src/hadoop/wire/proto/tokens_pb.ts";
import { AmClaimSchema } from "../../src/hadoop/wire/proto/tokens_pb.ts";
import { EventSchema } from "../../src/protocols/mesos/scheduler_pb.ts";

const scalars = {
  [ScalarType.INT32]: fc.integer(),
  [ScalarType.SINT32]: fc.integer(),
  [ScalarType.UINT32]: fc.nat(2 ** 32 - 1),
  [ScalarType.INT64]: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  [ScalarType.UINT64]: fc.bigInt(0n, 2n ** 64n - 1n),
  [ScalarType.BOOL]: fc.boolean(),
  [ScalarType.FLOAT]: fc.float({ noNaN: true }),
  [ScalarType.DOUBLE]: fc.double({ noNaN: true }),
  // Lengths of one, two and three bytes.
  [ScalarType.STRING]: fc
    .tuple(fc.string({ unit: "binary" }), fc.constantFrom(0, 0, 0, 0, 120, 16_380))
    .map(([text, more]) => text + "x".repeat(more)),
  [ScalarType.BYTES]: fc.uint8Array({ maxLength: 200 }),
};

function anyMessage({ fields: all }, depth = 0) {
  // A queue holds queues.
  const fields = all.filter((field) => depth < 6 || field.fieldKind !== "list");
  const anyValue = (field) =>
    field.message
      ? anyMessage(field.message, depth + 1)
      : (scalars[field.scalar] ?? fc.constantFrom(...field.enum.values.map(({ number }) => number)));
  const members = fields.map((field) => [
    field.localName,
    field.fieldKind === "list" ? fc.array(anyValue(field), { maxLength: 2 }) : anyValue(field),
  ]);
  const requiredKeys = fields.filter(({ proto }) => proto.label === 2).map(({ localName }) => localName);
  return fc.record(Object.fromEntries(members), { requiredKeys, noNullPrototype: true });
}

test("every message is written as the library writes it, also when it has been decoded", () => {
  const schemas = [calls, ipc, tokens].flatMap(Object.values).filter(({ kind }) => kind === "message");
  expect(schemas.length).toBeGreaterThan(30);
  for (const schema of [...schemas, EventSchema]) {
    const isAlike = (message) => {
      const expected = toBinary(schema, create(schema, message));
      return [message, fromBinary(schema, expected)].every((each) => !Buffer.compare(encode(schema, each), expected));
    };
    fc.assert(fc.property(anyMessage(schema), isAlike), { seed: 1, numRuns: 20 });
  }
});

test("a message with shared fields is read as if it had been written whole", () => {
  fc.assert(
    fc.property(anyMessage(ContainerSchema), ({ id, token, ...shared }) => {
      const whole = fromBinary(ContainerSchema, encode(ContainerSchema, { id, token, ...shared }));
      const inParts = encode(ContainerSchema, sharing(ContainerSchema, shared)({ id, token }));
      expect(fromBinary(ContainerSchema, inParts)).toEqual(whole);
    }),
    { seed: 1, numRuns: 30 },
  );
});

test.each([2 ** 31, 0.5, Number.NaN])("%s is no int32", (value) => {
  expect(() => encode(PrioritySchema, { value })).toThrow(/does not fit/);
});

test.each([
  ["an int64 above its range", tokens.DelegationClaimSchema, { maxDate: 2n ** 63n }],
  ["an int64 below its range", tokens.DelegationClaimSchema, { maxDate: -(2n ** 63n) - 1n }],
  ["a negative uint64", ipc.MethodHeaderSchema, { version: -1n }],
  ["a uint64 above its range", ipc.MethodHeaderSchema, { version: 2n ** 64n }],
  ["a message without a required field", EventSchema, { error: {} }],
])("%s is refused, as the library refuses it", (_, schema, message) => {
  expect(() => toBinary(schema, create(schema, message))).toThrow();
  expect(() => encode(schema, message)).toThrow(/does not fit|is required/);
});

test("an AM's claim, which is written without its schema, has the schema's bytes", () => {
  for (const ref of [
    { appId: "application_1798781939270_0001", attempt: 1 },
    { appId: "application_1_2000000000", attempt: 300 },
  ])
    expect(encodeAmClaim(ref)).toEqual(encode(AmClaimSchema, { attempt: wireAttemptId(ref) }));
});
