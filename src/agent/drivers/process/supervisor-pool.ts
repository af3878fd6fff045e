import type { Supervisor } from "./supervisor.ts";

const idleForMs = 5000;
/** Long enough for the command that took the last one to have started. */
const spareAfterMs = 100;

/** Supervisors that wait for work, since forking Node and starting a shell costs more than all else in a launch. */
export class SupervisorPool<Kind extends Supervisor = Supervisor> {
  readonly #create: () => Kind;
  readonly spares: number;
  /** The longest idle first. */
  readonly #idle: { supervisor: Kind; since: number }[] = [];
  readonly #refill = setTimeout(() => this.#keepSpares(), spareAfterMs).unref();
  readonly #dismissals = setInterval(() => this.#dismissIdle(), idleForMs / 2).unref();

  constructor(create: () => Kind, spares = 1) {
    this.#create = create;
    this.spares = spares;
    this.#keepSpares();
  }

  take(): Kind {
    this.#refill.refresh();
    while (this.#idle.length > 0) {
      // If none is ready, the one that has been preparing longest will be first.
      const index = Math.max(
        0,
        this.#idle.findLastIndex(({ supervisor }) => supervisor.isReady),
      );
      const supervisor = this.#idle.splice(index, 1)[0]?.supervisor;
      if (supervisor?.isFit) return supervisor;
      supervisor?.dismiss();
    }
    return this.#create();
  }

  /** Only once its container's last process has gone, since the next one gets the same session. */
  giveBack(supervisor: Kind): void {
    supervisor.prepare();
    this.#idle.push({ supervisor, since: performance.now() });
  }

  close(): void {
    clearTimeout(this.#refill);
    clearInterval(this.#dismissals);
    for (const { supervisor } of this.#idle.splice(0)) supervisor.dismiss();
  }

  #keepSpares(): void {
    try {
      while (this.#idle.length < this.spares) this.giveBack(this.#create());
    } catch {
      // The launch that needs one will say why there is none.
    }
  }

  #dismissIdle(): void {
    while (this.#idle.length > this.spares && (this.#idle[0]?.since ?? 0) < performance.now() - idleForMs)
      this.#idle.shift()?.supervisor.dismiss();
  }
}
