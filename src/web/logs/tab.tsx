import { useRef } from "preact/hooks";
import { describeRotation } from "../../link/log-gaps.ts";
import { changed, links, numberParameter, parameter } from "../address.ts";
import { call, callForBytes, path } from "../api.ts";
import { outcomeOf } from "../containers/words.ts";
import { largestDownload, saveFile } from "../download.ts";
import { bytes, printable } from "../format.ts";
import { useAction, useLive } from "../live.ts";
import { Search } from "../parts/controls.tsx";
import { Empty, Pending, Problem, printableLines } from "../parts/notices.tsx";
import type { App, Container, LogFile } from "../types.ts";
import { ContainerChoice, useChosenContainer } from "./container-choice.tsx";
import { Matches } from "./matches.tsx";
import { LogPane } from "./pane.tsx";

export function LogsTab({ app }: { app: App }) {
  const { container, offered, problem, isLoading } = useChosenContainer(app);
  if (container) return <ContainerLogs key={container.id} app={app} container={container} others={offered} />;
  if (isLoading) return <Pending of={{ problem }} />;
  if (app.containers === 0)
    return (
      <Empty title="No logs">
        {app.finishedAt === null ? "They appear here as soon as a container starts." : "It never had a container."}
      </Empty>
    );
  return (
    <Empty title={parameter("container") ? "There is no such container" : "No container has failed"}>
      <a href={links.logs(app.id)}>Show all</a>
    </Empty>
  );
}

function ContainerLogs({ app, container, others }: { app: App; container: Container; others: readonly Container[] }) {
  const route = path`containers/${container.id}/logs`;
  const listing = useLive(route, (signal) => call<{ files: LogFile[] }>(route, { signal }), {
    everyMs: container.exit ? 3000 : 500,
  });
  const files = listing.data?.files ?? [];
  // A failure is explained on stderr, and many programs write only there. Once a file has shown something, the view stays with it.
  const firstWritten = useRef<string>();
  const written = files.filter(({ size }) => size > 0).map(({ name }) => name);
  const hasFailed = outcomeOf(container)[0] === "failed";
  firstWritten.current ??= [hasFailed ? "stderr" : "stdout", "stdout", "stderr", ...written].find((name) =>
    written.includes(name),
  );
  const name = parameter("file") || (firstWritten.current ?? "stdout");
  const file = files.find((each) => each.name === name);
  const fileRoute = `${route}/${encodeURIComponent(name)}`;
  const search = parameter("search");
  const ofFile = [file?.start ? describeRotation(file.start) : [], file?.missing ?? []].flat();
  const ofContainer = container.exit?.missingOutput;
  const gaps =
    ofFile.length > 0 || !ofContainer
      ? ofFile.map((gap) => `This log is not whole: ${gap}.`)
      : [`Some of this container's output is missing: ${ofContainer}.`];
  const download = useAction({ about: name });
  return (
    <>
      <div class="toolbar">
        <ContainerChoice app={app} container={container} offered={others} />
        {files.length > 0 && (
          <nav class="choices" aria-label="File">
            {files.map((each) => (
              <a key={each.name} href={changed({ file: each.name, at: "" })} aria-current={each === file || undefined}>
                <span class="cut">{printable(each.name)}</span>{" "}
                <span class="muted">{bytes(each.size - each.start)}</span>
              </a>
            ))}
          </nav>
        )}
        <Search label="Search this file" onEnter />
        {file && (
          <button
            type="button"
            aria-disabled={download.busy}
            onClick={() => download.run(() => save(app, container, file, fileRoute))}
          >
            Download
          </button>
        )}
      </div>
      <Problem text={download.problem ?? listing.problem} />
      {hasFailed && container.exit?.cause !== "exited" && (
        <p class="notice bad diagnostics">{printableLines(container.exit?.message ?? "")}</p>
      )}
      {gaps.map((gap) => (
        <p key={gap} class="notice">
          {printable(gap)}
        </p>
      ))}
      {file && search && (
        <Matches
          key={fileRoute + search}
          place={{ container: container.number, file: name }}
          route={fileRoute}
          search={search}
          size={file.size}
        />
      )}
      {file && (
        <LogPane
          key={fileRoute}
          route={fileRoute}
          first={file.start}
          size={file.size}
          isLive={!container.exit}
          search={search}
          at={numberParameter("at")}
        />
      )}
      {!listing.data && listing.problem === undefined && <Pending of={listing} />}
      {listing.data && !file && (
        <Empty title={container.exit || files.length > 0 ? "There is no such log" : "Nothing has been written yet"}>
          <a href={links.app(app.id)}>Back to the containers</a>
        </Empty>
      )}
    </>
  );
}

async function save(app: App, container: Container, file: LogFile, route: string): Promise<void> {
  if (file.size - file.start > largestDownload)
    throw new Error(`this log is above the page's limit of ${bytes(largestDownload)}; use creel logs ${app.id}`);
  saveFile(`${container.id}-${file.name}.log`, await callForBytes(route, { noTimeout: true }));
}
