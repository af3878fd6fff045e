import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { requireRoot } from "../root.ts";
import { Terminal } from "./terminal.ts";

/** Somebody who follows the manual. `folder` holds their home folder, and their machines' disks. */
export interface Reader {
  account: "root" | "ana";
  folder: string;
  /** Folders that every machine has: where each is there, and where it is here. */
  mounts: Record<string, string>;
}

const systemPath = "/opt/node/bin:/usr/local/bin:/usr/bin:/usr/sbin";

export const homeOf = (account: string) => (account === "root" ? "/root" : `/home/${account}`);

/**
 * A machine that may be changed freely: it has its own /etc, /opt, /usr/local/bin, /var/lib, /tmp and processes, and the accounts ana and creel.
 * Unless it is `online` it has its own network too, so the usual ports are free. Its terminals start in ~/work.
 */
export async function startMachine(reader: Reader, name: string, { online = false, mounts = {} } = {}) {
  requireRoot();
  const disk = mkdtempSync(join(reader.folder, `${name}-`));
  const kinds = ["--mount", "--uts", ...(online ? [] : ["--net"])];
  // bash stays as the first process, to reap orphans. The kernel ends all the others with it.
  const init = ["--pid", "--mount-proc", "--kill-child", "bash", "-c", "echo; cat; true"];
  const holder = spawn("unshare", [...kinds, ...init], { stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(holder, "exit");
  await Promise.race([once(holder.stdout, "data"), ended.then(() => Promise.reject(new Error("unshare failed")))]);
  const enter = ["nsenter", `--target=${holder.pid}`, ...kinds, `--pid=/proc/${holder.pid}/ns/pid_for_children`];
  const asRoot = (script: string) =>
    execFileSync(enter[0], [...enter.slice(1), "sh", "-ec", script], { stdio: "pipe" });

  const home = homeOf(reader.account);
  const all = {
    [home]: join(reader.folder, "home"),
    [`${home}/work`]: `${disk}/work`,
    [`${home}/.local/state`]: `${disk}/state`,
    ...reader.mounts,
    ...mounts,
  };
  // Gathered under the disk first, since the sources may be in folders that the machine replaces.
  asRoot(`cd '${disk}'; mkdir -p etc etc-work work state opt home root usr/local/bin var/lib tmp; chmod 1777 tmp
    ${Object.entries(all)
      .map(([there, here]) => `mount --mkdir --bind '${here}' '.${there}'`)
      .join("\n")}
    mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc-work etc /etc
    for folder in opt home root usr/local/bin var/lib tmp; do mount --no-canonicalize --rbind $folder /$folder; done
    hostname ${name}; echo 127.0.1.1 ${name} >> /etc/hosts
    ${online ? "" : "ip link set lo up"}
    useradd --no-log-init --uid 42001 --no-create-home --shell /bin/bash ana
    useradd --no-log-init --uid 42002 --no-create-home creel
    cd ${home}; chmod 700 .; chown ${reader.account}: . work .local .local/state`);

  return {
    pid: holder.pid,
    asRoot,
    /** Puts files into ~/work. */
    write(files: Record<string, string>) {
      for (const [file, content] of Object.entries(files)) writeFileSync(join(disk, "work", file), content);
      asRoot(`cd ${home}/work; chown ${reader.account}: ${Object.keys(files).join(" ")}`);
    },
    terminal(env: Record<string, string> = {}, account: string = reader.account) {
      const login = ["setpriv", `--reuid=${account}`, `--regid=${account}`, "--init-groups"];
      const PATH = `${env.PATH ?? ""}:${homeOf(account)}/.local/bin:${systemPath}`.replace(/^:/, "");
      const own = { HOME: homeOf(account), USER: account, LANG: "C.UTF-8", AWS_EC2_METADATA_DISABLED: "true" };
      const folder = ["root", reader.account].includes(account) ? `${home}/work` : "/";
      return new Terminal([...enter, ...login, "env", `--chdir=${folder}`], { ...own, ...env, PATH });
    },
    async close() {
      holder.stdin.end();
      await ended;
    },
  };
}

export type Machine = Awaited<ReturnType<typeof startMachine>>;
