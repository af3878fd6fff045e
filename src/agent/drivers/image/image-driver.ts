import { randomUUID } from "node:crypto";
import { chownSync, existsSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { present } from "../../../util/errors.ts";
import { isAlive } from "../../node/processes.ts";
import type { ContainerConfig, PreparedContainer, RecoveredContainer, Recovery } from "../driver.ts";
import { markerVariable } from "../process/isolation/polling.ts";
import type { ContainerParts, ProcessContainer } from "../process/process-container.ts";
import { ProcessDriver } from "../process/process-driver.ts";
import { sandboxFolderName } from "../sandbox/layout.ts";
import { fstabOf } from "../sandbox/mounts.ts";
import { mountTables } from "../sandbox/sandbox-supervisor.ts";
import { writeBundle } from "./bundle.ts";
import { editsFor } from "./cdi.ts";
import { ImageContainer, type ImageHandle } from "./image-container.ts";
import { ImageSandboxes, type SpareHost } from "./image-sandboxes.ts";
import { ImageTree } from "./image-tree.ts";
import { checkMounts, type MountRules, stageMounts } from "./node-mounts.ts";
import { layerFolders, mountPointOf, RootLayers } from "./root-layers.ts";
import { bundleOf } from "./runc-process.ts";
import { parts, type Runtime } from "./runtime.ts";
import { gateHook, tentativeOrder } from "./spare-runc.ts";

export interface ImageHost extends SpareHost {
  cdiFolders: readonly string[];
  mountRules(): MountRules;
  /** Jobs must not reach the agent's files, even if they have its account. */
  isShared: boolean;
}

/** runc is in the container's cgroup, and takes none of what the job has asked for. */
const runcAllowance = { memoryMiB: 8, threads: 16 };

const goesWithinMs = 30_000;

function withAllowance<Limits extends { maxProcesses?: number }>(limits: Limits): Limits {
  return {
    ...limits,
    maxProcesses: limits.maxProcesses && Math.min(2 ** 22, limits.maxProcesses + runcAllowance.threads),
  };
}

/** Runs a container in a sandbox as the sandbox driver does, and there has runc start its command on an overlay of its image. */
export class ImageDriver extends ProcessDriver {
  readonly #host: ImageHost;
  readonly #runtime: () => Runtime;
  readonly #sandboxes: ImageSandboxes;

  /** `runtime` throws if a program is missing, which does not keep earlier containers from being taken back. */
  constructor(host: ImageHost, runtime: () => Runtime) {
    const sandboxes = new ImageSandboxes(host, runtime);
    super(host, sandboxes.pool);
    this.#host = host;
    this.#runtime = runtime;
    this.#sandboxes = sandboxes;
  }

  override async prepare(config: ContainerConfig): Promise<PreparedContainer> {
    const { folder, identity, order } = config;
    const { account } = identity;
    const spec = present(order.launch.image, "an image");
    const image = present(config.image, "a pulled image");
    const { cdiFolders, spareCgroups, sweeper, umask } = this.#host;
    const runtime = this.#runtime();
    const checked = await checkMounts(spec.mounts, this.#host.mountRules(), account);
    const gpus = await editsFor(config.gpuNames ?? [], cdiFolders);
    const layers = new RootLayers(image, account);
    this.#sandboxes.expectedLayers = layers;
    const { supervisor, sandbox } = await this.#sandboxes.take();
    try {
      const { init } = sandbox;
      const own = this.#moveInto(folder.path, sandbox.folder);
      const tree = new ImageTree(image.tree);
      const home = join(own, "home");
      if (account) chownSync(home, account.uid, account.gid);
      const isExpected = layers.areIn(join(own, layerFolders.ahead));
      const name = isExpected ? layerFolders.ahead : layerFolders.atStart;
      // The expected overlay then stays behind with the rest of the sandbox's mounts, where the job cannot see it.
      if (!isExpected)
        writeFileSync(join(own, mountTables.atStart), fstabOf([runtime.rootMount(layers.layOut(own, name))]));

      const bundle = { inside: join(own, parts.bundle), outside: bundleOf(init) };
      const nodeMounts = await stageMounts(checked, runtime, { init: init.pid, bundle });
      const marker = { [markerVariable]: this.keyOf(folder.id) };
      const cgroupView = spareCgroups.areUsed ? join(bundle.inside, parts.cgroups) : undefined;
      const places = { bundle, root: join(own, mountPointOf(name)), home, cgroupView };
      const rights = {
        umask,
        accountProcesses: this.accountProcessCeiling,
        isGuarded: account !== undefined || this.#host.isShared,
      };
      const gate = config.isTentative ? gateHook : undefined;
      const exec = writeBundle({
        config,
        spec,
        image,
        tree,
        runtime,
        ...places,
        nodeMounts,
        gpus,
        marker,
        gate,
        ...rights,
      });

      const resources = { ...order.resources, memoryMiB: order.resources.memoryMiB + runcAllowance.memoryMiB };
      const handle: ImageHandle = {
        ...exec,
        init,
        stopSignal: image.stopSignal,
        owner: account && { uid: account.uid, gid: account.gid },
      };
      const prepared = this.supervised(withAllowance({ ...config, order: { ...order, resources }, secrets: {} }), {
        script: [],
        takeSupervisor: () => supervisor,
        handle: { image: handle },
        spareCgroup: spareCgroups.of(sandbox.folder),
      });
      if (gate) supervisor.tell(tentativeOrder(prepared.cgroupFiles()));
      const cancel = async (): Promise<void> => {
        supervisor.dismiss();
        // PID 1 removes the container's cgroup as it goes, and the next preparation makes one of that name.
        for (const giveUpAt = performance.now() + goesWithinMs; gate && isAlive(init); await sleep(5))
          if (performance.now() > giveUpAt)
            throw Object.assign(new Error("a sandbox that was given up does not end"), { code: "ESANDBOX" });
      };
      return { ...prepared, usesPipes: true, cancel };
    } catch (error) {
      supervisor.dismiss();
      void sweeper.remove(sandbox.folder);
      throw error;
    }
  }

  override recover(recovery: Recovery): Promise<RecoveredContainer | undefined> {
    const memoryMiB = recovery.memoryMiB && recovery.memoryMiB + runcAllowance.memoryMiB;
    return super.recover(withAllowance({ ...recovery, memoryMiB }));
  }

  protected override containerOf(parts: ContainerParts, handle: object | undefined): ProcessContainer {
    return new ImageContainer(parts, (handle as { image: ImageHandle }).image);
  }

  /** Returns the sandbox's real path. A container may have been prepared before, for an image that was then replaced. */
  #moveInto(containerFolder: string, sandboxFolder: string): string {
    const own = join(containerFolder, sandboxFolderName);
    if (existsSync(own)) {
      const unused = join(this.#host.spareFolder, randomUUID());
      renameSync(own, unused);
      void this.#host.sweeper.remove(unused);
    }
    renameSync(sandboxFolder, own);
    return realpathSync(own);
  }
}
