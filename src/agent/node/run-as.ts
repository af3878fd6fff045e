import { spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { join, resolve } from "node:path";
import { Rejection } from "../../model/errors.ts";

/** The account under which containers run, when it is not the agent's own. */
export interface RunAsAccount {
  name: string;
  uid: number;
  gid: number;
  groups: number[];
  home: string;
  /** Runs the command that follows it as that account. */
  prefix: string[];
}

export function findAccount(name: string): RunAsAccount | undefined {
  const [login, , uid, gid, , home = "/"] =
    spawnSync("getent", ["passwd", "--", name], { encoding: "utf8" }).stdout?.split(":") ?? [];
  if (!login || uid === undefined) throw new Rejection("invalid", `--run-as: this machine has no user "${name}"`);
  if (Number(uid) === process.getuid?.()) return undefined;
  if (process.getuid?.() !== 0)
    throw new Rejection("invalid", "--run-as: only root can run containers as another user");
  const setpriv = findProgram("setpriv", "--run-as needs it; install util-linux");
  const asAccount = [`--reuid=${uid}`, `--regid=${gid}`, "--init-groups", "--no-new-privs", "--"];
  const groups = spawnSync("id", ["-G", "--", login], { encoding: "utf8" }).stdout?.match(/\d+/g)?.map(Number) ?? [];
  return { name: login, uid: Number(uid), gid: Number(gid), groups, home, prefix: [setpriv, ...asAccount] };
}

/** Without a sandbox, a job gets to its own folder by the machine's. */
export function requireReachable({ name, prefix }: RunAsAccount, folder: string, flag = "--data"): void {
  const [program = "", ...flags] = prefix;
  if (spawnSync(program, [...flags, "/bin/sh", "-c", 'cd "$0"', folder], { cwd: "/" }).status === 0) return;
  throw new Rejection("invalid", `user ${name} cannot reach ${folder}; choose a ${flag} folder such as /var/lib/creel`);
}

/** An agent's token fetches anybody's files, so the jobs must not be able to read it. */
export function requireHiddenFrom({ name, prefix: [program = "", ...flags] }: RunAsAccount, tokenFile: string): void {
  if (spawnSync(program, [...flags, "test", "-r", resolve(tokenFile)], { cwd: "/" }).status !== 0) return;
  throw new Rejection(
    "invalid",
    `--token-file: ${name}, who can read ${tokenFile}, has no more rights than a job; make it root's, with chmod 600`,
  );
}

export function findProgram(name: string, why: string): string {
  for (const folder of [...(process.env.PATH?.split(":") ?? []), "/bin", "/usr/bin", "/usr/sbin"]) {
    try {
      if (!folder.startsWith("/")) continue;
      accessSync(join(folder, name), constants.X_OK);
      return join(folder, name);
    } catch {}
  }
  throw new Rejection("invalid", `the ${name} command was not found, and ${why}`);
}
