import type { OutputSource } from "../../model/launch.ts";
import { isInside, isLinkInside } from "../../model/outputs.ts";
import { type TarMember, tarOf } from "../../util/tar-stream.ts";
import type { Outputs } from "./outputs.ts";
import type { StoredEntry } from "./upload.ts";

/** A tar for a node: each instance's outputs below its index, or what is in one instance's checkpoint. */
export function archiveOf(outputs: Outputs, { appId, checkpoint }: OutputSource): AsyncIterable<Buffer> {
  function* membersOf(entries: readonly StoredEntry[], prefix: string): Iterable<TarMember> {
    // No archive may have a link that leads out of it.
    for (const entry of entries.filter((each) => each.kind !== "link" || isLinkInside(each)))
      yield { ...entry, path: prefix + entry.path, open: () => outputs.bytesOf(entry) };
  }
  async function* members(): AsyncIterable<TarMember> {
    if (!checkpoint) {
      for await (const each of outputs.all(appId))
        yield* membersOf((await outputs.manifestOf(each)).entries, `${each.index}/`);
      return;
    }
    const { index, folder } = checkpoint;
    const { entries } = await outputs.manifestOf(await outputs.ofInstance(appId, index));
    const inside = entries.filter(({ path }) => path !== folder && isInside(path, folder));
    yield* membersOf(
      inside.map((entry) => ({ ...entry, path: entry.path.slice(folder.length + 1) })),
      "",
    );
  }
  return tarOf(members());
}
