import { join } from "node:path";
import { invalid } from "../../model/errors.ts";
import { formatAmount, type ResourceName } from "../../model/resources.ts";
import { plural } from "../../util/wording.ts";
import { readTextFile } from "../reader/text-file.ts";
import type { Configuration } from "./configuration.ts";
import { isFile } from "./property-files.ts";
import { isCount, type Size } from "./resource-types.ts";
import type { ImportReport } from "./setting.ts";
import { readNodeSize } from "./site.ts";

export const askForSize = (resource: ResourceName): string =>
  `give the size of all nodes together, as in --cluster 'cpus:64;mem:256G${isCount(resource) ? `;${resource}:8` : ""}'`;

/** All nodes together: as the user gives it, or else from one node's size and the list of workers. `why` says what depends on it. */
export class ClusterSize {
  readonly #given: Size;
  readonly #folder: string;
  readonly #conf: Configuration;
  readonly #report: ImportReport;
  #workers?: number;

  constructor(given: Size, folder: string, conf: Configuration, report: ImportReport) {
    this.#given = given;
    this.#folder = folder;
    this.#conf = conf;
    this.#report = report;
  }

  /** With no list of workers there is taken to be one node. */
  require(resource: ResourceName, why: string): number {
    const size = this.#given[resource] ?? this.#guess(resource, this.#countWorkers() || 1, why);
    if (size === undefined) throw invalid(`${why}; ${askForSize(resource)}`);
    return size;
  }

  ifKnown(resource: ResourceName, why: string): number | undefined {
    return this.#given[resource] ?? this.#guess(resource, this.#countWorkers(), why);
  }

  #countWorkers(): number {
    const list = ["workers", "slaves"].map((name) => join(this.#folder, name)).find(isFile);
    this.#workers ??= new Set(list && readTextFile(list).replace(/#.*/g, "").match(/\S+/g)).size;
    return this.#workers;
  }

  #guess(resource: ResourceName, nodes: number, why: string): number | undefined {
    const each = readNodeSize(this.#conf)[resource];
    if (!each || nodes === 0) return undefined;
    const guess = `${plural(nodes, "node")} of ${formatAmount(resource, each)}`;
    this.#report.warn(`${why}, so the cluster is taken to be ${guess}; if not, ${askForSize(resource)}`);
    return nodes * each;
  }
}
