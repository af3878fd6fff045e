import type { ErrorCode } from "../model/errors.ts";

export type CreelErrorCode =
  | Exclude<ErrorCode, "standby">
  /** No address answered: refused, reset, silent, or with a certificate that is not trusted. */
  | "unreachable"
  /** Something answered, but not in the protocol. */
  | "badResponse"
  /** The server failed in a way that it did not explain. */
  | "serverError";

/** Every failure of a client call, except an abort, which rejects with the signal's reason. */
export class CreelError extends Error {
  override readonly name = "CreelError";
  /** Stable, unlike the message. */
  readonly code: CreelErrorCode;
  /** The HTTP status, when a server answered. */
  readonly status: number | undefined;

  constructor(code: CreelErrorCode, message: string, details: { status?: number; cause?: unknown } = {}) {
    super(message, details.cause === undefined ? {} : { cause: details.cause });
    this.code = code;
    this.status = details.status;
  }
}

const statusCodes: Readonly<Record<number, CreelErrorCode>> = {
  401: "unauthenticated",
  403: "forbidden",
  404: "notFound",
  409: "conflict",
  413: "tooLarge",
  429: "unavailable",
  502: "unavailable",
  503: "unavailable",
  504: "unavailable",
  507: "diskFull",
};

export function codeOfStatus(status: number): CreelErrorCode {
  return statusCodes[status] ?? (status >= 500 ? "serverError" : status >= 400 ? "invalid" : "badResponse");
}

/** Whether the same call may succeed later, once a server is back. */
export function isOutage(error: unknown): boolean {
  return error instanceof CreelError && (error.code === "unreachable" || error.code === "unavailable");
}

/** Callers without a type checker would otherwise lose a misspelt member silently. */
export function refuseUnknownKeys(what: string, value: object, known: readonly string[]): void {
  const unknown = Object.keys(value).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new CreelError("invalid", `${what} has no member ${JSON.stringify(unknown)}; use ${known.join(", ")}`);
}

/** For `catch`, where what was asked for need not exist. */
export function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof CreelError) || error.code !== "notFound") throw error;
}
