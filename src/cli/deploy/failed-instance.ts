import { text } from "node:stream/consumers";
import type { CreelClient } from "../../client/creel-client.ts";
import type { App } from "../../client/creel-types.ts";
import { messageOf } from "../../util/errors.ts";
import { printable } from "../../util/wording.ts";
import { TerminalFilter } from "../logs/terminal-filter.ts";
import { note, stderr } from "../output/streams.ts";

const tail = { lines: 20, bytes: 16 * 1024 };
/** Its node may be the very thing that has failed. */
const patienceMs = 10_000;

/** Prints the check that an instance has failed, unless the rollout's message has it, and the end of its logs. */
export async function showFailedInstance(client: CreelClient, app: App, containerId: string): Promise<void> {
  const signal = AbortSignal.timeout(patienceMs);
  try {
    const recent = await client.containers(app.id, { after: Math.max(0, app.containers - 10_000) }, { signal });
    const failed = recent.find(({ id }) => id === containerId);
    const problem = failed?.healthProblem;
    if (problem && !app.rollout?.message.includes(problem)) note(printable(`its last check: ${problem}`));
    if (failed?.startedAt === null) return;
    for (const file of ["stdout", "stderr"]) {
      const log = await text(
        client.logs(containerId, { file, offset: -tail.bytes, signal, maxOutageMs: 0, onGap() {} }),
      );
      if (log.trim() === "") continue;
      const filter = new TerminalFilter(false);
      const lines = log.trimEnd().split("\n").slice(-tail.lines);
      note(`the end of its ${file}:`);
      await stderr.write(filter.pass(Buffer.from(lines.map((line) => `  ${line}\n`).join(""))));
    }
    if (failed) note(`\`creel logs ${app.id} -i ${failed.index} --attempt ${failed.attempt}\` shows all that it wrote`);
  } catch (error) {
    note(printable(`its log cannot be read now: ${messageOf(error)}`));
  }
}
