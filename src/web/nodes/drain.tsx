import { links } from "../address.ts";
import { call, path } from "../api.ts";
import { counted, printable } from "../format.ts";
import { useLive } from "../live.ts";
import { withCommands } from "../parts/notices.tsx";
import type { MapNode, Why } from "../types.ts";

const servicesShown = 10;

/** To drain a silent node is to say that it is really gone. */
export function describeDrain({ state, lossPaused, containers }: MapNode): string {
  const work = `its ${counted(containers, "container")}, batch work included`;
  if (state === "lost") return "It has no work now. If its agent returns, it gets none until it is activated.";
  if (lossPaused)
    return `Its agent is silent, so this gives the node up at once, with ${work}. What may be retried starts again elsewhere.`;
  if (state === "disconnected")
    return `Its services move to other nodes, and it gets no more work. Unless its agent returns within nodeTimeout, the node is given up with ${work}, even while node loss is paused.`;
  return "Its services move to other nodes, its batch work is left to finish, and it gets no more.";
}

/** The services that have yet to leave a draining node, each with what it waits for. */
export function Moves({ node }: { node: MapNode }) {
  const moving = node.apps.filter((app) => app.moving > 0);
  const ids = moving.slice(0, servicesShown).map(({ id }) => id);
  const read = (signal: AbortSignal) => Promise.all(ids.map((id) => call<Why>(path`apps/${id}/why`, { signal })));
  const { data = [] } = useLive(ids.join(), read, { keep: true });
  if (data.length === 0) return null;
  const isStuck = data.some(({ waiting }) => waiting && !waiting.waitingHelps);
  const title = isStuck ? "The drain cannot finish" : "The drain waits for these services";
  return (
    <section class={`notice ${isStuck ? "bad" : "warn"}`} aria-label="Drain">
      <h2>{title}</h2>
      {data.map(({ app, waiting }) => (
        <p key={app.id}>
          <a href={links.app(app.id)}>{printable(app.name.slice(0, 100) || app.id)}</a>{" "}
          {waiting ? (
            <>cannot move yet: {withCommands(printable(waiting.message))}.</>
          ) : (
            "has a replacement on another node, and stops here once that is ready."
          )}
        </p>
      ))}
      {moving.length > servicesShown && (
        <p class="muted">And {counted(moving.length - servicesShown, "more service")}.</p>
      )}
    </section>
  );
}
