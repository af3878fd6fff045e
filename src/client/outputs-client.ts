import type { CallOptions } from "./connection.ts";
import { appPath, type CreelApi, segment } from "./creel-api.ts";
import type { Downloaded, DownloadOptions, OutputListing, OutputSummary, WaitOptions } from "./creel-types.ts";
import { CreelError, refuseUnknownKeys } from "./errors.ts";
import { RetryPolicy } from "./retry-policy.ts";

const instancesPerPage = 10_000;

const outputsPath = (id: string): string => `${appPath(id)}/outputs`;
const instancePath = (id: string, index: number): string => `${outputsPath(id)}/${segment("an index", String(index))}`;

/** What batch jobs have made. */
export class OutputsClient {
  readonly #api: CreelApi;

  constructor(api: CreelApi) {
    this.#api = api;
  }

  /** The totals, and the instances that have outputs. The default `limit` is all. */
  async list(
    id: string,
    { limit = Number.POSITIVE_INFINITY, signal }: CallOptions & { limit?: number } = {},
  ): Promise<OutputSummary> {
    const instances: OutputSummary["instances"] = [];
    for (;;) {
      const query = {
        from: (instances.at(-1)?.index ?? -1) + 1,
        limit: Math.min(limit - instances.length, instancesPerPage),
      };
      const page = await this.#api.json<OutputSummary>(
        { method: "GET", path: outputsPath(id), query, signal },
        "totals",
      );
      instances.push(...page.instances);
      if (page.instances.length < query.limit || instances.length >= limit) return { totals: page.totals, instances };
    }
  }

  async files(id: string, index: number, { signal }: CallOptions = {}): Promise<OutputListing> {
    return this.#api.json<OutputListing>({ method: "GET", path: instancePath(id, index), signal }, "entries");
  }

  /** The bytes of one file. After a lost connection it resumes. */
  async *read(id: string, index: number, path: string, options: WaitOptions = {}): AsyncIterable<Uint8Array> {
    refuseUnknownKeys("the options", options, ["signal", "maxOutageMs"]);
    const retryPolicy = new RetryPolicy(options);
    const call = { method: "GET", path: `${instancePath(id, index)}/content`, signal: options.signal } as const;
    for (let offset = 0; ; ) {
      const response = await retryPolicy.call(() => this.#api.stream({ ...call, query: { path, offset } }));
      try {
        for await (const chunk of response as AsyncIterable<Buffer>) {
          offset += chunk.length;
          retryPolicy.succeeded();
          yield chunk;
        }
        return;
      } catch (cause) {
        await retryPolicy.waitToRetry(new CreelError("unreachable", `${JSON.stringify(path)} broke off`, { cause }));
      }
    }
  }

  /** For an application that has ended. Gives what has been removed, which is nothing the second time. */
  async remove(id: string, { signal }: CallOptions = {}): Promise<OutputSummary["totals"]> {
    return this.#api.json<OutputSummary["totals"]>({ method: "DELETE", path: outputsPath(id), signal }, "bytes");
  }

  /** Copies outputs into `folder/INDEX/…`, or into `folder` itself for one instance. */
  async download(id: string, folder: string, options: DownloadOptions = {}): Promise<Downloaded> {
    refuseUnknownKeys("download's options", options, ["index", "overwrite", "signal", "maxOutageMs"]);
    const call = { method: "GET", path: appPath(id), signal: options.signal } as const;
    const app = await this.#api.json<{ id: string; instances: { total: number } }>(call, "instances");
    const { download } = await import("./download.ts");
    return download(this, app.id, folder, {
      ...options,
      index: options.index ?? (app.instances.total === 1 ? 0 : undefined),
    });
  }
}
