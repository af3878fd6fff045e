import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { SupervisorPool } from "../process/supervisor-pool.ts";
import { fstabOf } from "../sandbox/mounts.ts";
import type { SandboxHost } from "../sandbox/sandbox-driver.ts";
import { SandboxSupervisor, takeSandbox } from "../sandbox/sandbox-supervisor.ts";
import { resolverFiles } from "./bundle.ts";
import { CgroupView } from "./cgroup-view.ts";
import { layerFolders, mountPointOf, type RootLayers } from "./root-layers.ts";
import { bundleOf } from "./runc-process.ts";
import { parts, type Runtime } from "./runtime.ts";
import { SealedRunc } from "./sealed-runc.ts";
import type { SpareCgroups } from "./spare-cgroups.ts";
import { spareRuncSteps } from "./spare-runc.ts";

export interface SpareHost extends SandboxHost {
  /** For the sandboxes that wait. */
  spareFolder: string;
  spareCgroups: SpareCgroups;
}

/** The image driver's waiting sandboxes, each with all that can be done before its container is known. */
export class ImageSandboxes {
  readonly pool: SupervisorPool<SandboxSupervisor>;
  /** Those of the last launch. A waiting sandbox has them mounted, since jobs mostly come in runs of one image. */
  expectedLayers: RootLayers | undefined;
  readonly #host: SpareHost;
  readonly #cgroupView = new CgroupView();
  #sealed: SealedRunc | undefined;

  constructor(host: SpareHost, runtime: () => Runtime) {
    this.#host = host;
    this.pool = new SupervisorPool(() => this.#newSupervisor(runtime()));
  }

  take(): ReturnType<typeof takeSandbox> {
    return takeSandbox(this.pool, { remove: (folder) => this.#discard(folder) });
  }

  #newSupervisor(runtime: Runtime): SandboxSupervisor {
    const { bash, agentFolder, spareFolder, spareCgroups } = this.#host;
    const sealed = this.#sealedRunc(runtime);
    let layers: RootLayers | undefined;
    return new SandboxSupervisor({
      bash,
      mount: runtime.mount,
      unshare: runtime.unshare,
      agentFolder,
      folders: ["home", parts.bundle],
      newFolder: () => join(spareFolder, randomUUID()),
      mountsAhead: (folder) => {
        layers = this.expectedLayers?.exist ? this.expectedLayers : undefined;
        return this.#mountsAhead(runtime, folder, layers);
      },
      closesCgroups: true,
      heldFile: sealed.descriptor,
      isCurrent: () => sealed.isCurrent,
      stepsFor: (folder) => spareRuncSteps(runtime.runc, sealed.descriptor !== undefined, spareCgroups.of(folder)),
      onMade: (init) => {
        if (spareCgroups.areUsed) this.#cgroupView.addLinks(bundleOf(init));
        const root = `/proc/${init.pid}/cwd/${mountPointOf(layerFolders.ahead)}`;
        layers?.makeMountPoints(root, [join(agentFolder, "containers")], resolverFiles());
      },
      onUnused: (folder) => void this.#discard(folder),
    });
  }

  #sealedRunc(runtime: Runtime): SealedRunc {
    if (this.#sealed?.isCurrent) return this.#sealed;
    const sealed = new SealedRunc(runtime);
    this.#sealed?.close();
    this.#sealed = sealed;
    return sealed;
  }

  #mountsAhead(runtime: Runtime, folder: string, layers: RootLayers | undefined): string {
    const root = layers ? [runtime.rootMount(layers.layOut(folder, layerFolders.ahead))] : [];
    const cgroup = this.#host.spareCgroups.create(folder);
    return fstabOf([...runtime.mountsAhead, ...root, ...(cgroup ? this.#cgroupView.mountsFor(cgroup) : [])]);
  }

  /** For a sandbox that no container has had. One that was killed could not remove its own cgroup. */
  #discard(folder: string): Promise<void> {
    this.#host.spareCgroups.remove(folder);
    return this.#host.sweeper.remove(folder);
  }
}
