import { z } from "zod";
import type { Api } from "./api.ts";
import { flagParameter } from "./parameters.ts";
import * as schemas from "./schemas.ts";
import type { Services } from "./services.ts";
import { showLimit, showNode, showQueuesBelow } from "./views.ts";

const nodeActions = [
  ["drain", "draining", "Move a node's services elsewhere, let its batch work finish, and give it no more."],
  ["freeze", "frozen", "Give a node no new work, and leave what it has."],
  ["activate", "active", "Let a drained or frozen node take work again."],
] as const;

export function addClusterRoutes(api: Api, { cluster }: Services): void {
  api.get(
    "/nodes",
    {
      schema: {
        operationId: "listNodes",
        summary: "List the nodes, with what each has on offer.",
        response: { 200: z.object({ nodes: z.array(schemas.node) }) },
      },
    },
    async () => ({ nodes: (await cluster.nodes()).map(showNode) }),
  );

  for (const [action, mode, summary] of nodeActions) {
    api.post(
      `/nodes/:name/${action}`,
      {
        config: { requiredRole: "admin" },
        schema: {
          operationId: `${action}Node`,
          summary,
          params: z.object({ name: z.string() }),
          response: { 200: schemas.node },
        },
      },
      async ({ caller, params }) => showNode(await cluster.setNodeMode(caller, params.name, mode)),
    );
  }

  api.delete(
    "/nodes/:name",
    {
      config: { requiredRole: "admin" },
      schema: {
        operationId: "removeNode",
        summary:
          "Forget a node whose machine is gone for good, and answer with it as it was. A connected one is refused.",
        params: z.object({ name: z.string() }),
        querystring: z.strictObject({
          force: flagParameter().describe("Give up the containers that it still has, as if it were lost."),
        }),
        response: { 200: schemas.node },
      },
    },
    async ({ caller, params, query }) =>
      showNode(await cluster.removeNode(caller, params.name, query.force === "true")),
  );

  const queues = schemas.queueList;
  const listQueues = async () => {
    const root = await cluster.queues();
    return { queues: showQueuesBelow(root), capacity: showLimit(root.max) };
  };
  api.get(
    "/queues",
    { schema: { operationId: "listQueues", summary: "List the queues.", response: { 200: queues } } },
    listQueues,
  );
  api.post(
    "/config/reload",
    {
      config: { requiredRole: "admin" },
      schema: {
        operationId: "reloadConfig",
        summary: "Read the server's --config file again.",
        response: { 200: queues },
      },
    },
    ({ caller }) => cluster.reload(caller).then(listQueues),
  );
}
