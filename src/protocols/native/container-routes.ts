import { z } from "zod";
import { section, wholeNumber } from "../../config/reader/fields.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import { largestTerminalSide } from "../../model/exec.ts";
import { limits } from "../../model/limits.ts";
import type { Api } from "./api.ts";
import { appIdIn } from "./app-ids.ts";
import { containerStats, newExec, statsHistory } from "./container-schemas.ts";
import { appInPath, containerIdIn, idInPath, numberParameter } from "./parameters.ts";
import type { Services } from "./services.ts";

const wordError = `must be text of at most ${limits.wordBytes / 1024} KiB, with no NUL`;
const word = z
  .string({ error: wordError })
  .refine((text) => !text.includes("\0") && Buffer.byteLength(text) <= limits.wordBytes, wordError);
const typeError = "must be a terminal's name, such as xterm-256color";
const side = wholeNumber(1, largestTerminalSide);

const execRequest = section(
  {
    command: z
      .array(word, { error: 'must be a list of words, such as ["ls", "-l"]' })
      .refine(
        (words) => words.reduce((sum, each) => sum + Buffer.byteLength(each) + 9, 0) <= limits.execBytes,
        `is above the limit of ${limits.execBytes / 1024} KiB`,
      )
      .default([])
      .describe("The program and its arguments. Default: a shell."),
    terminal: section(
      {
        columns: side,
        rows: side,
        type: z
          .string({ error: typeError })
          .regex(/^[\w.+-]{1,64}$/, typeError)
          .default("xterm-256color"),
      },
      '{ "columns": 80, "rows": 24 }',
    )
      .optional()
      .describe("Without it, the command gets pipes."),
  },
  '{ "command": ["ls", "-l"] }',
);

const limitsOf = ({ resources }: ContainerRecord) => ({ cpus: resources.milliCpu / 1000, mem: resources.memoryMiB });

/** For looking inside containers that run. */
export function addContainerRoutes(api: Api, services: Services): void {
  const { apps, execs, stats } = services;
  api.get(
    "/apps/:id/stats",
    {
      schema: {
        operationId: "listStats",
        summary: "Read the CPU and memory that an application's live containers use now.",
        params: appInPath,
        querystring: z.strictObject({
          after: numberParameter(0, Number.MAX_SAFE_INTEGER).describe("Only those with a higher `number`."),
          limit: numberParameter(1, 10_000).describe("Default: 1000."),
        }),
        response: { 200: z.object({ containers: z.array(containerStats) }) },
      },
    },
    async ({ caller, params, query: { after, limit = 1000 } }) => {
      const appId = await appIdIn(params.id, caller, services);
      const containers = await apps.containers(appId, { after, live: true, limit });
      const samples = await stats.read(containers, false);
      return {
        containers: containers.map((container) => {
          const { id, number, index } = container;
          const now = samples.get(id)?.at(-1);
          const use = { cpus: now ? now.milliCpu / 1000 : null, mem: now?.memoryMiB ?? null };
          return { id, number, index, ...use, limits: limitsOf(container) };
        }),
      };
    },
  );

  api.get(
    "/containers/:id/stats",
    {
      schema: {
        operationId: "getStatsHistory",
        summary: "Read a running container's use of CPU and memory over the last 10 minutes.",
        params: idInPath,
        response: { 200: statsHistory },
      },
    },
    async ({ params }) => {
      const id = containerIdIn(params.id);
      const container = await apps.container(id);
      if (!container) throw new Rejection("notFound", `there is no container ${id}`);
      const samples = ((await stats.read([container], true)).get(id) ?? []).map(({ at, milliCpu, memoryMiB }) => ({
        at: new Date(at).toISOString(),
        cpus: milliCpu / 1000,
        mem: memoryMiB,
      }));
      return { limits: limitsOf(container), samples };
    },
  );

  api.post(
    "/containers/:id/execs",
    {
      schema: {
        operationId: "createExec",
        summary: "Ask to run a command inside a running container. It starts when the ticket is used.",
        params: idInPath,
        body: execRequest,
        response: { 200: newExec },
      },
    },
    async ({ caller, params, body }) => ({ ticket: await execs.create(caller, containerIdIn(params.id), body) }),
  );

  // An upgrade with a good ticket is taken before it gets here.
  api.get(
    "/execs/:ticket",
    {
      schema: {
        operationId: "openExec",
        summary: "Upgrade to a WebSocket, and start the ticket's command.",
        params: z.object({ ticket: z.string() }),
      },
    },
    async () => {
      throw new Rejection("notFound", "this takes only a WebSocket, with a ticket that is new and has not been used");
    },
  );
}
