import { Counter, Gauge, Registry } from "prom-client";

const dropReasons = ["tooOld", "tooMany", "refused"] as const;
export type DropReason = (typeof dropReasons)[number];

/** `queueLengths` gives one for each target, and 0 for those with nothing waiting. */
export class NotificationMetrics {
  readonly registry = new Registry();
  readonly sent: Counter;
  readonly failedTries: Counter;
  readonly dropped: Counter;

  constructor(queueLengths: () => Map<string, number>) {
    const registers = [this.registry];
    const waiting: Gauge = new Gauge({
      name: "creel_notifications_waiting",
      help: "Notifications that have yet to be delivered.",
      labelNames: ["target"],
      registers,
      collect: () => {
        waiting.reset();
        for (const [target, length] of queueLengths()) waiting.set({ target }, length);
      },
    });
    const counter = (name: string, help: string, reasons?: readonly string[]) =>
      new Counter<string>({
        name: `creel_notifications_${name}_total`,
        help,
        labelNames: reasons ? ["target", "reason"] : ["target"],
        registers,
        // A rate misses the first event of a series that was never seen at 0.
        collect() {
          for (const target of queueLengths().keys())
            for (const labels of reasons?.map((reason) => ({ reason })) ?? [{}]) this.inc({ target, ...labels }, 0);
        },
      });
    this.sent = counter("sent", "Notifications that a webhook has taken.");
    this.failedTries = counter("failed_tries", "Tries to deliver a notification that have failed.");
    this.dropped = counter("dropped", "Notifications that were given up.", dropReasons);
  }
}
