import pg from "pg";

/**
 * SQLite takes any JavaScript string or number. PostgreSQL refuses NUL, a fraction and a number beyond 64 bits, and is
 * sent U+FFFD for every lone surrogate, which makes different keys collide. Any of these would fail a whole commit.
 */

// biome-ignore lint/suspicious/noControlCharactersInRegex: NUL, and the character that escapes it
const unstorable = /[\0\x01\p{Cs}]/gu;
// biome-ignore lint/suspicious/noControlCharactersInRegex: as above
const escapes = /\x01([01]|d[0-9a-f]{3})/g;

/** The escapes of NUL and U+0001 sort as those do. JSON has none of these characters, so records are stored as they are. */
export function toParameter(value: unknown): unknown {
  if (typeof value === "string") return value.replace(unstorable, (unit) => `\x01${unit.charCodeAt(0).toString(16)}`);
  if (typeof value !== "number") return value;
  if (Math.abs(value) < 2 ** 63) return BigInt(Math.round(value)).toString();
  return value > 0 ? "9223372036854775807" : "-9223372036854775808";
}

const fromText = (text: string): string =>
  text.replace(escapes, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));

export const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.TEXT, fromText);
// A sum of bigints is a numeric.
for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) types.setTypeParser(type, Number);
