import type { ReadyInstance } from "../../model/discovery.ts";

/** How long an instance is passed over after a connect to it has failed. */
const ejectedMs = 1000;

/** One connection's claim on an instance. */
export interface Lease {
  readonly instance: ReadyInstance;
  /** Returns whether the instance is still in the rotation. `cut` is called if its node is lost. */
  connected(cut: () => void): boolean;
  failed(): void;
  release(): void;
}

interface Member {
  instance: ReadyInstance;
  /** One that has left is remembered until its last connection has closed. */
  isReady: boolean;
  /** A circuit breaker. After an ejection one connection tries the instance, so that a dead machine delays only that one. */
  circuit: "closed" | "ejected" | "halfOpen" | "onTrial";
  readonly leases: Map<Lease, (() => void) | undefined>;
}

/**
 * One service's ready instances. A new connection goes to the one with the fewest, and ties take turns. Round robin would leave
 * a new instance idle beside clients that keep their connections.
 */
export class Rotation {
  readonly #members = new Map<string, Member>();
  /** Those that may be chosen, by their number of connections. */
  readonly #byLoad: (Set<Member> | undefined)[] = [];
  readonly #waiting = new Set<(member?: Member) => void>();
  #size = 0;
  #isClosed = false;

  get size(): number {
    return this.#size;
  }

  get instances(): ReadyInstance[] {
    return [...this.#members.values()].flatMap(({ instance, isReady }) => (isReady ? [instance] : []));
  }

  add(instance: ReadyInstance): void {
    const { containerId } = instance;
    const member = this.#members.get(containerId) ?? { instance, isReady: false, circuit: "closed", leases: new Map() };
    this.#members.set(containerId, member);
    if (!member.isReady) this.#size++;
    this.#change(member, () => Object.assign(member, { instance, isReady: true }));
    this.#serveWaiting();
  }

  /** Its connections go on, since only the instance knows when one is idle. A lost machine would never close them. */
  remove(containerId: string, isLost = false): void {
    const member = this.#members.get(containerId);
    if (!member) return;
    if (member.isReady) this.#size--;
    this.#change(member, () => Object.assign(member, { isReady: false }));
    if (isLost) for (const cut of member.leases.values()) cut?.();
  }

  /** No instance will come any more, so nobody waits for one. */
  close(): void {
    this.#isClosed = true;
    for (const containerId of this.#members.keys()) this.remove(containerId);
    for (const answer of this.#waiting) answer();
  }

  /** Gives nothing if no instance can be had within that time. */
  async take(waitMs: number): Promise<Lease | undefined> {
    const member = this.#leastLoaded();
    if (member || this.#isClosed) return member && this.#lease(member);
    return new Promise((resolve) => {
      const answer = (found?: Member): void => {
        clearTimeout(timer);
        this.#waiting.delete(answer);
        resolve(found && this.#lease(found));
      };
      const timer = setTimeout(answer, waitMs).unref();
      this.#waiting.add(answer);
    });
  }

  #leastLoaded(): Member | undefined {
    const [member] = this.#byLoad.find((members) => members?.size) ?? [];
    return member;
  }

  #lease(member: Member): Lease {
    const lease: Lease = {
      instance: member.instance,
      connected: (cut) => {
        member.leases.set(lease, cut);
        if (member.circuit === "onTrial") this.#setCircuit(member, "closed");
        return member.isReady;
      },
      failed: () => {
        if (member.circuit !== "ejected") setTimeout(() => this.#setCircuit(member, "halfOpen"), ejectedMs).unref();
        this.#setCircuit(member, "ejected");
        lease.release();
      },
      release: () => {
        if (member.leases.has(lease)) this.#change(member, () => member.leases.delete(lease));
      },
    };
    this.#change(member, () => {
      member.leases.set(lease, undefined);
      if (member.circuit === "halfOpen") member.circuit = "onTrial";
    });
    return lease;
  }

  #setCircuit(member: Member, circuit: Member["circuit"]): void {
    this.#change(member, () => Object.assign(member, { circuit }));
    this.#serveWaiting();
  }

  #change(member: Member, change: () => void): void {
    this.#byLoad[member.leases.size]?.delete(member);
    change();
    const { instance, isReady, circuit, leases } = member;
    if (isReady && (circuit === "closed" || circuit === "halfOpen"))
      this.#byLoad[leases.size] = (this.#byLoad[leases.size] ?? new Set<Member>()).add(member);
    else if (!isReady && leases.size === 0 && this.#members.get(instance.containerId) === member)
      this.#members.delete(instance.containerId);
  }

  #serveWaiting(): void {
    for (const answer of this.#waiting) {
      const member = this.#leastLoaded();
      if (!member) return;
      answer(member);
    }
  }
}
