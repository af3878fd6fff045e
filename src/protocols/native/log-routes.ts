import { Readable } from "node:stream";
import { z } from "zod";
import type { LogFile } from "../../link/agent-messages.ts";
import { logMissingHeader, logOffsetHeader } from "../../link/log-gaps.ts";
import { untilClosed } from "../../server/http-toolkit/bodies.ts";
import { firstBytes } from "../../util/streams.ts";
import type { Api } from "./api.ts";
import { searchLog } from "./log-search.ts";
import { logMatches } from "./overview-schemas.ts";
import { containerIdIn, flagParameter, idInPath, numberParameter, searchParameter } from "./parameters.ts";
import * as schemas from "./schemas.ts";
import type { Services } from "./services.ts";

const fileInPath = idInPath.extend({ file: z.string() });

export function addLogRoutes(api: Api, { logs }: Services): void {
  api.get(
    "/containers/:id/logs",
    {
      schema: {
        operationId: "listLogs",
        summary: "List a container's log files.",
        params: idInPath,
        response: { 200: z.object({ files: z.array(schemas.logFile) }) },
      },
    },
    async ({ caller, params }) => ({
      files: (await logs.list(caller, containerIdIn(params.id))).map((file) => ({ ...file, ...gapsOf(file) })),
    }),
  );

  api.get(
    "/containers/:id/logs/:file",
    {
      schema: {
        operationId: "readLog",
        summary: `Read one log file, such as stdout, during or after the run. The headers ${logOffsetHeader} and ${logMissingHeader} tell of gaps.`,
        params: fileInPath,
        querystring: z.strictObject({
          offset: numberParameter(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER).describe(
            "In bytes. A negative one counts from the end.",
          ),
          length: numberParameter(0, Number.MAX_SAFE_INTEGER).describe("Stop after so many bytes."),
          follow: flagParameter().describe("Keep sending until the container has ended."),
        }),
      },
    },
    async ({ caller, params, query }, reply) => {
      const read = { offset: query.offset ?? 0, follow: query.follow === "true", signal: untilClosed(reply) };
      if (read.follow) reply.server.drain.doNotWaitFor(reply);
      const { bytes, offset, missing } = await logs.open(caller, containerIdIn(params.id), params.file, read);
      reply.type("text/plain; charset=utf-8").header(logOffsetHeader, offset);
      if (missing) reply.header(logMissingHeader, encodeURIComponent(missing));
      return Readable.from(
        afterHeaders(firstBytes(bytes, query.length ?? Number.POSITIVE_INFINITY), () => reply.raw.flushHeaders()),
        { objectMode: false },
      );
    },
  );

  api.get(
    "/containers/:id/logs/:file/matches",
    {
      schema: {
        operationId: "searchLog",
        summary: "Find the lines that hold a text, in the next 32 MiB of a log file.",
        params: fileInPath,
        querystring: z.strictObject({
          search: searchParameter().describe("Plain text. Case does not count, nor do colour codes in the log."),
          offset: numberParameter(0, Number.MAX_SAFE_INTEGER).describe("The byte to start at."),
          limit: numberParameter(1, 1000).describe("Default: 100."),
        }),
        response: { 200: logMatches },
      },
    },
    async ({ caller, params, query: { search, offset = 0, limit = 100 } }, reply) => {
      const read = { offset, follow: false, signal: untilClosed(reply) };
      const log = await logs.open(caller, containerIdIn(params.id), params.file, read);
      const found = await searchLog(log.bytes, { text: search, offset: log.offset, limit, mostBytes: 32 * 1024 ** 2 });
      return { ...found, ...gapsOf(log) };
    },
  );
}

function gapsOf({ start = 0, missing }: Pick<LogFile, "start" | "missing">) {
  return { start, missing: missing ?? null };
}

/** A followed log may stay empty for hours, and the client should hear at once that its request was good. */
async function* afterHeaders(bytes: AsyncIterable<Buffer>, flush: () => void): AsyncIterable<Buffer> {
  flush();
  yield* bytes;
}
