import { Readable } from "node:stream";
import {
  type AgentState,
  agentsPath,
  type SandboxView,
  sandboxDirectory,
  sandboxesPath,
} from "../../link/mesos-agent.ts";
import type { AppRecord } from "../../model/application.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { untilClosed } from "../../server/http-toolkit/bodies.ts";
import type { AllServices, Protocol } from "../../server/services.ts";
import { showAgent, showFramework, showTask } from "./state.ts";

type Services = Pick<AllServices, "cluster" | "logs" | "sandboxes">;
type SandboxRoute = { Params: { container: string; file: string }; Querystring: Record<string, unknown> };

/** The server's part in the nodes' Mesos agent API: it alone knows who may see what, and has the logs of tasks that have ended. */
export const agentRoutes: Protocol<Services> = (http, { cluster, logs, sandboxes }) => {
  /** In Mesos each command task has an executor of its own, which has the task's id. */
  const showExecutor = (container: ContainerRecord, app: AppRecord) => {
    const task = showTask(container, app);
    return {
      id: task.id,
      name: task.name,
      source: task.id,
      container: container.id,
      directory: sandboxDirectory(container.id, sandboxes.keyOf(container.id)),
      resources: task.resources,
      tasks: container.exit ? [] : [task],
      queued_tasks: [],
      completed_tasks: container.exit ? [task] : [],
    };
  };

  http.get<{ Params: { id: string } }>(`${agentsPath}/:id/state`, async ({ caller, params }): Promise<AgentState> => {
    const { node, diskUsedMiB, frameworks } = await sandboxes.node(caller, params.id);
    return {
      ...showAgent(node, cluster.settings.rackAttribute, diskUsedMiB),
      frameworks: frameworks.map(({ app, containers }) => ({
        ...showFramework(app),
        executors: containers.filter(({ exit }) => !exit).map((each) => showExecutor(each, app)),
        completed_executors: containers.filter(({ exit }) => exit).map((each) => showExecutor(each, app)),
      })),
    };
  });

  const forAgents = { config: { requiredRole: "agent" } } as const;
  http.get<SandboxRoute>(`${sandboxesPath}/:container`, forAgents, async ({ params, query }): Promise<SandboxView> => {
    const { container, owner } = await sandboxes.unlock(params.container, String(query.key));
    // A task that has not started has none yet.
    const files = container.startedAt === null ? [] : await logs.list(owner, container.id);
    return { user: owner.user, modifiedAt: container.finishedAt ?? Date.now(), logs: files };
  });

  http.get<SandboxRoute>(`${sandboxesPath}/:container/:file`, forAgents, async ({ params, query }, reply) => {
    const { container, owner } = await sandboxes.unlock(params.container, String(query.key));
    const read = { offset: Math.max(0, Number(query.offset) || 0), follow: false, signal: untilClosed(reply) };
    const { bytes } = await logs.open(owner, container.id, params.file, read);
    reply.type("application/octet-stream");
    return Readable.from(bytes, { objectMode: false });
  });
};
