import { createHmac, timingSafeEqual } from "node:crypto";
import { authorize } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import type { FrameworkTasks } from "../../model/mesos.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { AppQueryService, SandboxService } from "../services.ts";

/** Says who may look into a Mesos task's sandbox. A key is a signature of the container's id, so none is stored. */
export class TaskSandboxes implements SandboxService {
  readonly #commitLoop: CommitLoop;
  readonly #apps: AppQueryService;
  readonly #secret: string;

  constructor(commitLoop: CommitLoop, apps: AppQueryService, secret: string) {
    this.#commitLoop = commitLoop;
    this.#apps = apps;
    this.#secret = secret;
  }

  node(caller: Caller, nodeId: string): ReturnType<SandboxService["node"]> {
    return this.#commitLoop.run((cluster) => {
      const node = cluster.ledger.nodes.get(nodeId);
      if (!node?.record.mesosPort) throw new Rejection("notFound", "no node with that id has --mesos-port");
      const frameworks = new Map<string, FrameworkTasks>();
      let diskUsedMiB = 0;
      for (const container of cluster.mesos.tasksOn(node)) {
        const app = cluster.ledger.appOf(container).record;
        if (!container.exit) diskUsedMiB += container.task?.diskMiB ?? 0;
        // A sandbox shows as much as a shell in it does.
        if (authorize(caller, "app.exec", app))
          getOrAdd(frameworks, app.id, () => ({ app: { ...app }, containers: [] })).containers.push({ ...container });
      }
      return { node: cluster.inspect().node(node), diskUsedMiB, frameworks: [...frameworks.values()] };
    });
  }

  keyOf(containerId: string): string {
    return createHmac("sha256", this.#secret).update(`mesos sandbox\0${containerId}`).digest("hex").slice(0, 32);
  }

  async unlock(containerId: string, key: string): ReturnType<SandboxService["unlock"]> {
    const [given, expected] = [Buffer.from(key), Buffer.from(this.keyOf(containerId))];
    const isRight = given.length === expected.length && timingSafeEqual(given, expected);
    const container = isRight && (await this.#apps.container(containerId));
    if (!container) throw new Rejection("notFound", "there is no such sandbox; the agent's /state gives their paths");
    return { container, owner: { user: (await this.#apps.get(container.appId)).user, role: "user" } };
  }
}
