import { changed, go, links, numberParameter } from "../address.ts";
import { saveFile } from "../download.ts";
import { printable, sentence } from "../format.ts";
import { Ago, State, Table } from "../parts/figures.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import { useMayManage } from "../session.ts";
import type { NamedJob } from "../types.ts";
import { RollBack } from "./actions.tsx";
import { Changes, useVersion } from "./changes.tsx";
import { Edit } from "./edit.tsx";

const columns = [["Version"], ["Result", "w-outcome"], ["Created", "w-figure end"]] as const;

const results: Record<NamedJob["versions"][number]["result"], [state: string, words: string]> = {
  deploying: ["running", "deploying"],
  deployed: ["succeeded", "deployed"],
  superseded: ["superseded", "superseded"],
  rolledBack: ["failed", "rolled back"],
  failed: ["failed", "failed"],
};

export function Versions({ job }: { job: NamedJob }) {
  const chosen = numberParameter("version") ?? job.version;
  const mayRead = useMayManage(job.user);
  return (
    <div class="pair versions">
      <Table label="Versions" columns={columns}>
        {job.versions.toReversed().map(({ number, result, message, createdAt }) => (
          <tr key={number} class={number === chosen && mayRead ? "target" : undefined}>
            <td>
              <a class="row" href={links.versions(job.name, { version: number })}>
                Version {number} {number === job.version && <span class="muted">current</span>}
              </a>
            </td>
            <td title={printable(message)}>
              <State state={results[result][0]}>{results[result][1]}</State>
            </td>
            <td class="end muted">
              <Ago at={createdAt} />
            </td>
          </tr>
        ))}
      </Table>
      {mayRead && <Version key={chosen} job={job} version={chosen} />}
      {mayRead === false && (
        <Empty title={`Only ${printable(job.user)} and admins can read its versions`}>
          A job's command and variables may hold passwords.
        </Empty>
      )}
    </div>
  );
}

function Version({ job, version }: { job: NamedJob; version: number }) {
  const others = job.versions.map(({ number }) => number).filter((number) => number !== version);
  const against = numberParameter("against") ?? others.findLast((number) => number < version);
  const { data, problem } = useVersion(job.name, version, against);
  const message = job.versions.find(({ number }) => number === version)?.message;
  return (
    <section class="panel job" aria-label={`Version ${version}`}>
      <div class="head">
        <div class="title">
          <h2>Version {version}</h2>
        </div>
        {data && (
          <div class="actions">
            <button type="button" onClick={() => saveFile("job.yaml", data.yaml)}>
              Download
            </button>
            <Edit job={job} version={version} verb="Edit this" />
            {version !== job.version && (
              <RollBack
                job={job}
                version={version}
                verb={version < job.version ? "Roll back to this" : "Deploy again"}
              />
            )}
          </div>
        )}
      </div>
      {message && <p class="notice diagnostics">{sentence(printable(message))}</p>}
      {others.length > 0 && (
        <label class="check">
          Changes from
          <select value={against ?? ""} onChange={(event) => go(changed({ against: event.currentTarget.value }))}>
            {others.every((number) => number > version) && <option value="">no other version</option>}
            {others.toReversed().map((number) => (
              <option key={number} value={number}>
                version {number}
              </option>
            ))}
          </select>
        </label>
      )}
      {!data && <Pending of={{ problem }} />}
      {data && data.against !== null && <Changes changes={data.changes} />}
      {data && <pre class="spec">{data.yaml}</pre>}
    </section>
  );
}
