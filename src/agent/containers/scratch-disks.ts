import {
  accessSync,
  chmodSync,
  constants,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
} from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import { Rejection } from "../../model/errors.ts";
import { writeDurably } from "../../system/data-folder.ts";
import { unlessMissing } from "../../system/errors.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import { diskProblemOf } from "../node/health.ts";

/** Where YARN applications keep their scratch files: a folder on each disk that --local-dir names, or one in the agent's own. */
export class ScratchDisks {
  /** With those that an earlier agent used, and that still have files. */
  readonly all: readonly string[];
  /** Those of `all` that lie outside the agent's folder. */
  readonly outside: readonly string[];
  readonly #inUse: readonly string[];
  readonly #log: Logger;
  readonly #problems = new Map<string, string | null>();

  constructor(agentFolder: string, nodeId: string, localDirs: readonly string[], log: Logger) {
    const own = join(agentFolder, "apps");
    mkdirSync(own, { recursive: true, mode: 0o711 });
    const given = makeRoots(localDirs, nodeId, log);
    const list = join(agentFolder, "local-dirs");
    const listed = unlessMissing(() => readFileSync(list, "utf8"))?.split("\n") ?? [];
    const earlier = listed.filter((root) => root.endsWith(rootName(nodeId)) && hasFiles(root));
    this.outside = [...new Set([...given, ...earlier])];
    if (this.outside.join() !== listed.join()) writeDurably(list, this.outside.join("\n"));
    this.all = [own, ...this.outside];
    this.#inUse = given.length > 0 ? given : [own];
    this.#log = log;
  }

  /** Where a new container gets folders. A disk that is nearly full or has failed is left out, unless they all are. */
  get usable(): readonly string[] {
    if (this.#inUse.length === 1) return this.#inUse;
    const sound = this.#inUse.filter((root) => !this.#problemOf(root));
    return sound.length > 0 ? sound : this.#inUse;
  }

  /** Set when no --local-dir can be used. */
  get problem(): string | null {
    const problems = this.#inUse.filter((root) => this.outside.includes(root)).map((root) => this.#problemOf(root));
    return problems.length > 0 && problems.every(Boolean) ? `no --local-dir can be used: ${problems[0]}` : null;
  }

  #problemOf(root: string): string | null {
    const problem = diskProblemOf(root, "the folder cannot be read") ?? whyUnwritable(root);
    if (problem && !this.#problems.get(root)) this.#log.warn(`new containers do not get ${root}: ${problem}`);
    this.#problems.set(root, problem);
    return problem;
  }
}

/** The node's id keeps the folder apart from other agents', and from whatever else is on the disk. */
const rootName = (nodeId: string): string => `creel-${nodeId}`;

/** What a disk answers once it has failed or filled up. Any other error is a mistake in the flag. */
const diskFaults = ["EIO", "EROFS", "ENOSPC"];

/** One bad disk of many must not keep an agent from starting, and so from taking its containers back. */
function makeRoots(localDirs: readonly string[], nodeId: string, log: Logger): string[] {
  const roots = new Set<string>();
  for (const [index, folder] of localDirs.entries()) {
    try {
      roots.add(makeRootIn(folder, nodeId));
    } catch (error) {
      const isLastHope = roots.size === 0 && index === localDirs.length - 1;
      if (isLastHope || !diskFaults.includes(codeOf(error) ?? ""))
        throw new Rejection("invalid", `--local-dir: cannot use ${folder} (${messageOf(error)})`);
      log.warn(`new containers do not get ${folder} until the agent restarts: ${messageOf(error)}`);
    }
  }
  return [...roots];
}

function makeRootIn(folder: string, nodeId: string): string {
  // The folder itself is not made: if it is missing, its disk may not be mounted.
  const root = join(realpathSync(folder), rootName(nodeId));
  if (!lstatSync(root, { throwIfNoEntry: false })) mkdirSync(root);
  // On a disk that all may write to, another account could have made it, and could then swap any application's folder.
  const found = lstatSync(root);
  if (!found.isDirectory() || found.uid !== process.getuid?.())
    throw new Error(`${root} is a link, a file or another account's folder; remove it`);
  chmodSync(root, 0o711);
  return root;
}

/** Linux makes a file system read-only when its disk has errors. */
function whyUnwritable(root: string): string | null {
  try {
    accessSync(root, constants.W_OK);
    return null;
  } catch (error) {
    return `the folder cannot be written to (${codeOf(error)})`;
  }
}

function hasFiles(root: string): boolean {
  try {
    return readdirSync(root).length > 0;
  } catch {
    return false;
  }
}
