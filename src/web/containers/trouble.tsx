import { describePull } from "../../model/image.ts";
import { links } from "../address.ts";
import { call, path } from "../api.ts";
import { between, counted, printable, sentence } from "../format.ts";
import { isRolling } from "../jobs/state.tsx";
import { useLive } from "../live.ts";
import { LogEnd } from "../logs/end.tsx";
import { Truncated } from "../parts/figures.tsx";
import { printableLines } from "../parts/notices.tsx";
import { useMayManage } from "../session.ts";
import type { App, ClusterMap, Container, Job, JobVersion } from "../types.ts";
import { findCulprit, isFailing, listContainers } from "./find.ts";
import { isSlowToStart, nameOf, outcomeOf } from "./words.ts";

const filesShown = 5;

/** What has gone wrong with an application's containers, or holds them up. It stands first in a view. */
export function Trouble({ app }: { app: App }) {
  // The notice of a deploy that has failed tells of that itself.
  const isTold = app.reason === "deployFailed" || (isRolling(app.rollout) && app.rollout.failedContainerId);
  return (
    <>
      {isFailing(app) && !isTold && <Failure app={app} />}
      {app.instances.running > 0 && <SlowStart app={app} />}
    </>
  );
}

function Failure({ app }: { app: App }) {
  const mayReadLogs = useMayManage(app.user);
  const culprit = useLive(`${app.id} ${app.state}`, (signal) => findCulprit(app, signal), {
    everyMs: 5000,
    keep: true,
  }).data;
  const hasFailed = app.state === "failed";
  if (!hasFailed && !culprit) return null;
  const details = hasFailed ? app.diagnostics : culprit?.exit?.message;
  return (
    <section class="notice bad" aria-label="Failure">
      <h2>
        {hasFailed || !culprit
          ? "Why it failed"
          : `${nameOf(culprit, app)} failed on ${printable(culprit.node)}: ${outcomeOf(culprit)[1]}`}
      </h2>
      {details && <p class="diagnostics">{sentence(printableLines(details))}</p>}
      {culprit?.startedAt && mayReadLogs && <LogEnd app={app.id} container={culprit.id} number={culprit.number} />}
    </section>
  );
}

function SlowStart({ app }: { app: App }) {
  const list = (signal: AbortSignal) => listContainers(app, { live: "true", newest: "true", limit: 50 }, signal);
  const slow = useLive(app.id, list).data?.filter(isSlowToStart) ?? [];
  const oldest = slow.at(-1);
  if (!oldest) return null;
  const others =
    slow.length > 1 ? `, nor ${slow.length === 2 ? "has" : "have"} ${counted(slow.length - 1, "other")}` : "";
  return (
    <section class="notice warn" aria-label="Slow start">
      <h2>
        {nameOf(oldest, app)} has not started after {between(oldest.placedAt, null)}
        {others}
      </h2>
      {app.pulls.map((pull) => (
        <p key={pull.node}>{sentence(printable(describePull(pull)))}</p>
      ))}
      {app.pulls.length === 0 && <Fetching key={oldest.id} app={app} container={oldest} />}
    </section>
  );
}

/** A deploy's new instances run another version than their application still does. */
async function readFiles(app: App, { version }: Container, signal: AbortSignal): Promise<Job["files"]> {
  if (!app.job) return (await call<Job>(path`apps/${app.id}/spec`, { signal })).files;
  return (await call<JobVersion>(path`jobs/${app.job}/versions/${String(version)}`, { signal })).job.files;
}

function Fetching({ app, container }: { app: App; container: Container }) {
  const mayRead = useMayManage(app.user) && (app.type === "batch" || app.type === "service");
  const read = async (signal: AbortSignal) => (mayRead ? readFiles(app, container, signal) : []);
  const files = useLive(String(mayRead), read, { everyMs: 60_000 }).data ?? [];
  const query = { attribute: `node:${container.node}` };
  const state = useLive("node", (signal) => call<ClusterMap>("map", { query, signal }), { everyMs: 5000 }).data
    ?.nodes[0]?.state;
  const node = <a href={links.node(container.node)}>{printable(container.node)}</a>;
  if (state === "disconnected") return <p>Its node, {node}, is not connected.</p>;
  const sources = files.map((file) => (typeof file === "string" ? file : file.source));
  // What is not in the cluster's own cache is the likelier to be slow.
  sources.sort((a, b) => Number(a.startsWith("sha256:")) - Number(b.startsWith("sha256:")));
  return (
    <>
      <p>
        Node {node} is still fetching what it needs. If a source does not answer, the node tries it for two minutes, and
        the attempt then fails with the cause. Until then, the cause is in the log of the node's agent.
      </p>
      {sources.length > 0 && (
        <ul class="sources" aria-label="Files">
          {sources.slice(0, filesShown).map((source, position) => (
            <li key={position}>
              <Truncated text={source} />
            </li>
          ))}
          {sources.length > filesShown && <li class="muted">and {sources.length - filesShown} more</li>}
        </ul>
      )}
    </>
  );
}
