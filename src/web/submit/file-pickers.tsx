import { useState } from "preact/hooks";
import { printable } from "../format.ts";
import type { Job } from "../types.ts";
import { localSources, namesFolder } from "./files.ts";

export function FilePickers({ job }: { job: Job }) {
  const sources = localSources(job);
  if (sources.length === 0) return null;
  return (
    <>
      <p class="muted">The job needs these from your machine.</p>
      {sources.map((source) => (
        <Picker key={source} source={source} />
      ))}
    </>
  );
}

/** A browser's dialog picks either a file or a folder, and a path seldom says which it is. */
function Picker({ source }: { source: string }) {
  const [isFolder, setFolder] = useState(namesFolder(source));
  return (
    <div class="picker">
      <label>
        {printable(source)}
        <input
          key={isFolder}
          type="file"
          name="file"
          required
          ref={(input) => void input?.toggleAttribute("webkitdirectory", isFolder)}
        />
      </label>
      {!namesFolder(source) && (
        <label class="check">
          <input
            type="checkbox"
            aria-label={`${printable(source)} is a folder`}
            checked={isFolder}
            onChange={() => setFolder(!isFolder)}
          />{" "}
          A folder
        </label>
      )}
    </div>
  );
}
