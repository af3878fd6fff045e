import { appendFileSync, chownSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { LaunchOrder } from "../../../model/container.ts";
import type { Separation } from "../../../model/node.ts";
import { groupEntryOf, passwdEntryOf, type UserAccount, UserAccounts } from "../../node/user-accounts.ts";
import type { JobIdentity } from "../driver.ts";
import { ProcessDriver, type ProcessHost } from "../process/process-driver.ts";
import { Supervisor } from "../process/supervisor.ts";
import { SupervisorPool } from "../process/supervisor-pool.ts";

/**
 * Keeps users apart by uid alone, for an agent that is root in a pod or another container and may not mount. It adds the
 * users to that container's own /etc/passwd, so it must never run on a plain machine.
 */
export class UidDriver extends ProcessDriver {
  readonly #accounts: UserAccounts;
  readonly #homes: string;
  readonly #bash: string;
  readonly #added = new WeakSet<UserAccount>();

  constructor(host: ProcessHost, agentFolder: string) {
    const supervisors = new SupervisorPool(() => new Supervisor(host.bash, { servesStrangers: true }));
    const accounts = new UserAccounts();
    // /tmp and /dev/shm are common to all users here, so what a job leaves in them must be closed by default.
    super({ ...host, account: accounts.nobody, umask: 0o077 }, supervisors);
    this.#accounts = accounts;
    this.#homes = join(agentFolder, "homes");
    this.#bash = host.bash;
    mkdirSync(this.#homes, { recursive: true, mode: 0o711 });
    // Fails now, and not at the first launch, where the root file system is read-only.
    for (const file of ["/etc/passwd", "/etc/group"]) appendFileSync(file, "");
  }

  override get separation(): Separation {
    return "uid";
  }

  override async identify(order: LaunchOrder): Promise<JobIdentity> {
    const user = await this.#accounts.of(order);
    const home = user.home || join(this.#homes, String(user.uid));
    if (!this.#added.has(user)) this.#add(user, home);
    return {
      account: { ...user, home },
      reader: user.prefix,
      cacheOwner: { user: order.user, gid: user.privateGid },
    };
  }

  #add(user: UserAccount, home: string): void {
    addLine("/etc/group", groupEntryOf(user.privateGid));
    if (!user.isLocal) {
      mkdirSync(home, { recursive: true, mode: 0o700 });
      chownSync(home, user.uid, user.gid);
      addLine("/etc/passwd", passwdEntryOf(user, home, this.#bash));
    }
    this.#added.add(user);
  }
}

function addLine(file: string, line: string): void {
  const lines = readFileSync(file, "utf8").split("\n");
  if (!lines.includes(line)) appendFileSync(file, `${lines.at(-1) ? "\n" : ""}${line}\n`);
}
