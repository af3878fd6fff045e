import { type Logger, pino } from "pino";

export type LogFormat = "text" | "json";

interface Entry {
  time: number;
  level: "info" | "warn" | "error" | "fatal";
  msg?: string;
  err?: { message: string; code?: string; stack?: string };
}

const severities = { info: "", warn: "warning: ", error: "error: ", fatal: "error: " };

/** Nothing in the result can end a line, or be obeyed by a terminal. Inside a JSON string it means the same as before. */
function inert(text: string): string {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) =>
    character < " "
      ? JSON.stringify(character).slice(1, -1)
      : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

function asText(role: string, { time, level, msg = "", err }: Entry): string {
  // An error with a code is the machine's; one without is a bug, and its stack is wanted.
  const stack = (err?.stack ?? "").split("\n").map((line) => `\n  ${inert(line)}`);
  const cause = !err ? "" : err.code ? ` (${inert(err.message)})` : stack.join("");
  return `${new Date(time).toISOString()} ${role}: ${severities[level]}${inert(msg)}${cause}`;
}

function asJson(role: string, { time, level, ...rest }: Entry): string {
  return inert(JSON.stringify({ time: new Date(time).toISOString(), level, role, ...rest }));
}

/** Libraries hang requests, queries and addresses on their errors, and those can hold secrets. */
function briefly(error: unknown): Entry["err"] {
  if (!(error instanceof Error)) return { message: String(error), code: "unknown" };
  const { message, stack } = error;
  return "code" in error && error.code ? { message, code: String(error.code) } : { message, stack };
}

/** One line for each event on stderr. Messages can hold users' text, so control characters are escaped. */
export function createLog(role: string, level: "info" | "error" = "info", format: LogFormat = "text"): Logger {
  // A full disk or a closed pipe under the log must not take the daemon down.
  process.stderr.on("error", () => {});
  const write = (line: string): void => {
    // Fastify adds these two, and a query string can hold a token.
    const { req: _request, res: _response, ...entry } = JSON.parse(line);
    process.stderr.write(`${(format === "json" ? asJson : asText)(role, entry)}\n`);
  };
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: null, formatters, serializers: { err: briefly } }, { write });
}
