import { type DescField, type DescMessage, type MessageInitShape, ScalarType } from "@bufbuild/protobuf";
import { FeatureSet_FieldPresence } from "@bufbuild/protobuf/wkt";
import { getOrAdd } from "../../util/collections/maps.ts";

// The library builds a message, reflects on it and joins many small arrays, which made up most of the time that an AM
// waited for a thousand containers. This writes the same bytes straight from plain objects, for proto2 without maps,
// oneofs or packed lists.

class Output {
  bytes = Buffer.allocUnsafe(256);
  end = 0;

  makeRoom(size: number): void {
    if (this.end + size <= this.bytes.length) return;
    const larger = Buffer.allocUnsafe(2 * (this.end + size));
    this.bytes.copy(larger, 0, 0, this.end);
    this.bytes = larger;
  }

  raw(bytes: Uint8Array): void {
    this.makeRoom(bytes.length);
    this.bytes.set(bytes, this.end);
    this.end += bytes.length;
  }

  /** Up to 2^53. */
  unsigned(value: number): void {
    this.makeRoom(10);
    let rest = value;
    for (; rest > 127; rest = Math.floor(rest / 128)) this.bytes[this.end++] = (rest % 128) | 128;
    this.bytes[this.end++] = rest;
  }

  integer(value: number | bigint): void {
    const plain = Number(value);
    if (plain >= 0 && Number.isSafeInteger(plain)) {
      this.unsigned(plain);
      return;
    }
    this.makeRoom(10);
    let rest = BigInt.asUintN(64, BigInt(value));
    for (; rest > 127n; rest >>= 7n) this.bytes[this.end++] = Number(rest & 127n) | 128;
    this.bytes[this.end++] = Number(rest);
  }

  /** What has been written since `start` gets its length in front. One byte was left for that, which mostly does. */
  closeAt(start: number): void {
    const length = this.end - start;
    let more = 0;
    for (let rest = length; rest > 127; rest >>>= 7) more++;
    this.makeRoom(10);
    if (more > 0) this.bytes.copyWithin(start + more, start, this.end);
    this.end = start - 1;
    this.unsigned(length);
    this.end += length;
  }
}

type Writer = (output: Output, value: never) => void;
const [varint, eightBytes, delimited, fourBytes] = [0, 1, 2, 5];

function within(least: number, most: number, convert = (value: number) => value): Writer {
  return (output, value: number) => {
    if (!Number.isInteger(value) || value < least || value > most) throw new Error(`${value} does not fit in 32 bits`);
    output.integer(convert(value));
  };
}

function longWithin(least: bigint, most: bigint): Writer {
  return (output, value: bigint) => {
    if (value < least || value > most) throw new Error(`${value} does not fit in 64 bits`);
    output.integer(value);
  };
}

const int32 = within(-(2 ** 31), 2 ** 31 - 1);

const scalars: Partial<Record<ScalarType, [wireType: number, Writer]>> = {
  [ScalarType.INT32]: [varint, int32],
  [ScalarType.UINT32]: [varint, within(0, 2 ** 32 - 1)],
  [ScalarType.SINT32]: [varint, within(-(2 ** 31), 2 ** 31 - 1, (value) => ((value << 1) ^ (value >> 31)) >>> 0)],
  [ScalarType.INT64]: [varint, longWithin(-(2n ** 63n), 2n ** 63n - 1n)],
  [ScalarType.UINT64]: [varint, longWithin(0n, 2n ** 64n - 1n)],
  [ScalarType.BOOL]: [varint, (output, value: boolean) => output.unsigned(value ? 1 : 0)],
  [ScalarType.FLOAT]: [
    fourBytes,
    (output, value: number) => {
      output.makeRoom(4);
      output.end = output.bytes.writeFloatLE(value, output.end);
    },
  ],
  [ScalarType.DOUBLE]: [
    eightBytes,
    (output, value: number) => {
      output.makeRoom(8);
      output.end = output.bytes.writeDoubleLE(value, output.end);
    },
  ],
  [ScalarType.STRING]: [
    delimited,
    (output, text: string) => {
      output.makeRoom(1 + 3 * text.length);
      const start = ++output.end;
      output.end += output.bytes.write(text, start);
      output.closeAt(start);
    },
  ],
  [ScalarType.BYTES]: [
    delimited,
    (output, bytes: Uint8Array) => {
      output.unsigned(bytes.length);
      output.raw(bytes);
    },
  ],
};

function writerOf(field: DescField): [wireType: number, Writer] {
  const { message } = field;
  const scalar = field.enum ? scalars[ScalarType.INT32] : field.scalar && scalars[field.scalar];
  if (field.oneof || field.fieldKind === "map" || (field.fieldKind === "list" && field.packed) || !(scalar || message))
    throw new Error(`${field} is of a kind that cannot be written`);
  if (scalar) return scalar;
  return [
    delimited,
    (output, value: object) => {
      output.makeRoom(1);
      const start = ++output.end;
      writeFields(output, message as DescMessage, value);
      output.closeAt(start);
    },
  ];
}

const plans = new Map<DescMessage, ReturnType<typeof planOf>>();

function planOf({ fields }: DescMessage) {
  return fields
    .toSorted((a, b) => a.number - b.number)
    .map((field) => {
      const [wireType, write] = writerOf(field);
      return {
        name: field.localName,
        isList: field.fieldKind === "list",
        isRequired: field.presence === FeatureSet_FieldPresence.LEGACY_REQUIRED,
        tag: field.number * 8 + wireType,
        write,
      };
    });
}

const sharedBytes = Symbol("shared fields");

/**
 * For many messages that have these fields in common, which are then encoded only once. The result takes a message's other
 * fields. The shared ones are written first, which readers do not mind.
 */
export function sharing<Schema extends DescMessage>(schema: Schema, shared: MessageInitShape<Schema>) {
  const bytes = encode(schema, shared);
  return (own: MessageInitShape<Schema>): MessageInitShape<Schema> => {
    (own as { [sharedBytes]?: Uint8Array })[sharedBytes] = bytes;
    return own;
  };
}

function writeFields(output: Output, schema: DescMessage, message: object): void {
  const shared = (message as { [sharedBytes]?: Uint8Array })[sharedBytes];
  if (shared) output.raw(shared);
  for (const { name, isList, isRequired, tag, write } of getOrAdd(plans, schema, () => planOf(schema))) {
    const value = (message as Record<string, unknown>)[name];
    // A decoded message inherits the defaults of the fields that were not set.
    if (value === undefined || value === null || !Object.hasOwn(message, name)) {
      if (isRequired) throw new Error(`${schema.typeName}.${name} is required`);
      continue;
    }
    for (const item of isList ? (value as unknown[]) : [value]) {
      output.unsigned(tag);
      write(output, item as never);
    }
  }
}

export function encode<Schema extends DescMessage>(schema: Schema, message: MessageInitShape<Schema>): Uint8Array {
  const output = new Output();
  writeFields(output, schema, message);
  return output.bytes.subarray(0, output.end);
}
