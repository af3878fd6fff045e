import type { ContainerRecord } from "../../../model/container.ts";
import type { App } from "../../apps/app.ts";
import type { Timer } from "../../timers.ts";
import type { Appetite } from "./appetite.ts";
import type { FrameworkSession } from "./session.ts";
import type { TaskUpdates } from "./task-updates.ts";

/** What the controller knows of one live framework. */
export interface Framework {
  readonly app: App;
  /** The live ones, by the framework's own ids. */
  readonly tasks: Map<string, ContainerRecord>;
  readonly updates: TaskUpdates;
  readonly appetite: Appetite;
  /** It has one or the other. */
  session?: FrameworkSession;
  failover?: Timer;
}
