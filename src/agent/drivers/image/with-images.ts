import { existsSync, mkdirSync, readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import type { LaunchOrder } from "../../../model/container.ts";
import { type AllowedMount, type ImageSupport, noImages } from "../../../model/image.ts";
import { unlessMissing } from "../../../system/errors.ts";
import { messageOf } from "../../../util/errors.ts";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import type { ContainerConfig, Driver, Recovery } from "../driver.ts";
import type { SandboxHost } from "../sandbox/sandbox-driver.ts";
import { defaultCdiFolders, readGpuDevices } from "./cdi.ts";
import { ImageDriver, type ImageHost } from "./image-driver.ts";
import { Runtime } from "./runtime.ts";
import { SpareCgroups } from "./spare-cgroups.ts";

export interface ImageOptions {
  allowedMounts?: AllowedMount[];
  /** Empty for any. */
  allowedRegistries?: string[];
  cdiFolders?: string[];
}

/** Gives containers with an image to the image driver, and all else to the node's usual one, which also says who a job is. */
export class WithImages implements Driver {
  readonly images: ImageSupport;
  readonly #plain: Driver;
  readonly #host: ImageHost;
  #runtime: Runtime | undefined;
  #imageDriver: ImageDriver | undefined;

  private constructor(plain: Driver, host: ImageHost, images: ImageSupport) {
    this.#plain = plain;
    this.#host = host;
    this.images = images;
  }

  static async open(plain: Driver, options: SandboxHost & ImageOptions & { hasTokens: boolean }, log: Logger) {
    const { allowedMounts: allowed = [], allowedRegistries = [], cdiFolders = defaultCdiFolders } = options;
    const { agentFolder, dataFolder, scratchFolders, privatePaths, hasTokens, sweeper } = options;
    const spareFolder = join(agentFolder, "image-sandboxes");
    const isShared = hasTokens || plain.separation !== "none";
    const mountRules = () => ({
      allowed,
      hidden: isShared ? [agentFolder, dataFolder, ...scratchFolders, ...privatePaths] : [],
    });
    const spareCgroups = new SpareCgroups(options);
    spareCgroups.removeLeftovers();
    const host = { ...options, spareFolder, spareCgroups, cdiFolders, mountRules, isShared };
    for (const name of unlessMissing(() => readdirSync(spareFolder)) ?? [])
      void sweeper.remove(join(spareFolder, name));
    try {
      const runtime = new Runtime();
      mkdirSync(spareFolder, { recursive: true, mode: 0o700 });
      const { folder, problem } = await runtime.probe(spareFolder);
      void sweeper.remove(folder);
      if (problem) throw new Error(problem);
      const cdi = await readGpuDevices(cdiFolders);
      for (const each of cdi.problems) log.warn(`a CDI file cannot be read: ${each}`);
      for (const { path } of allowed) if (!existsSync(path)) log.warn(`--allow-mount ${path}: there is no such path`);
      // A job may name the folder by either path.
      const mounts = allowed.flatMap((each) =>
        [...new Set([each.path, existsSync(each.path) ? realpathSync(each.path) : each.path])].map((path) => ({
          ...each,
          path,
        })),
      );
      return new WithImages(plain, host, {
        problem: null,
        mounts,
        registries: allowedRegistries,
        hasGpus: cdi.devices.size > 0,
      });
    } catch (error) {
      log.info(`this node runs no images: ${messageOf(error)}`);
      return new WithImages(plain, host, noImages(messageOf(error).slice(0, 1000)));
    }
  }

  get isolation() {
    return this.#plain.isolation;
  }

  get separation() {
    return this.#plain.separation;
  }

  identify(order: LaunchOrder) {
    // The node's first sandbox is then made while the image is pulled.
    if (order.launch.image && this.images.problem === null) void this.#forImages;
    return this.#plain.identify(order);
  }

  prepare(config: ContainerConfig, stopping: AbortSignal) {
    return config.image ? this.#forImages.prepare(config) : this.#plain.prepare(config, stopping);
  }

  recover(recovery: Recovery) {
    return (recovery.handle && "image" in recovery.handle ? this.#forImages : this.#plain).recover(recovery);
  }

  keepOnly(ids: ReadonlySet<string>) {
    this.#plain.keepOnly(ids);
  }

  isRunningIn(folder: ContainerFolder) {
    return this.#plain.isRunningIn(folder);
  }

  selfTest(folder: string) {
    return this.#plain.selfTest(folder);
  }

  /** Made on first use, since it keeps a sandbox waiting. */
  get #forImages(): ImageDriver {
    this.#imageDriver ??= new ImageDriver(this.#host, () => {
      this.#runtime ??= new Runtime();
      return this.#runtime;
    });
    return this.#imageDriver;
  }
}
