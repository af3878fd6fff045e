import { create, type DescMessage, fromJson, type JsonValue, type MessageInitShape, toJson } from "@bufbuild/protobuf";
import { isReflectList, isReflectMessage, type ReflectMessage, reflect } from "@bufbuild/protobuf/reflect";
import { FeatureSet_FieldPresence } from "@bufbuild/protobuf/wkt";
import { encode } from "../../hadoop/wire/encoder.ts";
import { decode } from "../../hadoop/wire/messages.ts";
import { invalid } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { asciiOnly, bodyText, parseJson } from "../../server/http-toolkit/bodies.ts";
import { messageOf } from "../../util/errors.ts";
import { printable, quote } from "../../util/wording.ts";
import { type Call, CallSchema, EventSchema, type Id } from "./scheduler_pb.ts";

export type Event = MessageInitShape<typeof EventSchema>;

/** Mesos prefers the first. */
const formats = ["application/json", "application/x-protobuf"] as const;
export type Format = (typeof formats)[number];

/** For a status that no Rejection has. */
export function refusal(statusCode: number, message: string): Error {
  return Object.assign(new Error(message), { statusCode });
}

export function readCall(contentType: string | undefined, body: Buffer): Call {
  if (contentType === undefined) throw invalid(`the Content-Type header is missing; send ${formats.join(" or ")}`);
  if (!formats.some((format) => format === contentType))
    throw refusal(415, `the Content-Type must be exactly ${formats.join(" or ")}, and is ${quote(contentType)}`);
  const call = contentType === "application/json" ? callIn(body) : decode(CallSchema, body, "the call");
  const missing = missingIn(reflect(CallSchema, call));
  if (missing) throw invalid(`${missing} is missing`);
  return call;
}

function callIn(body: Buffer): Call {
  const json = parseJson(bodyText(body)) as JsonValue;
  refuseUnknownChoices(CallSchema, json, "");
  try {
    return fromJson(CallSchema, json, { ignoreUnknownFields: true });
  } catch (error) {
    throw invalid(`the call is malformed: ${printable(messageOf(error).replaceAll("creel.mesos.", "").slice(0, 300))}`);
  }
}

/** Elsewhere a newer framework may send values that Creel does not know, such as capabilities. */
const containerEnums = /\.(ContainerInfo|Image|Volume)\./;

/** The library drops an enum's unknown value as it does an unknown field, and the default would then stand in for it. */
function refuseUnknownChoices(schema: DescMessage, json: JsonValue, path: string): void {
  if (typeof json !== "object" || json === null || Array.isArray(json)) return;
  for (const field of schema.fields) {
    const value = json[field.name] ?? json[field.jsonName];
    if (value === undefined) continue;
    const name = path + field.name;
    if (field.message && Array.isArray(value))
      for (const [index, item] of value.entries()) refuseUnknownChoices(field.message, item, `${name}[${index}].`);
    else if (field.message) refuseUnknownChoices(field.message, value, `${name}.`);
    else if (field.enum && typeof value === "string" && containerEnums.test(field.enum.typeName)) {
      const choices = field.enum.values.map((choice) => choice.name);
      if (!choices.includes(value))
        throw invalid(`${name} cannot be ${quote(value)}; it is one of ${choices.join(", ")}`);
    }
  }
}

/** The path of the first required field that is not set. The library checks for them only when it writes. */
function missingIn(message: ReflectMessage): string | undefined {
  for (const field of message.fields) {
    if (!message.isSet(field)) {
      if (field.presence === FeatureSet_FieldPresence.LEGACY_REQUIRED) return field.name;
      continue;
    }
    const value = message.get(field);
    const isList = isReflectList(value);
    for (const [index, item] of isList ? value.entries() : [value].entries()) {
      const missing = isReflectMessage(item) && missingIn(item);
      if (missing) return `${field.name}${isList ? `[${index}]` : ""}.${missing}`;
    }
  }
  return undefined;
}

export function required<T>(value: T | undefined, name: string): T {
  if (value === undefined) throw invalid(`${name} is missing`);
  return value;
}

export function idIn(id: Id | undefined, name: string): string {
  const { value } = required(id, name);
  if (value.length <= limits.mesosIdLength) return value;
  throw invalid(`${name} has more than ${limits.mesosIdLength} characters`);
}

/** Mesos' rule, for ids that name folders there. */
export function requirePlainId(id: string, name: string): void {
  if (/^\.{0,2}$|[/\\\p{Cc}\p{Cs}]/u.test(id))
    throw invalid(`${name} cannot be empty, "." or "..", or have a slash, a backslash or a control character`);
}

export function acceptedFormat(accept: string | undefined): Format {
  const ranges = (accept?.trim() || "*/*").toLowerCase().replaceAll(" ", "").split(",");
  const allows = (format: Format): boolean => {
    const [exactest] = [format, "application/*", "*/*"].flatMap((name) =>
      ranges.filter((range) => range.split(";")[0] === name),
    );
    return exactest !== undefined && !/;q=0(\.0*)?(;|$)/.test(exactest);
  };
  const format = formats.find(allows);
  if (!format) throw refusal(406, `the Accept header must allow ${formats.join(" or ")}`);
  return format;
}

/** One RecordIO record. Some clients count characters and split on line ends, so JSON is one line of ASCII. */
export function recordOf(event: Event, format: Format): Buffer {
  const body = format === "application/json" ? Buffer.from(jsonOf(event)) : encode(EventSchema, event);
  return Buffer.concat([Buffer.from(`${body.length}\n`), body]);
}

function jsonOf(event: Event): string {
  const json = toJson(EventSchema, create(EventSchema, event), { useProtoFieldName: true });
  // Protobuf's JSON puts 64-bit integers in quotes, and Mesos' does not.
  return asciiOnly(JSON.stringify(json, (key, value) => (key === "begin" || key === "end" ? Number(value) : value)));
}
