import type { AppDescription, Workload } from "../../model/application.ts";
import type { Applications } from "../apps/applications.ts";
import type { Context } from "../context.ts";
import { BatchController, batchTraits } from "./batch/controller.ts";
import type { WorkloadController } from "./controller.ts";
import { MesosController, mesosTraits } from "./mesos/controller.ts";
import { ServiceController, serviceTraits } from "./service/controller.ts";
import type { Traits } from "./traits.ts";
import { YarnController } from "./yarn/controller.ts";
import { yarnTraits } from "./yarn/traits.ts";

/** The one file in the core that names every kind of workload. */

export function traitsOf({ workload, applicationType }: AppDescription): Traits {
  switch (workload.kind) {
    case "batch":
      return batchTraits(workload);
    case "service":
      return serviceTraits;
    case "yarn":
      return yarnTraits(workload, applicationType);
    case "mesos":
      return mesosTraits;
  }
}

export type Controllers = ReturnType<typeof createControllers>;

export function createControllers(context: Context, applications: Applications) {
  const controllers = {
    batch: new BatchController(context, applications),
    service: new ServiceController(context, applications),
    yarn: new YarnController(context, applications),
    mesos: new MesosController(context, applications),
  } satisfies Record<Workload["kind"], WorkloadController>;
  for (const [kind, controller] of Object.entries(controllers))
    context.controllers.set(kind as Workload["kind"], controller);
  return controllers;
}
