import { links } from "../address.ts";
import { call, path } from "../api.ts";
import { printable, sentence } from "../format.ts";
import { useLive } from "../live.ts";
import type { LogFile } from "../types.ts";
import { type Line, tail } from "./excerpt.ts";
import { readerOf } from "./reader.ts";

const linesShown = 10;

async function readEnds(container: string, signal: AbortSignal): Promise<{ name: string; lines: Line[] }[]> {
  const route = path`containers/${container}/logs`;
  const { files } = await call<{ files: LogFile[] }>(route, { signal });
  const written = files.filter(({ name, size }) => size > 0 && (name === "stdout" || name === "stderr"));
  return Promise.all(
    written.map(async ({ name, start, size }) => ({
      name,
      lines: (await tail(readerOf(`${route}/${name}`, start, signal), size)).slice(-linesShown),
    })),
  );
}

/** The last lines that a container has written to stdout and stderr. */
export function LogEnd({ app, container, number }: { app: string; container: string; number: number }) {
  const { data, problem } = useLive(container, (signal) => readEnds(container, signal), { everyMs: 5000 });
  if (!data) return problem === undefined ? null : <p class="muted">{sentence(printable(problem))}</p>;
  if (data.length === 0) return <p class="muted">That instance wrote nothing to its log.</p>;
  return (
    <div class="endings">
      {data.map(({ name, lines }) => (
        <div key={name} class="panel ending">
          <p class="line muted">
            <span>The end of its {name}</span>
            <a href={links.logs(app, { container: number, file: name })}>Open the log</a>
          </p>
          <div class="lines">
            {lines.map(({ offset, text }) => (
              <div key={offset}>{text.length > 500 ? `${text.slice(0, 500)}…` : text}</div>
            ))}
          </div>
        </div>
      ))}
    </div>
  );
}
