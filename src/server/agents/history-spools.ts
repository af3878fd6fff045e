import { spoolPrefix } from "../../link/history-spool.ts";
import type { Caller } from "../../model/caller.ts";
import type { Path } from "../../model/file-paths.ts";
import { hostAndPort, isLoopback } from "../../system/hosts.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { HistorySpoolService } from "../services.ts";
import type { Agents } from "./agents.ts";

/** Where an AM keeps it while the job runs. The last number is its attempt. */
const historyFile = /^\.staging\/job_(\d+_\d+)\/job_\1_(\d+)\.jhist$/;

export class HistorySpools implements HistorySpoolService {
  readonly #commitLoop: CommitLoop;
  readonly #agents: Agents;

  constructor(commitLoop: CommitLoop, agents: Agents) {
    this.#commitLoop = commitLoop;
    this.#agents = agents;
  }

  baseFor({ user }: Caller, path: Path): string | undefined {
    const [, job, attempt] = historyFile.exec(path.slice(-3).join("/")) ?? [];
    if (!job) return undefined;
    const lead = this.#commitLoop.report(({ ledger }) => {
      const record = ledger.apps.get(`application_${job}`)?.record;
      return record?.user === user ? ledger.containers.get(record.lead?.containerId ?? "") : undefined;
    });
    const incarnation = lead && this.#agents.linkTo(lead.node.id)?.identity?.incarnation;
    if (!incarnation || lead.attempt !== Number(attempt)) return undefined;
    // By loopback, since the request has the job's token and a node has no certificate.
    const { host, port } = lead.node;
    return `http://${hostAndPort(isLoopback(host) ? host : "127.0.0.1", port)}${spoolPrefix(lead.id, incarnation)}`;
  }
}
