import { z } from "zod";
import { jobSchema } from "../../config/job/job.ts";
import { parseDocument } from "../../config/reader/document.ts";
import { section } from "../../config/reader/fields.ts";
import { invalid } from "../../model/errors.ts";
import { historySeconds, type UtilizationSample } from "../../model/overview.ts";
import { quote } from "../../util/wording.ts";
import type { Api } from "./api.ts";
import * as overview from "./overview-schemas.ts";
import { numberParameter, textParameter } from "./parameters.ts";
import * as schemas from "./schemas.ts";
import type { Services } from "./services.ts";
import { showNode, showQuota } from "./views.ts";

/** YAML is slow to read, and the server does nothing else meanwhile. */
const longestJobText = 65_536;

export function addOverviewRoutes(api: Api, { cluster, utilization, map }: Services): void {
  api.get(
    "/caller",
    { schema: { operationId: "getCaller", summary: "Say who you are.", response: { 200: overview.caller } } },
    async ({ caller: { user, role, groups = [], adminOf = [], realUser = null } }) => ({
      user,
      role: role === "admin" || role === "anyone" ? role : ("user" as const),
      groups: [...groups],
      adminOf: [...adminOf],
      realUser,
    }),
  );

  api.get(
    "/caller/queues",
    {
      schema: {
        operationId: "listCallerQueues",
        summary: "Say which queues take your work.",
        response: { 200: overview.callerQueues },
      },
    },
    ({ caller }) => cluster.queuesOpenTo(caller.user),
  );

  api.get(
    "/usage",
    {
      schema: {
        operationId: "getUsage",
        summary: "Give the cluster's use and waiting work, now and over time.",
        querystring: z.strictObject({
          seconds: numberParameter(0, historySeconds).describe("How far back. Default: 3600."),
        }),
        response: { 200: overview.usage },
      },
    },
    async ({ query: { seconds = 3600 } }) => {
      const { now, stepSeconds, steps } = await utilization.read(seconds);
      return { now: showSample(now), stepSeconds, steps: steps.map(showSample) };
    },
  );

  api.get(
    "/map",
    {
      schema: {
        operationId: "getMap",
        summary: "Sum up each rack's use by queue, and list one page of nodes with what runs on them.",
        querystring: z.strictObject({
          attribute: z
            .union([z.string(), z.array(z.string()).max(50, "must be given at most 50 times")])
            .optional()
            .describe("`name:value`, matched as in a job's `require`. Repeat it for several."),
          state: z
            .enum(schemas.node.shape.state.options, { error: "must be the state of a node, such as active" })
            .optional(),
          search: textParameter().describe("A part of the node's name."),
          offset: numberParameter(0, Number.MAX_SAFE_INTEGER).describe("How many nodes to skip."),
          limit: numberParameter(0, 500).describe("Default: 50."),
        }),
        response: { 200: overview.map },
      },
    },
    async ({ query: { attribute = [], offset = 0, limit = 50, ...filter } }) => {
      const found = await map.read({ ...filter, attributes: [attribute].flat().map(splitAttribute), offset, limit });
      return {
        ...found,
        racks: found.racks.map((rack) => ({
          ...rack,
          capacity: showQuota(rack.capacity),
          queues: rack.queues.map(showAllocation),
        })),
        nodes: found.nodes.map(({ node, apps }) => ({ ...showNode(node), apps: apps.map(showAllocation) })),
      };
    },
  );

  api.post(
    "/jobs/parse",
    {
      schema: {
        operationId: "parseJob",
        summary: "Check the text of a job.yaml, and give it as the JSON that a plan or a submission takes.",
        body: section(
          {
            text: z
              .string({ error: "must be the text of a job.yaml" })
              .max(longestJobText, `is above the limit of ${longestJobText} characters; submit it with creel run`),
          },
          '{ "text": "command: echo hello" }',
        ),
        response: { 200: jobSchema },
      },
    },
    async ({ body }) => parseDocument("job.yaml", body.text.replace(/\r\n?/g, "\n"), jobSchema).value,
  );
}

function splitAttribute(text: string): [name: string, value: string] {
  const colon = text.indexOf(":");
  if (colon < 1) throw invalid(`attribute: ${quote(text)} is not a name and a value; write one such as disk:ssd`);
  return [text.slice(0, colon), text.slice(colon + 1)];
}

function showAllocation<Allocation extends { milliCpu: number; memoryMiB: number }>({
  milliCpu,
  memoryMiB,
  ...rest
}: Allocation) {
  return { ...rest, ...showQuota({ milliCpu, memoryMiB }) };
}

function showSample({
  at,
  cpus,
  mem,
  usedCpus,
  usedMem,
  ...counts
}: UtilizationSample): z.infer<typeof overview.usage>["now"] {
  return { at: new Date(at).toISOString(), capacity: { cpus, mem }, used: { cpus: usedCpus, mem: usedMem }, ...counts };
}
