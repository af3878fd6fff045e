import { Rejection } from "../model/errors.ts";
import { codeOf, messageOf } from "../util/errors.ts";

export function isDiskFull(error: unknown): boolean {
  return ["ENOSPC", "EDQUOT", "EFBIG", "SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"].includes(codeOf(error) ?? "");
}

/** As the kernel's, for a write that Creel refuses before the disk would. */
export function noSpaceLeft(): Error {
  return Object.assign(new Error("too little space"), { code: "ENOSPC" });
}

/** Not a Rejection, after which a commit would go on with the changes that it has made so far. */
export class DamagedState extends Error {
  constructor(path: string, finding: string) {
    super(
      `the state in ${path} is damaged (${finding}); with the server stopped, put a backup in its place with creel restore`,
    );
  }
}

/** A failed write, as the caller of the server should hear of it. */
export function storageFailure(error: unknown): Rejection {
  if (error instanceof Rejection) return error;
  if (error instanceof DamagedState) return new Rejection("unavailable", error.message);
  const safe = "nothing that was acknowledged is lost";
  if (isDiskFull(error))
    return new Rejection("diskFull", `the server's disk is full; ${safe}. Free some space and try again`);
  return new Rejection(
    "unavailable",
    `the server could not write to its disk, which may be full (${messageOf(error)}); ${safe}. Try again`,
  );
}

export function listenFailure(error: unknown, host: string, port: number, fix: string): unknown {
  const problems: Record<string, string> = {
    EADDRINUSE: `port ${port} on ${host} is taken`,
    EACCES: `this user may not listen on port ${port}`,
    EADDRNOTAVAIL: `${host} is not an address of this machine`,
    ENOTFOUND: `the host name ${host} does not resolve`,
    EAI_AGAIN: `the host name ${host} does not resolve`,
  };
  const problem = problems[codeOf(error) ?? ""];
  return problem ? new Rejection("invalid", `${problem}; ${fix}`) : error;
}

/** For a file that may be gone at any moment, such as one in /proc. */
export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ESRCH", "ENODEV"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}
