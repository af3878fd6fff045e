import { useRef } from "preact/hooks";
import { limits } from "../../model/limits.ts";
import { go, links } from "../address.ts";
import { call, newAppId, path } from "../api.ts";
import { counted, printable } from "../format.ts";
import { Restart } from "../jobs/actions.tsx";
import { isLive } from "../jobs/state.tsx";
import { ConfirmButton } from "../parts/dialogs.tsx";
import { caller, useMayManage } from "../session.ts";
import { useStore } from "../store.ts";
import type { App } from "../types.ts";

function Reruns({ app }: { app: App }) {
  // A second try in the same dialog has the same id, so the job runs once even if the first answer was lost.
  const ids = useRef(new Map<string, string>()).current;
  const rerun = (failed: boolean) => async (_: FormData, requestId: string) => {
    const id = ids.get(requestId) ?? (await newAppId());
    ids.set(requestId, id);
    await call(path`apps/${app.id}/reruns`, { method: "POST", body: { id, failed } });
    go(links.app(id));
  };
  return (
    <div class="actions">
      {app.state !== "succeeded" && app.instances.succeeded > 0 && (
        <ConfirmButton verb="Rerun failed" question="Run the instances that did not succeed?" act={rerun(true)}>
          <p>The others keep their outputs, in a new application.</p>
        </ConfirmButton>
      )}
      <ConfirmButton verb="Rerun" question="Run this job again?" act={rerun(false)}>
        <p>It becomes a new application.</p>
      </ConfirmButton>
    </div>
  );
}

export function AppActions({ app }: { app: App }) {
  const [mayManage, who] = [useMayManage(app.user), useStore(caller)];
  if (app.finishedAt !== null && app.type === "batch") return mayManage ? <Reruns app={app} /> : null;
  // Only the server knows whom a YARN application's ACLs allow.
  const mayKill =
    isLive(app) &&
    (mayManage || app.type === "yarn" || who?.adminOf.some((queue) => `${app.queue}.`.startsWith(`${queue}.`)));
  const name = `“${printable(app.name.slice(0, 60) || app.id)}”`;
  const scale = (fields: FormData) =>
    call(path`apps/${app.id}/scale`, { method: "POST", body: { instances: Number(fields.get("instances")) } });
  return (
    <div class="actions">
      {/* A framework names its page itself, so the address may be anything. */}
      {app.url !== null && /^https?:\/\//i.test(app.url) && (
        <a class="button" href={app.url} target="_blank" rel="noopener noreferrer">
          {app.finishedAt === null ? "Open its UI" : "Open its history"}
        </a>
      )}
      {mayKill && app.type === "service" && !app.perNode && (
        <ConfirmButton verb="Scale" question={`Scale ${name}`} act={scale}>
          <label>
            Instances
            <input
              name="instances"
              type="number"
              min="0"
              max={limits.instances}
              required
              defaultValue={String(app.instances.total)}
              onFocus={(event) => event.currentTarget.select()}
            />
          </label>
        </ConfirmButton>
      )}
      <Restart app={app} />
      {mayKill && (
        <ConfirmButton
          harms
          verb="Kill"
          question={`Kill ${name}?`}
          act={() => call(path`apps/${app.id}/kill`, { method: "POST" })}
        >
          <p>
            This ends {printable(app.user)}'s application, with {counted(app.instances.running, "running container")}.
            Its logs are kept.
          </p>
        </ConfirmButton>
      )}
    </div>
  );
}
