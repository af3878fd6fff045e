import { accountedUntil, type ContainerEnd, type ContainerRecord } from "../../model/container.ts";
import type { Accounted, MeterReading } from "../../model/meter.ts";
import { byResource, sizeOf, type Usage, UsageEntries, usageWithin } from "../../model/usage.ts";
import type { Journal } from "../journal.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";
import type { Timers } from "../timers.ts";
import { labelledParts } from "./labels.ts";
import { sizingOf } from "./sizings.ts";

/** How often a running container's usage is stored. */
const checkpointMs = 5 * 60_000;
/** A container whose end nobody saw may have gone at any time, such as a week ago, with its machine and the server's. */
const unseenMs = 15 * 60_000;

/**
 * Writes containers' usage into the journal. A container's record says how far that has come, and changes in the same commit,
 * so no crash can lose any time or count it twice. Time is recorded only once the node has vouched for it, by a reading or by
 * the container's end, so that nothing ever has to be taken back.
 */
export class Accounting {
  readonly #context: { journal: Journal; ledger: Ledger; timers: Timers };
  /** Readings that are newer than the stored ones. A new server gets them again. */
  readonly #latest = new WeakMap<ContainerRecord, Required<Accounted>>();

  constructor(context: { journal: Journal; ledger: Ledger; timers: Timers }) {
    this.#context = context;
  }

  /** `date` is the node's, at the time of the reading. */
  noteReading(nodeId: string, containerId: string, reading: MeterReading, date: number): void {
    const { ledger, journal, timers } = this.#context;
    const container = ledger.containers.get(containerId);
    if (container?.node.id !== nodeId) return;
    this.#settleEarlierMeter(container, reading);
    const latest = { until: this.#timeOf(container, date - timers.skewMs, reading), reading };
    this.#latest.set(container, latest);
    if (latest.until - accountedUntil(container) < checkpointMs) return;
    this.#checkpoint(container, latest);
    journal.containers.add(container);
  }

  /** `endedAt` is in cluster time. The caller stores the container. */
  containerEnded(container: ContainerRecord, { meter, code }: ContainerEnd, endedAt: number): void {
    const entries = this.#context.journal.usage;
    if (meter) this.#settleEarlierMeter(container, meter);
    const last = this.#latest.get(container);
    if (meter && code !== null) {
      const until = Math.max(this.#timeOf(container, endedAt, meter), last?.until ?? 0);
      this.#enter(entries, container, container.accounted, { until, reading: meter }, true);
    } else {
      this.#enterUpTo(entries, container, code === null ? this.#presumedUntil(container, endedAt) : endedAt);
    }
    delete container.accounted;
  }

  /** What the live containers have had since their usage was last stored. It looks at them all. */
  unrecorded(): UsageEntries {
    const { ledger, timers } = this.#context;
    const entries = new UsageEntries();
    for (const container of ledger.containers.values())
      this.#enterUpTo(entries, container, this.#presumedUntil(container, timers.now));
    return entries;
  }

  #presumedUntil(container: ContainerRecord, latest: number): number {
    return Math.min(latest, (this.#latest.get(container)?.until ?? accountedUntil(container)) + unseenMs);
  }

  /** A node's date may be behind, or jump back, and its meter's age then says how much time has passed at least. */
  #timeOf(container: ContainerRecord, byDate: number, reading: MeterReading): number {
    const passedMs = reading.ageMs - (sameMeter(container.accounted, reading)?.ageMs ?? 0);
    const from = accountedUntil(container);
    return Math.max(from, Math.min(this.#context.timers.now, Math.max(byDate, from + passedMs)));
  }

  /** An agent that has restarted counts from zero, so what the one before it had measured is stored now. */
  #settleEarlierMeter(container: ContainerRecord, reading: MeterReading): void {
    const last = this.#latest.get(container);
    if (!last || sameMeter(last, reading)) return;
    this.#checkpoint(container, last);
    this.#context.journal.containers.add(container);
  }

  #checkpoint(container: ContainerRecord, latest: Accounted): void {
    this.#enter(this.#context.journal.usage, container, container.accounted, latest);
    container.accounted = latest;
    this.#latest.delete(container);
  }

  /** The time after the latest reading is allocated, but not measured. */
  #enterUpTo(entries: UsageEntries, container: ContainerRecord, until: number): void {
    const last = this.#latest.get(container);
    if (last) this.#enter(entries, container, container.accounted, last);
    this.#enter(entries, container, last ?? container.accounted, { until });
  }

  #enter(
    entries: UsageEntries,
    container: ContainerRecord,
    start: Accounted | undefined,
    end: Accounted,
    isLast = false,
  ): void {
    const { ledger, timers } = this.#context;
    const app = ledger.appOf(container);
    const whole = { from: start?.until ?? accountedUntil(container), to: end.until };
    const lengthMs = Math.max(0, whole.to - whole.from);
    const usage = usageBetween(container, lengthMs, start, end.reading);
    for (const part of labelledParts(app, whole)) {
      const { user, queue, tags } = part;
      const [from, to] = [part.from + timers.skewMs, part.to + timers.skewMs];
      entries.usage.push({ user, queue, tags, from, to, usage: usageWithin(usage, whole, part) });
    }
    const sizing = sizingOf(app.record, container, whole, end.reading, isLast);
    if (sizing) entries.sizings.push({ ...sizing, date: end.until + timers.skewMs });
  }
}

function sameMeter(earlier: Accounted | undefined, { adoption }: MeterReading): MeterReading | undefined {
  return earlier?.reading?.adoption === adoption ? earlier?.reading : undefined;
}

function usageBetween(
  { resources }: ContainerRecord,
  lengthMs: number,
  start: Accounted | undefined,
  reading: MeterReading | undefined,
): Usage {
  const before = reading && sameMeter(start, reading);
  // The first meter has seen all that the container has used, even though it began a moment after the placement.
  const watchedMs = reading?.adoption !== undefined && !before ? Math.min(lengthMs, reading.ageMs) : lengthMs;
  const size = sizeOf(resources);
  return byResource((name) => {
    const allocated = size[name] * lengthMs;
    const now = reading?.[name];
    if (!now) return { allocated, measured: 0, used: 0 };
    const then = before?.[name] ?? { used: 0, missedMs: before?.ageMs ?? 0 };
    const measuredMs = Math.min(lengthMs, Math.max(0, watchedMs - (now.missedMs - then.missedMs)));
    return { allocated, measured: size[name] * measuredMs, used: Math.max(0, now.used - then.used) };
  });
}
