import { go, links } from "../address.ts";
import { call, path } from "../api.ts";
import { counted, printable } from "../format.ts";
import { useAction } from "../live.ts";
import { ConfirmButton } from "../parts/dialogs.tsx";
import { Problem } from "../parts/notices.tsx";
import { useMayManage } from "../session.ts";
import type { App, NamedJob } from "../types.ts";
import { ChangesBetween } from "./changes.tsx";
import { Edit } from "./edit.tsx";
import { isLive, isRolling } from "./state.tsx";

const post = (job: NamedJob, action: string, requestId?: string, body?: object) =>
  call(path`jobs/${job.name}/${action}`, { method: "POST", query: { requestId }, body });

export function JobActions({ job }: { job: NamedJob }) {
  const pausing = useAction({ about: String(job.paused) });
  if (!useMayManage(job.user)) return null;
  const { name, type, app, paused } = job;
  const earlier = earlierVersion(job);
  const remove = async (): Promise<void> => {
    await call(path`jobs/${name}`, { method: "DELETE" });
    go(links.jobs());
  };
  return (
    <>
      <div class="actions">
        {app?.rollout?.state === "awaitingPromotion" && (
          <ConfirmButton
            key={app.rollout.number}
            primary
            verb="Promote"
            question={`Promote version ${app.rollout.version} of ${name}?`}
            act={(_, requestId) => post(job, "promote", requestId)}
          >
            <p>The deploy goes on to the other {counted(app.rollout.toReplace - app.rollout.replaced, "instance")}.</p>
          </ConfirmButton>
        )}
        {type === "scheduled" && (
          <ConfirmButton verb="Run now" question={`Run ${name} now?`} act={(_, id) => post(job, "run", id)}>
            <p>This is one more run of version {job.version}, which can start only if the last run has ended.</p>
          </ConfirmButton>
        )}
        {type === "scheduled" && (
          <button
            type="button"
            aria-disabled={pausing.busy}
            onClick={() => pausing.run(() => post(job, paused ? "resume" : "pause"))}
          >
            {paused ? "Resume" : "Pause"}
          </button>
        )}
        <Edit job={job} version={job.version} />
        {/* The key closes a dialog whose version is no longer the one to go back to. */}
        {earlier !== undefined && <RollBack key={`to ${earlier}`} job={job} version={earlier} />}
        {app && <Restart app={app} />}
        <ConfirmButton harms verb="Remove" question={`Remove ${name}?`} act={remove}>
          <p>
            {type === "scheduled" && `Its schedule ends${app ? ", and the present run is left to finish" : ""}. `}
            {type === "service" && app && `This kills its ${counted(app.instances.running, "running instance")}. `}
            Its versions are deleted, and anybody may then take the name. The logs are kept.
          </p>
        </ConfirmButton>
      </div>
      <Problem text={pausing.problem} />
    </>
  );
}

/** The one that `creel rollback` would choose. None is offered while a rollback is under way. */
function earlierVersion({ app, version, versions }: NamedJob): number | undefined {
  const rollout = app?.rollout;
  if (rollout?.state === "rollingBack") return undefined;
  if (isRolling(rollout) && rollout.kind === "deploy" && rollout.fallback !== null) return rollout.fallback;
  return versions.findLast(({ number, result }) => number < version && result === "deployed")?.number;
}

export function RollBack({ job, version, verb = "Roll back" }: { job: NamedJob; version: number; verb?: string }) {
  const act = async (_: FormData, requestId: string): Promise<void> => {
    await post(job, "rollback", requestId, { version });
    go(links.job(job.name));
  };
  return (
    <ConfirmButton verb={verb} question={`Take ${job.name} to version ${version}?`} act={act}>
      <ChangesBetween name={job.name} from={job.version} to={version} />
    </ConfirmButton>
  );
}

/** For any service, named or not. Without an `index`, the dialog asks for one. */
export function Restart({ app, index }: { app: App; index?: number }) {
  const mayManage = useMayManage(app.user);
  if (!mayManage || app.type !== "service" || !isLive(app) || isRolling(app.rollout)) return null;
  const act = (fields: FormData, requestId: string) => {
    const chosen = index ?? (fields.get("index") ? Number(fields.get("index")) : undefined);
    const query = { requestId: `${requestId}-${chosen ?? "all"}` };
    return call(path`apps/${app.id}/restart`, { method: "POST", query, body: { index: chosen } });
  };
  const what = `${index === undefined ? "" : `instance ${index} of `}“${printable(app.name.slice(0, 63) || app.id)}”`;
  return (
    <ConfirmButton verb="Restart" question={`Restart ${what}?`} act={act}>
      <p>Where there is room for both, a new instance is ready before the old one stops.</p>
      {index === undefined && (
        <label>
          Only this instance
          <input name="index" type="number" min="0" placeholder="all of them" />
        </label>
      )}
    </ConfirmButton>
  );
}
