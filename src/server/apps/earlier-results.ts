import { type AppRecord, type JobSpec, reuseInputsOf, type Submission } from "../../model/application.ts";
import { type ContainerRecord, succeeded } from "../../model/container.ts";
import type { InstanceOutputs } from "../../model/outputs.ts";
import { rangesOf } from "../../model/ranges.ts";
import type { SecretInfo } from "../../model/secrets.ts";
import { findContainers } from "../../storage/state/history.ts";
import { findReusable, reuseKeyOf } from "../../storage/state/outputs.ts";
import type { Database } from "../../storage/state/tables.ts";

const pageSize = 500;

/** The parts of a submission that let it start with some of its instances done. */
export type EarlierResults = Pick<Submission, "done" | "inherited" | "reuseKey"> & Partial<Pick<Submission, "launch">>;

/** Finds the instances whose inputs equal those of an earlier success of the same user's. */
export async function findReused(
  db: Database,
  submission: Submission,
  secrets: readonly SecretInfo[],
): Promise<EarlierResults> {
  const spec = { ...submission, reuseKey: reuseKeyFor(submission, secrets) };
  const count = Number(submission.instances);
  const inherited: InstanceOutputs[] = [];
  for (let first = 0; first < count; first += pageSize) {
    const keys = Array.from({ length: Math.min(pageSize, count - first) }, (_, step) =>
      reuseKeyOf(reuseInputsOf(spec, first + step) ?? ""),
    );
    const found = await findReusable(db, keys);
    for (const [step, key] of keys.entries()) {
      const earlier = found.get(key);
      if (earlier) inherited.push({ ...earlier, index: first + step });
    }
    // SQLite answers without leaving the event loop.
    await new Promise(setImmediate);
  }
  return { reuseKey: spec.reuseKey, inherited, done: rangesOf(inherited.map(({ index }) => index)) };
}

/** All that the instances have in common, and that could change what they make. */
export function reuseKeyFor({ user, launch, rows, instances }: Submission, secrets: readonly SecretInfo[]): string {
  const { command, env, files, image, workdir, outputs } = launch;
  const sorted = (parts: unknown[]): string[] => parts.map((part) => JSON.stringify(part)).sort();
  const versionOf = (name: string) => secrets.find((each) => each.name === name)?.updatedAt;
  const contentOf = ({ source, sha256 }: (typeof files)[number]) =>
    source.kind === "cache" ? source.key : source.kind === "output" ? source.appId : sha256;
  return reuseKeyOf(
    JSON.stringify([
      ...[user, command, workdir, outputs, image?.name.replace(/.*@/, ""), rows ? null : instances],
      sorted(Object.entries(env)),
      sorted(files.map((file) => [file.path, file.unpack, contentOf(file)])),
      sorted((launch.secrets ?? []).map(({ name, path }) => [name, path, versionOf(name)])),
    ]),
  );
}

/** The latest container of each instance that has had one. */
export async function latestContainersOf(db: Database, appId: string): Promise<Map<number, ContainerRecord>> {
  const latest = new Map<number, ContainerRecord>();
  for (let after: number | undefined = 0; after !== undefined; await new Promise(setImmediate)) {
    const page: ContainerRecord[] = await findContainers(db, appId, { after, limit: pageSize });
    for (const container of page) latest.set(container.index, container);
    after = page[pageSize - 1]?.number;
  }
  return latest;
}

/** What an application that has ended leaves for a rerun of its failures. */
export async function findSucceeded(
  db: Database,
  app: AppRecord,
  { done = [], launch }: JobSpec,
  outputs: AsyncIterable<InstanceOutputs>,
): Promise<EarlierResults> {
  const indexes = new Set<number>();
  for (const [first, last] of done) for (let index = first; index <= last; index++) indexes.add(index);
  for (const [index, { exit }] of await latestContainersOf(db, app.id)) if (exit && succeeded(exit)) indexes.add(index);
  // A gang succeeds only as a whole.
  if (app.placement.gang) indexes.clear();
  const inherited: InstanceOutputs[] = [];
  const hasCheckpoint = launch.outputs?.checkpoint !== undefined;
  for await (const each of outputs) {
    if (indexes.has(each.index)) inherited.push(each);
    else if (hasCheckpoint && each.manifest) inherited.push({ ...each, succeeded: false, isReusable: false });
  }
  return { inherited, done: rangesOf([...indexes].sort((a, b) => a - b)) };
}
