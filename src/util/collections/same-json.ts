/** Whether two values would be stored as the same JSON, in whatever order their members are. */
export function isSameJson(a: unknown, b: unknown): boolean {
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return a === b;
  if (Array.isArray(a) !== Array.isArray(b)) return false;
  const [left, right] = [a, b].map((each) => new Map(Object.entries(each).filter(([, value]) => value !== undefined)));
  return left?.size === right?.size && [...(left ?? [])].every(([key, value]) => isSameJson(value, right?.get(key)));
}
