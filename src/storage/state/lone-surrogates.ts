/**
 * Node 20 hands SQLite half of a surrogate pair as three bytes of its own, and Node 24 as U+FFFD. That would make different
 * keys collide, and so fail a whole commit. Such text is therefore bound as the bytes that Node 20 would make.
 */

export function hasLoneSurrogate(value: unknown): value is string {
  return typeof value === "string" && !value.isWellFormed();
}

export function withTextAsBytes(query: string, values: readonly unknown[]): { query: string; values: unknown[] } {
  let position = 0;
  const cast = (part: string): string =>
    part === "?" && hasLoneSurrogate(values[position++]) ? "cast(? as text)" : part;
  return {
    query: query.replace(/'[^']*'|\?/g, cast),
    values: values.map((value) => (hasLoneSurrogate(value) ? bytesOf(value) : value)),
  };
}

function bytesOf(text: string): Buffer {
  const parts = text.split(/(\p{Cs})/u).map((part, index) => {
    if (index % 2 === 0) return Buffer.from(part);
    const unit = part.charCodeAt(0);
    return Buffer.of(0xe0 | (unit >> 12), 0x80 | ((unit >> 6) & 0x3f), 0x80 | (unit & 0x3f));
  });
  return Buffer.concat(parts);
}
