import type { CreelClient } from "../../client/creel-client.ts";
import type { App } from "../../client/creel-types.ts";
import { forEachConcurrently } from "../../util/concurrency.ts";
import { codeOf } from "../../util/errors.ts";
import { printable } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { Reconnector } from "../logs/reconnector.ts";
import { describeState } from "../output/figures.ts";
import { note, print, toJson } from "../output/streams.ts";
import { describeOutcome, exitCodeOf } from "../run/outcome.ts";

/** Each holds a connection. The rest are looked at as these end, which does not delay the end of the last. */
const watchedAtOnce = 32;

export async function wait(names: string[], flags: ReadFlags & { quiet?: boolean }): Promise<void> {
  const client = connect(flags);
  const reconnector = new Reconnector();
  const apps = await findAll(client, reconnector, names);
  // `forEachConcurrently` would keep a failure to itself until all the other applications had ended.
  const failure = new AbortController();
  const { signal } = failure;

  async function watch(id: string): Promise<void> {
    let reason: App["reason"] = null;
    for await (const app of client.watch(id, { maxOutageMs: 0, signal })) {
      reconnector.answered();
      apps.set(id, app);
      if (app.state !== "waiting" || app.reason === reason) continue;
      reason = app.reason;
      if (!flags.quiet) note(printable(`${id} is ${describeState(app)}`));
    }
  }

  await forEachConcurrently([...apps.values()], watchedAtOnce, async ({ id, finishedAt }) => {
    if (finishedAt === null) await reconnector.retry(() => watch(id)).catch((error) => failure.abort(error));
    signal.throwIfAborted();
    const app = apps.get(id) as App;
    if (!flags.json && !(flags.quiet && app.state === "succeeded")) await print(describeOutcome(app));
  });
  if (flags.json) await print(toJson([...apps.values()], 2));
  process.exitCode = [...apps.values()].map(exitCodeOf).find((code) => code !== 0) ?? 0;
}

/** By id, in the order given. All are found first, so that a wrong one is refused before any wait. */
async function findAll(client: CreelClient, reconnector: Reconnector, names: string[]): Promise<Map<string, App>> {
  const found: App[] = [];
  await forEachConcurrently(names.entries(), watchedAtOnce, async ([position, name]) => {
    const find = () => client.get(name);
    found[position] = await find().catch((error) => {
      // Until some server has answered, the address may be wrong.
      if (found.length === 0 && codeOf(error) !== "unavailable") throw error;
      return reconnector.retry(find);
    });
  });
  return new Map(found.map((app) => [app.id, app]));
}
