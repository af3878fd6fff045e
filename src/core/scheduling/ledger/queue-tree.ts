import { authorize } from "../../../model/authorize.ts";
import { ordinaryUser } from "../../../model/caller.ts";
import { Rejection } from "../../../model/errors.ts";
import { type Groups, groupsOf, isListed } from "../../../model/groups.ts";
import { type Resources, scaled } from "../../../model/resources.ts";
import {
  defaultQueue,
  parentPath,
  plainQueue,
  type QueueRule,
  type Settings,
  unnamedQueue,
} from "../../../model/settings.ts";
import { messageOf, present } from "../../../util/errors.ts";
import { Queue } from "./queues.ts";

/** Finds queues by their names, and says which one takes a user's work. */
export class QueueTree {
  readonly root = new Queue(plainQueue(""), false);
  readonly #byPath = new Map([["", this.root]]);
  readonly #groups: Groups;
  readonly #rules: readonly QueueRule[];

  constructor({ queues, groups, queueRules, hasTokens }: Settings) {
    this.#groups = groups;
    this.#rules = queueRules;
    for (const settings of queues) {
      const parent = present(this.#byPath.get(parentPath(settings.path)), `the parent of queue ${settings.path}`);
      this.#byPath.set(settings.path, new Queue(settings, hasTokens, parent));
    }
  }

  get leaves(): Queue[] {
    return [...this.#byPath.values()].filter((queue) => queue.children.length === 0);
  }

  atPath(path: string): Queue | undefined {
    return this.#byPath.get(path);
  }

  /** By path, with or without `root.`, or by a leaf's own name when only one leaf has it. */
  find(name: string): Queue {
    const [first, ...others] = this.#named(name);
    if (first && others.length === 0) return first;
    const problem = first ? `several queues are named "${name}"` : `there is no queue "${name}"`;
    throw new Rejection(
      "unknownQueue",
      `${problem}; use one of ${listPaths(first ? [first, ...others] : this.leaves)}`,
    );
  }

  /** The leaf that takes new work, which `queueRules` may choose in place of the one that the work names. */
  route(name: string, user: string): Queue {
    const isLeaf = (queue: Queue): boolean => queue.children.length === 0;
    const choice = name === unnamedQueue ? "unnamed" : this.#named(name).some(isLeaf) ? "named" : "unknown";
    const member = { user, groups: groupsOf(this.#groups, user) };
    const rule = this.#rules.find(({ users, when }) => when.includes(choice) && isListed(member, users));
    if (!rule) return this.admit(name || defaultQueue, user);
    try {
      return this.admit(rule.queue, user);
    } catch (error) {
      const work = {
        unnamed: "names no queue",
        unknown: `names "${name}", which is no leaf queue,`,
        named: `names "${name}"`,
      }[choice];
      const problem = `queueRules send work of user ${user} that ${work} to ${rule.queue}, and ${messageOf(error).split(";")[0]}`;
      throw new Rejection(
        "forbidden",
        `${problem}; ${choice === "named" ? "ask an admin" : "name a queue that `creel queues` lists"}`,
      );
    }
  }

  /** The named leaf, if it takes this user's work. */
  admit(name: string, user: string): Queue {
    const queue = this.find(name);
    if (queue.children.length > 0) {
      const below = this.leaves.filter((leaf) => queue === this.root || leaf.lineage.includes(queue));
      throw new Rejection("unknownQueue", `queue "${name}" only holds other queues; use one of ${listPaths(below)}`);
    }
    const principal = { ...ordinaryUser(user), groups: groupsOf(this.#groups, user) };
    const closed = queue.lineage.find(({ settings }) => !authorize(principal, "queue.submit", settings));
    if (closed) {
      throw new Rejection(
        "forbidden",
        `user ${user} is not on the submit list of queue ${closed.path}; ask an admin, or use another queue`,
      );
    }
    const shut = queue.lineage.find(({ settings }) => settings.maxRunningApps === 0);
    if (shut)
      throw new Rejection(
        "forbidden",
        `queue ${shut.path} is closed, since its maxRunningApps is 0; use another queue`,
      );
    return queue;
  }

  /** The leaves that take this user's work, and the one that takes it when it names none. */
  openTo(user: string): { queues: string[]; automatic: string | null } {
    const routed = (name: string): string | null => {
      try {
        return this.route(name, user).path;
      } catch (error) {
        if (error instanceof Rejection) return null;
        throw error;
      }
    };
    const queues = this.leaves.map(({ path }) => path).filter((path) => routed(path) === path);
    return { queues, automatic: routed(unnamedQueue) };
  }

  /** Turns percents into amounts, for a cluster of this size. Limits are of the `ceiling` that it can grow to. */
  resize(total: Resources, ceiling = total): void {
    this.root.limits.max = this.root.limits.coordinators = this.root.userLimits.max = scaled(total);
    for (const child of this.root.children) child.resize(total, ceiling);
    this.root.guaranteed = scaled(total);
  }

  #named(name: string): Queue[] {
    const exact = this.atPath(name.replace(/^root(\.|$)/, ""));
    return exact ? [exact] : this.leaves.filter((leaf) => leaf.path.endsWith(`.${name}`));
  }
}

function listPaths(queues: readonly Queue[]): string {
  const paths = queues.map((queue) => queue.path);
  return paths.length > 10 ? `${paths.slice(0, 10).join(", ")} and ${paths.length - 10} more` : paths.join(", ");
}
