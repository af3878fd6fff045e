import type { TaskUpdate } from "../../../model/mesos.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Context } from "../../context.ts";
import type { StoredMap, StoredMaps, StoredValue } from "../../stored-maps.ts";
import type { Timer } from "../../timers.ts";

/** Mesos' figures. */
const firstResendMs = 10_000;
const longestResendMs = 600_000;

/** Starts and ends are numbered by their containers, and stay below this. */
const firstHealthNumber = 2 ** 40;

const phaseOf = ({ exit, health }: TaskUpdate): number => (exit ? 2 : health ? 1 : 0);

/** One framework's updates that wait to be acknowledged. Of each task, only the oldest is sent. */
export class TaskUpdates {
  readonly #context: Context;
  /** By number. */
  readonly #stored: StoredMap<TaskUpdate>;
  readonly #lastHealthNumber: StoredValue<number>;
  readonly #byTask = new Map<string, { updates: TaskUpdate[]; resend?: Timer }>();
  #session: string | undefined;

  constructor(context: Context, stored: StoredMaps) {
    this.#context = context;
    this.#stored = stored.open("taskUpdates");
    this.#lastHealthNumber = stored.openValue("lastHealthNumber");
    const inOrder = this.#stored.values().sort((a, b) => phaseOf(a) - phaseOf(b) || a.number - b.number);
    for (const update of inOrder) this.#enqueue(update);
  }

  get size(): number {
    return this.#byTask.size;
  }

  latest(taskId: string): TaskUpdate | undefined {
    return this.#byTask.get(taskId)?.updates.at(-1);
  }

  /** Without a session, they wait for the next. */
  sendTo(session: string | undefined): void {
    this.#session = session;
    for (const taskId of this.#byTask.keys()) this.#send(taskId);
  }

  add(update: TaskUpdate): void {
    this.#stored.set(update.number, update);
    if (this.#enqueue(update) === 1) this.#send(update.taskId);
  }

  /** It takes the place of one that has not been sent yet, so nothing piles up while a framework is away. */
  addHealth(update: Omit<TaskUpdate, "number">): void {
    const updates = this.#byTask.get(update.taskId)?.updates ?? [];
    const outdated = updates.length > 1 && updates.at(-1)?.health ? updates.pop() : undefined;
    if (outdated) this.#stored.delete(outdated.number);
    const number = (this.#lastHealthNumber.get() ?? firstHealthNumber) + 1;
    this.#lastHealthNumber.set(number);
    this.add({ ...update, number });
  }

  /** A repeated or unknown one is no error. */
  acknowledge(taskId: string, number: number): void {
    const pending = this.#byTask.get(taskId);
    const [oldest] = pending?.updates ?? [];
    if (!pending || oldest?.number !== number) return;
    pending.updates.shift();
    this.#stored.delete(number);
    this.#send(taskId);
    if (pending.updates.length === 0) this.#byTask.delete(taskId);
  }

  dropAll(): void {
    this.sendTo(undefined);
    this.#stored.clear();
    this.#byTask.clear();
  }

  #enqueue(update: TaskUpdate): number {
    return getOrAdd(this.#byTask, update.taskId, () => ({ updates: [] })).updates.push(update);
  }

  #send(taskId: string, againInMs = firstResendMs): void {
    const { timers, journal } = this.#context;
    const pending = this.#byTask.get(taskId);
    timers.cancel(pending?.resend);
    const [update] = pending?.updates ?? [];
    if (!pending || !update || this.#session === undefined) return;
    journal.notices.push({ session: this.#session, kind: "update", update });
    pending.resend = timers.at(timers.now + againInMs, () =>
      this.#send(taskId, Math.min(longestResendMs, againInMs * 2)),
    );
  }
}
