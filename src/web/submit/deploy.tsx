import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { go, links, parameter } from "../address.ts";
import { call, newAppId, newRequestId, path } from "../api.ts";
import { counted } from "../format.ts";
import { Changes } from "../jobs/changes.tsx";
import { NextTimes } from "../jobs/runs.tsx";
import { useAction, useLive } from "../live.ts";
import { Pending, Problem } from "../parts/notices.tsx";
import type { DeployPlan, Job } from "../types.ts";
import { FilePickers } from "./file-pickers.tsx";
import { checkPickedFiles, localSources, picksIn, type Upload, uploadAll, withChecksums } from "./files.ts";
import { draft, savedYaml } from "./job.ts";
import { Placements, placedIn } from "./plan.tsx";

type Uploads = ReadonlyMap<string, Upload>;

/** What a deploy changes depends on the contents of its files, so those are picked first. */
export function DeployPanel({ name, job }: { name: string; job: Job }) {
  const [uploads, setUploads] = useState<Uploads | undefined>(localSources(job).length === 0 ? new Map() : undefined);
  const hashing = useAction();
  if (uploads) return <Planned name={name} job={withChecksums(job, uploads)} uploads={uploads} />;
  return (
    <form
      class="panel job"
      aria-label="Plan"
      onSubmit={(event) => {
        event.preventDefault();
        const picked = picksIn(event.currentTarget);
        void hashing.run(async () => setUploads(await checkPickedFiles(job, picked)));
      }}
    >
      <FilePickers job={job} />
      <Problem text={hashing.problem} />
      <div class="buttons">
        <button type="submit" class="primary" aria-disabled={hashing.busy}>
          Show what would change
        </button>
      </div>
    </form>
  );
}

function headingOf(name: string, { version, changed, placement }: DeployPlan, job: Job): string {
  if (version === null) return `This would create the ${job.schedule ? "scheduled job" : "service"} ${name}`;
  if (!changed) return `Nothing would change: this is version ${version} of ${name}`;
  return placement && !job.schedule
    ? `This would start ${name} again, after version ${version}`
    : `This would replace version ${version} of ${name}`;
}

/** Uploads the files. A spare id keeps them from the cache's cleaner until the version holds them. */
async function whileHeld(uploads: Uploads, deploy: () => Promise<unknown>): Promise<unknown> {
  if (uploads.size === 0) return deploy();
  const app = await newAppId();
  try {
    await uploadAll(uploads, app);
    return await deploy();
  } finally {
    const release = ({ key }: Upload) => call(path`cache/${key}/release`, { method: "POST", body: { app } });
    await Promise.allSettled([...uploads.values()].map(release));
  }
}

function Planned({ name, job, uploads }: { name: string; job: Job; uploads: Uploads }) {
  // It is kept up to date, since somebody else may deploy while this is being read.
  const planned = useLive(
    name,
    (signal) => call<DeployPlan>(path`jobs/${name}/plan`, { method: "POST", body: job, signal, changesNothing: true }),
    {
      everyMs: 5000,
    },
  );
  const [action, [requestId], heading] = [
    useAction({ keepsDoubt: true }),
    useState(newRequestId),
    useRef<HTMLHeadingElement>(null),
  ];
  const plan = planned.data;
  useLayoutEffect(() => heading.current?.focus(), [plan === undefined]);
  if (!plan) return <Pending of={planned} />;

  const deploy = async (): Promise<void> => {
    const { yaml } = draft.value;
    await whileHeld(uploads, () => call(path`jobs/${name}`, { method: "PUT", query: { requestId }, body: job }));
    if (parameter("as") === "yaml") savedYaml.set(yaml);
    go(links.job(name));
  };
  const { version, changed, changes, replaces, placement, nextTimes } = plan;
  return (
    <form
      class="panel job"
      aria-label="Plan"
      onSubmit={(event) => {
        event.preventDefault();
        void action.run(deploy);
      }}
    >
      <h2 ref={heading} tabIndex={-1}>
        {headingOf(name, plan, job)}
      </h2>
      {changed && version !== null && <Changes changes={changes} />}
      {changed && !placement && (
        <p>{replaces === 0 ? "No running instance" : counted(replaces, "running instance")} would be replaced.</p>
      )}
      {changed && nextTimes.length > 0 && <NextTimes times={nextTimes} />}
      {changed && placement && (
        <>
          <p>{job.schedule ? `Of one run, ${placedIn(placement)}` : placedIn(placement)}.</p>
          <Placements plan={placement} />
        </>
      )}
      <Problem text={action.problem ?? planned.problem} />
      <div class="buttons">
        {version !== null && (
          <a class="button" href={links.job(name)}>
            Show the job
          </a>
        )}
        {changed && (
          <button type="submit" class="primary" aria-disabled={action.busy}>
            {action.busy ? "Deploying…" : "Deploy"}
          </button>
        )}
      </div>
    </form>
  );
}
