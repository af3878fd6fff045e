import type { ContainerRecord, Exit } from "../../../model/container.ts";
import { Rejection } from "../../../model/errors.ts";
import type { JobDefinition } from "../../../model/job.ts";
import type { Explanation } from "../../../model/views.ts";
import { present } from "../../../util/errors.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import type { Context } from "../../context.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { Deployer, WorkloadController } from "../controller.ts";
import { defaultTraits, type Traits } from "../traits.ts";
import { describeRollout } from "./describe.ts";
import { Service } from "./service.ts";

export const serviceTraits: Traits = { ...defaultTraits, isLongRunning: true };

/** Keeps each service's instances running, scales them, moves them off draining nodes, and replaces them with new versions. */
export class ServiceController implements WorkloadController, Deployer {
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #services = new WeakMap<App, Service>();
  /** Those in which an old container has just made way for its replacement. */
  readonly #makingWay = new Set<Service>();

  constructor(context: Context, applications: Applications) {
    this.#context = context;
    this.#applications = applications;
  }

  deploy(
    id: string,
    version: number,
    { spec, queue, priority, tags, instances }: JobDefinition,
    how: Parameters<Deployer["deploy"]>[3],
  ): void {
    this.#change(id, (service, app) => {
      app.addSpec(version, spec);
      service.update.deploy({ version, queue, priority, tags, instances }, how);
    });
  }

  promote(id: string): void {
    this.#change(id, ({ update }, { record: { name, rollout } }) => {
      if (rollout?.state !== "awaitingPromotion")
        throw new Rejection(
          "conflict",
          `no deploy of ${name} waits to be promoted; \`creel jobs ${name}\` says how it is doing`,
        );
      update.promote();
    });
  }

  callOff(id: string, message: string): void {
    this.#change(id, ({ update }) => update.fail(message));
  }

  /** Replaces every instance, or one, as a deploy would. */
  restart(id: string, index?: number): void {
    this.#change(id, ({ update, instances }, { record }) => {
      if (update.isActive)
        throw new Rejection("conflict", `${id} is in the middle of a ${record.rollout?.kind}; wait for that to end`);
      if (index !== undefined && !instances.staying(index))
        throw new Rejection("notFound", `instance ${index} of ${id} is not running`);
      update.restart(index);
    });
  }

  adopt(app: App): void {
    const service = new Service(this.#context, this.#applications, app);
    this.#services.set(app, service);
    service.resume();
  }

  instancePlaced(app: App, container: ContainerRecord): void {
    this.#services.get(app)?.instances.add(container);
  }

  containerStarted(app: App, container: ContainerRecord, hasEnded: boolean): void {
    // Late news of a replacement that has crashed must not count as its having settled.
    if (!hasEnded) this.#services.get(app)?.started(container);
  }

  readinessChanged(app: App, container: ContainerRecord): void {
    this.#services.get(app)?.readinessChanged(container);
  }

  containerEnded(app: App, container: ContainerRecord, exit: Exit): void {
    const service = this.#services.get(app);
    service?.ended(container, exit);
    if (service?.update.entitled.length) this.#makingWay.add(service);
  }

  /** On a full cluster, other work would take what the old container has freed, and the service would stay one short. */
  beforePass(): void {
    for (const service of this.#makingWay) {
      this.#makingWay.delete(service);
      for (const demand of service.update.entitled.splice(0))
        if (this.#context.ledger.apps.get(demand.record.id)?.demands.includes(demand))
          this.#context.scheduler.placeNow(demand);
    }
  }

  reconcile(app: App): void {
    this.#services.get(app)?.reconcile();
  }

  scale(app: App, instances: number): void {
    if (app.record.perNode)
      throw new Rejection("invalid", "a per-node service follows its nodes, and cannot be scaled");
    this.#services.get(app)?.scale(instances);
  }

  nodeModeChanged(app: App, container: ContainerRecord, node: Node): boolean {
    if (container.stopCause || app.record.outcome) return false;
    if (node.record.mode === "draining") this.#services.get(app)?.moveAway(container);
    else this.#services.get(app)?.keep(container);
    return true;
  }

  describe(app: App, _waiting: number, explanation: Explanation | undefined): string | undefined {
    return describeRollout(app, explanation);
  }

  #change(id: string, change: (service: Service, app: App) => void): void {
    const app = present(this.#context.ledger.apps.get(id), `application ${id}`);
    const service = this.#services.get(app);
    if (!service) throw new Rejection("invalid", "only a service can be restarted; use creel rerun for a batch job");
    app.requireChangeable();
    change(service, app);
    this.#applications.changed(app);
  }
}
