import { Rejection } from "../../model/errors.ts";
import { isWithin } from "../../model/image.ts";
import type { OutputSource } from "../../model/launch.ts";
import { isLinkInside } from "../../model/outputs.ts";
import { type TarMember, tarOf } from "../../util/tar-stream.ts";
import { quote } from "../../util/wording.ts";
import type { Outputs } from "./outputs.ts";
import type { StoredEntry } from "./upload.ts";

const failureKeptMs = 30_000;

/** Tars for nodes: each instance's outputs below its index, or what is in one instance's checkpoint. */
export class OutputArchives {
  readonly #outputs: Outputs;
  /** A reply that is under way can only break off, which a node takes for the network's fault. Its next try is told why. */
  readonly #failures = new Map<string, Rejection>();

  constructor(outputs: Outputs) {
    this.#outputs = outputs;
  }

  open(source: OutputSource): AsyncIterable<Buffer> {
    const failure = this.#failures.get(JSON.stringify(source));
    if (failure) throw failure;
    return this.#read(source);
  }

  async *#read(source: OutputSource): AsyncIterable<Buffer> {
    try {
      yield* archiveOf(this.#outputs, source);
    } catch (error) {
      if (error instanceof Rejection && ["notFound", "conflict"].includes(error.code)) {
        this.#failures.set(JSON.stringify(source), error);
        setTimeout(() => this.#failures.delete(JSON.stringify(source)), failureKeptMs).unref();
      }
      throw error;
    }
  }
}

function archiveOf(outputs: Outputs, { appId, checkpoint }: OutputSource): AsyncIterable<Buffer> {
  function* membersOf(entries: readonly StoredEntry[], prefix: string): Iterable<TarMember> {
    // No archive may have a link that leads out of it.
    for (const entry of entries.filter((each) => each.kind !== "link" || isLinkInside(each)))
      yield { ...entry, path: prefix + entry.path, open: () => outputs.bytesOf(entry) };
  }
  async function* members(): AsyncIterable<TarMember> {
    if (!checkpoint) {
      for await (const each of outputs.all(appId)) {
        const {
          entries,
          notKept: [lost],
        } = await outputs.manifestOf(each);
        if (lost)
          throw new Rejection(
            "conflict",
            `they are not whole: ${quote(lost.path)} of instance ${each.index} ${lost.cause}; list what that job should keep in its outputs`,
          );
        yield* membersOf(entries, `${each.index}/`);
      }
      return;
    }
    const { index, folder } = checkpoint;
    const { entries } = await outputs.manifestOf(await outputs.ofInstance(appId, index));
    const inside = entries.filter(({ path }) => path !== folder && isWithin(path, folder));
    yield* membersOf(
      inside.map((entry) => ({ ...entry, path: entry.path.slice(folder.length + 1) })),
      "",
    );
  }
  return tarOf(members());
}
