import { readFileSync } from "node:fs";
import type { LaunchOrder } from "../../model/container.ts";
import { unlessMissing } from "../../system/errors.ts";
import { probeCommand } from "./faults/probe-command.ts";
import { findProgram, type RunAsAccount } from "./run-as.ts";

/** A lookup starts several processes and may ask a directory server, so a burst of launches shares one. */
const lookupLastsMs = 30_000;
/** In the comment of a passwd entry that Creel has made. */
export const ownEntryMark = "Creel user";

export interface UserAccount extends RunAsAccount {
  /** A group that has only this user in it. Its number is the user's uid in the cluster. */
  privateGid: number;
  /** The machine has an account of the user's name. Otherwise `home` is empty, and the driver has to supply a passwd entry. */
  isLocal: boolean;
}

/** Besides those below 1000: systemd's dynamic users, and both spellings of nobody. */
const isSystemUid = (uid: number): boolean => uid < 1000 || (uid >= 61_184 && uid <= 65_535) || uid >= 2 ** 32 - 2;

export const groupEntryOf = (gid: number): string => `creel-${gid}:x:${gid}:`;

export function passwdEntryOf(
  { name, uid, gid }: Pick<RunAsAccount, "name" | "uid" | "gid">,
  home: string,
  shell: string,
): string {
  return [name, "x", uid, gid, ownEntryMark, home, shell].join(":");
}

/** Finds the account of each Creel user on this machine. The names must be authenticated, since one may be a person's login. */
export class UserAccounts {
  readonly #setpriv = findProgram("setpriv", "jobs need it to become their users; install util-linux");
  readonly #found = new Map<string, Promise<UserAccount>>();

  of({ user, uid }: Pick<LaunchOrder, "user" | "uid">): Promise<UserAccount> {
    if (uid === undefined)
      return Promise.reject(new Error(`no uid is left for the user ${user}; widen userIds in creel.yaml`));
    const key = `${uid} ${user}`;
    let found = this.#found.get(key);
    if (!found) {
      found = this.#lookUp(user, uid);
      this.#found.set(key, found);
      const forget = (): void => void this.#found.delete(key);
      found.then(() => setTimeout(forget, lookupLastsMs).unref(), forget);
    }
    return found;
  }

  /** An account that owns nothing, for trying a launch. */
  get nobody(): UserAccount {
    return { ...this.#account("nobody", 65_534, 65_534, [65_534]), privateGid: 65_534, isLocal: true };
  }

  async #lookUp(user: string, uid: number): Promise<UserAccount> {
    const isLogin = /^[a-z_][\w.@-]{0,31}$/i.test(user) && !/^creel-\d+$/.test(user);
    const [named, holder, group] = await Promise.all([
      isLogin ? getent("passwd", user) : undefined,
      getent("passwd", uid),
      getent("group", uid),
    ]);
    const taken = (by: string): Error =>
      new Error(`the user ${user} has the uid and gid ${uid} in this cluster, but on this node ${by} has it`);
    if (group && group.join(":") !== groupEntryOf(uid)) throw taken(`the group ${group[0]}`);
    for (const file of ["/etc/subuid", "/etc/subgid"]) {
      const owner = subordinateOwner(file, uid);
      if (owner) throw taken(`${owner} in ${file}`);
    }
    const [login, , localUid, localGid, comment, home = ""] = named ?? [];
    // A directory server may ignore letter case, and Creel's Ana is not its ana.
    if (login === user && comment !== ownEntryMark && !isSystemUid(Number(localUid))) {
      const { stdout, problem } = await probeCommand(["id", "-G", "--", user]);
      if (!/^\d/.test(stdout)) throw new Error(`cannot find the groups of the account ${user}: ${problem}`);
      const groups = [...stdout.trim().split(" ").map(Number), uid];
      return {
        ...this.#account(user, Number(localUid), Number(localGid), groups),
        home,
        privateGid: uid,
        isLocal: true,
      };
    }
    if (holder && holder[4] !== ownEntryMark) throw taken(`the account ${holder[0]}`);
    const name = holder?.[0] ?? (isLogin && !named ? user : `creel-${uid}`);
    return { ...this.#account(name, uid, uid, [uid]), privateGid: uid, isLocal: false };
  }

  #account(name: string, uid: number, gid: number, groups: number[]): RunAsAccount {
    const flags = [`--reuid=${uid}`, `--regid=${gid}`, `--groups=${groups}`, "--no-new-privs", "--"];
    return { name, uid, gid, groups, home: "", prefix: [this.#setpriv, ...flags] };
  }
}

async function getent(database: "passwd" | "group", key: string | number): Promise<string[] | undefined> {
  const { stdout, isInstalled } = await probeCommand(["getent", database, "--", String(key)]);
  if (!isInstalled) throw new Error("the getent command was not found, and accounts are looked up with it");
  return stdout.split("\n", 1)[0]?.match(/.+/)?.[0].split(":");
}

/** Whoever has an id in their subordinate range can become it, in a user namespace. */
function subordinateOwner(file: string, id: number): string | undefined {
  const lines = unlessMissing(() => readFileSync(file, "utf8"))?.split("\n") ?? [];
  return lines
    .map((line) => line.split(":"))
    .find(([, first, count]) => id >= Number(first) && id < Number(first) + Number(count))?.[0];
}
