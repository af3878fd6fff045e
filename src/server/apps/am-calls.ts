import type { Outcome } from "../../model/application.ts";
import { invalid } from "../../model/errors.ts";
import { problemWithHdfsFiles } from "../../model/hdfs.ts";
import type { ValidLaunch } from "../../model/launch-validation.ts";
import type { AllocateRequest, AllocateResponse, Allocation, AttemptRef, Registration } from "../../model/yarn.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { AmService } from "../services.ts";

export class AmCalls implements AmService {
  readonly #commitLoop: CommitLoop;

  constructor(commitLoop: CommitLoop) {
    this.#commitLoop = commitLoop;
  }

  register(ref: AttemptRef, registration: Registration): Promise<Allocation[]> {
    return this.#commitLoop.run(({ yarn }) => yarn.register(ref, registration));
  }

  allocate(ref: AttemptRef, heartbeat: AllocateRequest): Promise<AllocateResponse> {
    return this.#commitLoop.run(({ yarn }) => yarn.allocate(ref, heartbeat));
  }

  unregister(ref: AttemptRef, state: Outcome["state"], diagnostics: string, trackingUrl: string): Promise<void> {
    return this.#commitLoop.run(({ yarn }) => yarn.unregister(ref, state, diagnostics, trackingUrl));
  }

  async launch(ref: AttemptRef, containerId: string, launch: ValidLaunch): Promise<void> {
    const unmapped = problemWithHdfsFiles(launch, this.#commitLoop.settings.hdfs);
    if (!unmapped) return this.#commitLoop.run(({ yarn }) => yarn.launch(ref, containerId, launch));
    // Spark only logs a refused start, and would ask for another container for ever.
    await this.giveUp(ref, `its containers cannot start: ${unmapped}`);
    throw invalid(unmapped);
  }

  giveUp(ref: AttemptRef, message: string): Promise<void> {
    return this.#commitLoop.run(({ yarn }) => yarn.giveUp(ref, message));
  }

  stopContainer(ref: AttemptRef, containerId: string): Promise<void> {
    return this.#commitLoop.run(({ yarn }) => yarn.stopContainer(ref, containerId));
  }
}
