import { useMemo } from "preact/hooks";
import { changed, go, numberParameter, parameter } from "../address.ts";
import { findCulprit, listContainers } from "../containers/find.ts";
import { nameOf, outcomeOf } from "../containers/words.ts";
import { printable } from "../format.ts";
import { useLive } from "../live.ts";
import type { App, Container } from "../types.ts";

const mostOffered = 100;
const failed = { failed: "true", newest: "true" };

/** The number of the container whose log says the most. */
async function suggest(app: App, onlyFailed: boolean, signal: AbortSignal): Promise<number | undefined> {
  const culprit = await findCulprit(app, signal);
  if (culprit || app.containers === 0) return culprit?.number;
  if (onlyFailed) return (await listContainers(app, { ...failed, limit: 1 }, signal))[0]?.number;
  // After a deploy the first containers are long gone.
  if (app.rollout && app.rollout.number > 1) return app.containers;
  if (app.containers <= app.instances.total) return 1;
  return (await listContainers(app, { index: 0, newest: "true", limit: 1 }, signal))[0]?.number ?? 1;
}

/** The container that the address names, or else a suggestion, with which the view then stays. */
export function useChosenContainer(app: App) {
  const [wanted, onlyFailed] = [numberParameter("container"), parameter("show") === "failed"];
  const choice = useMemo(() => ({ number: wanted }), [wanted, onlyFailed]);
  const load = async (signal: AbortSignal) => {
    choice.number ??= await suggest(app, onlyFailed, signal);
    if (choice.number === undefined) return { container: undefined, offered: [] };
    const after = Math.max(0, choice.number - mostOffered / 2);
    const near = await listContainers(app, { after, limit: mostOffered }, signal);
    const offered = onlyFailed ? await listContainers(app, { ...failed, limit: mostOffered }, signal) : near;
    return { container: near.find(({ number }) => number === choice.number), offered };
  };
  const { data, problem } = useLive(`${wanted} ${onlyFailed}`, load, { keep: true });
  return { container: data?.container, offered: data?.offered ?? [], problem, isLoading: !data };
}

export function ContainerChoice({
  app,
  container,
  offered,
}: {
  app: App;
  container: Container;
  offered: readonly Container[];
}) {
  const all = offered.some(({ id }) => id === container.id) ? offered : [container, ...offered];
  const onlyFailed = parameter("show") === "failed";
  return (
    <>
      {app.containers > 1 && (
        <nav class="choices" aria-label="Containers">
          <a href={changed({ show: "", container: container.number })} aria-current={!onlyFailed || undefined}>
            All
          </a>
          <a href={changed({ show: "failed", container: "", file: "", at: "" })} aria-current={onlyFailed || undefined}>
            Failed
          </a>
        </nav>
      )}
      <select
        aria-label="Container"
        class="container"
        value={container.number}
        onChange={(event) => go(changed({ container: event.currentTarget.value, at: "" }))}
      >
        {all.map((each) => (
          <option key={each.id} value={each.number}>
            {nameOf(each, app)} on {printable(each.node)}: {outcomeOf(each)[1]}
          </option>
        ))}
      </select>
    </>
  );
}
