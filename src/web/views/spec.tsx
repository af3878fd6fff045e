import { call, path } from "../api.ts";
import { saveFile } from "../download.ts";
import { printable, sentence } from "../format.ts";
import { useLive } from "../live.ts";
import { Facts } from "../parts/figures.tsx";
import { Empty, Pending, printableLines } from "../parts/notices.tsx";
import { useMayManage } from "../session.ts";
import type { App, Job } from "../types.ts";

async function readSpec(id: string, signal: AbortSignal): Promise<string> {
  const [job, { toJobYaml }] = await Promise.all([
    call<Job>(path`apps/${id}/spec`, { signal }),
    import("../../config/job/job-yaml.ts"),
  ]);
  return toJobYaml(job);
}

const longestCommand = 2000;

/** A word of a list is quoted where a shell would need that, so that the bounds of the words show. */
const quoted = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;

/** Only for its owner and admins, since a command may hold a password. */
export function Command({ app }: { app: App }) {
  const mayRead = useMayManage(app.user);
  const read = async (signal: AbortSignal) =>
    mayRead ? (await call<Job>(path`apps/${app.id}/spec`, { signal })).command : undefined;
  const command = useLive(`${app.id} ${app.version} ${mayRead}`, read, { everyMs: 600_000 }).data;
  if (command === undefined) return null;
  const text = typeof command === "string" ? command.trimEnd() : command.map((word) => quoted(String(word))).join(" ");
  const lines = text.slice(0, longestCommand).split("\n", 3).join("\n");
  return (
    <Facts facts={{ Command: <code class="command">{printableLines(lines) + (lines === text ? "" : " …")}</code> }} />
  );
}

/** The application's job.yaml. */
export function SpecTab({ app }: { app: App }) {
  // Few of its keys can change after submission, and it may be large.
  const key = [app.id, app.version, app.queue, app.priority, app.instances.total].join();
  const spec = useLive(key, (signal) => readSpec(app.id, signal), { everyMs: 60_000, keep: true });
  const { data: text, problem } = spec;
  if (text === undefined)
    return problem === undefined ? <Pending of={spec} /> : <Empty title={sentence(printable(problem))} />;
  return (
    <section class="panel document" aria-label="job.yaml">
      <div class="line">
        <h2>job.yaml</h2>
        <button type="button" class="plain" onClick={() => saveFile("job.yaml", text)}>
          Download
        </button>
      </div>
      <pre class="spec">{text}</pre>
    </section>
  );
}
