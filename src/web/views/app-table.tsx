import { links } from "../address.ts";
import type { Query } from "../api.ts";
import { between, number, shortId } from "../format.ts";
import { Ago, AppState, Table, Truncated } from "../parts/figures.tsx";
import { Empty } from "../parts/notices.tsx";
import type { App } from "../types.ts";

const columns = [
  ["Id", "w-id"],
  ["Name"],
  ["State", "w-state"],
  ["User", "w-name wide"],
  ["Queue", "w-queue wide"],
  ["Type", "w-type wider"],
  ["Running", "w-figure end wider"],
  ["Submitted", "w-figure end wide"],
  ["Run time", "w-figure end wide"],
] as const;

export function NoApps() {
  return (
    <Empty title="Nothing has been submitted yet">
      <a href={links.submit}>Submit a job</a> here, or try <code>creel run -- uname -a</code>
    </Empty>
  );
}

interface AppTableProps {
  label: string;
  apps: readonly App[];
  /** Where a click on a user leads. */
  narrowed?: (filter: Query) => string;
}

export function AppTable({ label, apps, narrowed = links.apps }: AppTableProps) {
  return (
    <Table label={label} columns={columns}>
      {apps.map((app) => (
        <tr key={app.id}>
          <td class="muted" title={app.id}>
            {shortId(app.id)}
          </td>
          <td>
            <div class="named">
              <a class="row" href={links.app(app.id)}>
                <Truncated text={app.name || app.id} />
              </a>
              {app.instances.waiting > 0 || (app.state === "waiting" && !app.idle) || app.state === "failed" ? (
                <Truncated
                  class="muted aside"
                  text={app.diagnostics
                    .replace(/^(\d+ of \d+ instances )?waiting: /, "")
                    .split("\n", 1)
                    .join()}
                />
              ) : (
                app.tags.length > 0 && (
                  <Truncated class="muted aside wide" text={app.tags.map((tag) => `#${tag}`).join(" ")} />
                )
              )}
            </div>
          </td>
          <td>
            <AppState app={app} />
          </td>
          <td class="wide">
            <a class="quiet" href={narrowed({ user: app.user })} tabIndex={-1}>
              <Truncated text={app.user} />
            </a>
          </td>
          <td class="wide">
            <Truncated text={app.queue} />
          </td>
          <td class="wider muted">{app.type}</td>
          <td class="end wider">
            {app.finishedAt === null &&
              `${number(app.instances.running)} of ${number(app.instances.running + app.instances.waiting)}`}
          </td>
          <td class="end wide muted">
            <Ago at={app.submittedAt} />
          </td>
          <td class="end wide">{between(app.startedAt, app.finishedAt)}</td>
        </tr>
      ))}
    </Table>
  );
}
