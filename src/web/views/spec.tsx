import { call, path } from "../api.ts";
import { saveFile } from "../download.ts";
import { printable, sentence } from "../format.ts";
import { useLive } from "../live.ts";
import { Empty, Pending } from "../parts/notices.tsx";
import type { App, Job } from "../types.ts";

async function readSpec(id: string, signal: AbortSignal): Promise<string> {
  const [job, { toJobYaml }] = await Promise.all([
    call<Job>(path`apps/${id}/spec`, { signal }),
    import("../../config/job/job-yaml.ts"),
  ]);
  return toJobYaml(job);
}

/** The application's job.yaml. */
export function SpecTab({ app }: { app: App }) {
  // Few of its keys can change after submission, and it may be large.
  const key = [app.id, app.queue, app.priority, app.instances.total].join();
  const spec = useLive(key, (signal) => readSpec(app.id, signal), { everyMs: 60_000, keep: true });
  const { data: text, problem } = spec;
  if (text === undefined)
    return problem === undefined ? <Pending of={spec} /> : <Empty title={sentence(printable(problem))} />;
  return (
    <>
      <div class="toolbar">
        <button type="button" onClick={() => saveFile("job.yaml", text)}>
          Download
        </button>
      </div>
      <pre class="spec">{text}</pre>
    </>
  );
}
