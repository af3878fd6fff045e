export type ErrorCode =
  | "invalid"
  | "unknownQueue"
  | "unauthenticated"
  | "forbidden"
  | "notFound"
  | "conflict"
  | "tooLarge"
  | "unavailable"
  /** This server does not lead. Another may. */
  | "standby"
  | "diskFull"
  | "cacheFull";

/** An expected failure with a message for the user. The core throws it only before it has changed anything. */
export class Rejection extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

/** Unwraps a value that only a bug could have left out. */
export function present<T>(value: T | undefined | null, what: string): T {
  if (value === undefined || value === null) throw new Error(`${what} is missing`);
  return value;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
