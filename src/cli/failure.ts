import { CreelError } from "../client/errors.ts";
import { codeOf, messageOf } from "../util/errors.ts";
import { printable } from "../util/wording.ts";

/** What `creel run`, `rerun`, `wait` and `exec` exit with when the failure is not the command's, as `docker run` and `timeout` do. */
export const ownFailureCode = 125;

/** An expected failure, Creel's or the system's, has a code and needs only its message. Anything else is a bug. */
export function describeFailure(error: unknown): string {
  // npm may have been told to run no package's install script. The loader's error has no code.
  if (/^Could not locate the bindings file.*better_sqlite3\.node/s.test(messageOf(error)))
    return "its install did not fetch or compile SQLite's binary; run `npm rebuild better-sqlite3 --ignore-scripts=false` in its folder";
  if (error instanceof Error && !("code" in error)) return error.stack ?? error.message;
  if (codeOf(error) === "ERR_DLOPEN_FAILED" && messageOf(error).includes("NODE_MODULE_VERSION"))
    return `it was installed with another version of Node than this ${process.version}; install it again, or run \`npm rebuild better-sqlite3\` in its folder`;
  if (!(error instanceof CreelError) || error.code !== "unreachable") return printable(messageOf(error));
  // The server had answered, so its address is right.
  if (error.message.endsWith(" broke off")) return `${printable(error.message)}; the server's log may say why`;
  const cause = codeOf(error.cause) ?? "";
  // OpenSSL's own words for this are a file name and a line number.
  const message = cause === "EPROTO" ? error.message.replace(/\(write EPROTO.*/s, "(no TLS handshake)") : error.message;
  return `${printable(message)}; ${fixForUnreachable(cause)}`;
}

function fixForUnreachable(cause: string): string {
  if (cause === "ERR_TLS_CERT_ALTNAME_INVALID") return "use a name that its certificate has";
  if (/CERT_HAS_EXPIRED|CERT_NOT_YET_VALID/.test(cause)) return "renew its certificate, or check this machine's clock";
  if (/CERT|UNABLE_TO_VERIFY/.test(cause)) return "to trust a private CA, set NODE_EXTRA_CA_CERTS to its PEM file";
  if (cause === "EPROTO") return "if it does not use TLS, write http:// in its address";
  if (cause === "ECONNRESET") return "if it uses TLS, write https:// in its address";
  return "start one with `creel up`, or give its address in --server or CREEL_SERVER";
}
