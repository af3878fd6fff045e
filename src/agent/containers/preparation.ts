import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { HadoopAccess, LaunchSecrets } from "../../link/protocol.ts";
import type { LaunchOrder } from "../../model/container.ts";
import type { HdfsMap } from "../../model/hdfs.ts";
import { isYarnLaunch } from "../../model/launch.ts";
import type { ContainerSecrets } from "../../model/secrets.ts";
import type { AgentContext } from "../context.ts";
import type { JobIdentity, PreparedContainer } from "../drivers/driver.ts";
import { withFlinkTls } from "../hadoop/flink-tls.ts";
import { namesInImage } from "../node/gpus/gpus.ts";
import { withCheckpoint } from "../outputs/checkpoint.ts";
import type { ContainerFolder, StartRecord } from "./container-folder.ts";
import { type ContainerImage, replacementOf, takeLogin } from "./container-images.ts";
import { containerEnvironment } from "./environment.ts";
import { defaultMaxProcesses } from "./limits.ts";
import { writeSecretFiles } from "./secret-files.ts";
import { kindOf } from "./spares.ts";
import { withJvmSize } from "./thread-pools.ts";

type Localised = Pick<StartRecord, "cacheEntries" | "filesMs">;
type Fetched = Localised & { image?: ContainerImage };
type Access = Pick<HadoopAccess, "servers"> & { tokenFile: string | undefined; secrets: ContainerSecrets };

export interface ReadyToStart {
  /** With what Flink and Spark's shuffle service have added. */
  order: LaunchOrder;
  identity: JobIdentity;
  hasEntrypoint: boolean;
  facts: Localised & Pick<StartRecord, "maxProcesses">;
  /** The caller must start it or cancel it. */
  prepared: PreparedContainer;
}

/** All that comes before one container's command starts: its folder, files, image, secrets and variables. */
export class Preparation {
  readonly #folder: ContainerFolder;
  readonly #context: AgentContext;
  readonly #stopping: AbortSignal;
  readonly #ended: AbortSignal;
  #isFetching = false;
  #kind: string | undefined;

  /** `stopping` calls the preparation off. What it has fetched is kept in the node's cache until `ended`. */
  constructor(folder: ContainerFolder, context: AgentContext, stopping: AbortSignal, ended: AbortSignal) {
    this.#folder = folder;
    this.#context = context;
    this.#stopping = stopping;
    this.#ended = ended;
  }

  /** A failure is then the job's, unless it is plainly the machine's. */
  get isFetching(): boolean {
    return this.#isFetching;
  }

  /** The kind of container with which it may exchange its folder. */
  get kind(): string | undefined {
    return this.#kind;
  }

  async run(
    order: LaunchOrder,
    { credentials, servers, hdfs = {} }: HadoopAccess,
    secrets: LaunchSecrets,
  ): Promise<ReadyToStart> {
    const { faults, driver } = this.#context;
    const isYarn = isYarnLaunch(order.launch);
    if ("refusal" in secrets) throw new Error(secrets.refusal);
    const identity = await driver.identify(order);
    this.#kind = identity.account ? undefined : kindOf(order);
    this.#folder.create(isYarn, identity.account, this.#context.usedFolders.moveTo(this.#folder, this.#kind));
    const needs = withCheckpoint(order);
    this.#isFetching = needs.launch.files.length > 0 || order.launch.image !== undefined;
    const files = this.#isFetching
      ? await this.#fetch(needs, identity, secrets, hdfs)
      : { cacheEntries: [], filesMs: 0 };
    if (isYarn) order = await withFlinkTls(order, this.#folder.work, secrets);
    this.#isFetching = false;
    const gpus = order.ports.length + order.gpus.length > 0 ? await faults.requireDevices(order) : undefined;
    this.#stopping.throwIfAborted();
    if (isYarn) this.#context.hadoop.pointTo(servers);
    writeSecretFiles(this.#folder, secrets.files);
    const tokenFile = credentials && this.#folder.writeCredentials(credentials, isYarn);
    const checkpoint = order.launch.outputs?.checkpoint;
    if (checkpoint !== undefined) mkdirSync(join(this.#folder.work, checkpoint), { recursive: true });
    this.#folder.openToJob();
    return this.#prepareCommand(order, identity, files, { servers, tokenFile, secrets }, gpus);
  }

  /** Its files and its image come at the same time. The first failure ends both, and nothing is still written after it. */
  async #fetch(order: LaunchOrder, identity: JobIdentity, secrets: ContainerSecrets, hdfs: HdfsMap): Promise<Fetched> {
    const began = performance.now();
    const { localiser, images } = this.#context;
    const failure = new AbortController();
    const [stopping, ended] = [AbortSignal.any([this.#stopping, failure.signal]), this.#ended];
    const fail = (error: unknown): undefined => void failure.abort(error);
    const { work } = this.#folder;
    const files = localiser
      .localise(order, identity, { secrets: secrets.variables, hdfs }, work, stopping, ended)
      .catch(fail);
    const spec = order.launch.image;
    const pull = async (): Promise<ContainerImage | undefined> => {
      if (!spec) return undefined;
      const login =
        spec.loginFile !== undefined && (await files)
          ? takeLogin(work, spec.loginFile, spec.hidesLoginFile === true)
          : secrets.imageLogin;
      stopping.throwIfAborted();
      return images.open({ order, spec, login, owner: identity.account, stopping, ended });
    };
    const [cacheEntries = [], image] = await Promise.all([files, pull().catch(fail)]);
    stopping.throwIfAborted();
    return { cacheEntries, image, filesMs: Math.round(performance.now() - began) };
  }

  async #prepareCommand(
    order: LaunchOrder,
    identity: JobIdentity,
    { image, ...files }: Fetched,
    access: Access,
    gpus = this.#context.gpus.none,
  ): Promise<ReadyToStart> {
    const folder = this.#folder;
    const { node, driver, appFolders, hadoop, localiser, temporaryLinks, inheritedVariables } = this.#context;
    const { servers, tokenFile, secrets } = access;
    const { work, logs } = folder;
    const local = folder.local ? [folder.local] : appFolders.open(order.appId, identity.account);
    if (order.launch.serviceData) {
      this.#context.shuffleApps.admit(order.appId, order.launch.serviceData, order.user);
      order = await this.#context.sparkShuffle.prepare(order);
    }
    const variables = containerEnvironment(order, {
      node,
      work,
      logs,
      local,
      temporary: image ? "/tmp" : temporaryLinks?.open(folder, identity.account),
      gpus: image ? namesInImage(gpus) : gpus.names,
      inherited: inheritedVariables,
      servers,
      tokenFile,
      forYarn: image ? { ...hadoop.variables, HADOOP_CONF_DIR: hadoop.folder } : hadoop.variables,
      ofImage: image?.env,
    });
    const maxProcesses = this.#context.maxProcesses ?? defaultMaxProcesses(order.resources);
    const sharedFolders = {
      readOnly: [
        ...localiser.linkedFolders(files.cacheEntries),
        ...(folder.local ? [] : [hadoop.folder]),
        // An image shows nothing of the node's unasked.
        ...(image
          ? [inheritedVariables.NODE_EXTRA_CA_CERTS ?? [], tokenFile?.startsWith(work) ? [] : (tokenFile ?? [])].flat()
          : []),
      ],
      writable: folder.local ? [] : local,
    };
    const preparing = driver.prepare(
      {
        ...withJvmSize(order, image, [variables, secrets.variables]),
        identity,
        folder,
        variables,
        secrets: secrets.variables,
        sharedFolders,
        closedDevices: gpus.closedDevices,
        maxProcesses,
        isTentative: image?.isGuess,
        gpuNames: gpus.cdiNames,
      },
      this.#stopping,
    );
    if (image?.replacement) {
      // Its failure counts only if the image stands.
      const tentative = await preparing.catch(() => undefined);
      const began = performance.now();
      this.#isFetching = true;
      const replacement = await replacementOf(image, tentative);
      this.#isFetching = false;
      files.filesMs += Math.round(performance.now() - began);
      if (replacement) return this.#prepareCommand(order, identity, { ...files, image: replacement }, access, gpus);
    }
    const prepared = await preparing;
    const cacheEntries = [...files.cacheEntries, ...(image?.cacheEntries ?? [])];
    const hasEntrypoint = (image?.entrypoint.length ?? 0) > 0;
    return { order, identity, hasEntrypoint, facts: { ...files, cacheEntries, maxProcesses }, prepared };
  }
}
