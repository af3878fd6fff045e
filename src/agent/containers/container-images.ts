import { EventEmitter, once } from "node:events";
import { existsSync, readFileSync, realpathSync, statSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import type { AgentMessage } from "../../link/agent-messages.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { type ImageSpec, type ImageSupport, imageNeedsOf, imageRefusal } from "../../model/image.ts";
import { formatImageName, imageNameOf } from "../../model/image-name.ts";
import { limits } from "../../model/limits.ts";
import { amountOf } from "../../model/resources.ts";
import { decodeText } from "../../util/text.ts";
import type { PreparedContainer } from "../drivers/driver.ts";
import type { Image, Images, PullProgress } from "../images/images.ts";
import type { RunAsAccount } from "../node/run-as.ts";

const progressEveryMs = 500;
/** A start on a guess costs a few milliseconds more, which it gains back only if the registry takes longer than this. */
const quickLookUpMs = 10;

function isPendingAfter(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, true);
    const settled = (): void => {
      clearTimeout(timer);
      resolve(false);
    };
    promise.then(settled, settled);
  });
}

export interface ImageUse {
  order: LaunchOrder;
  spec: ImageSpec;
  login: string | undefined;
  owner: RunAsAccount | undefined;
  stopping: AbortSignal;
  /** The image is kept until this fires. */
  ended: AbortSignal;
}

export interface ContainerImage extends Image {
  /** Set while the registry or the server may yet give another digest for the tag. It then gives that image, and otherwise nothing. */
  replacement?: Promise<Image | undefined>;
  /** The registry has not answered yet. */
  isGuess?: boolean;
}

/** Waits for the last word on an image that has been prepared for. If another has to run, the preparation is given up. */
export async function replacementOf(
  { replacement }: ContainerImage,
  prepared: PreparedContainer | undefined,
): Promise<Image | undefined> {
  const other = await replacement?.catch(async (error) => {
    await prepared?.cancel();
    throw error;
  });
  if (other) await prepared?.cancel();
  return other;
}

/** From the job's files, before the job may touch its folder. */
export function takeLogin(work: string, file: string, removes: boolean): string | undefined {
  const path = join(realpathSync(work), file);
  if (!existsSync(path)) return undefined;
  const subject = "the file with the registry's login";
  // An archive may have left a link to the node's own login, which the agent's rights could read.
  if (realpathSync(path) !== path || !statSync(path).isFile()) throw new Error(`${subject} is a link or a folder`);
  if (statSync(path).size > limits.secretBytes)
    throw new Error(`${subject} is above the limit of ${limits.secretBytes / 1024} KiB`);
  const login = decodeText(readFileSync(path));
  if (removes) unlinkSync(path);
  return login;
}

/** Gets containers their images, at the digests that the server has for their applications, and tells it how that goes. */
export class ContainerImages {
  readonly #store: Images;
  readonly #support: ImageSupport;
  readonly #send: (message: AgentMessage) => void;
  /** By container: what this node has found for a tag, until the server has answered. */
  readonly #proposed = new Map<string, AgentMessage>();
  readonly #answers = new EventEmitter().setMaxListeners(0);
  /** The applications whose pull has just been reported, for all their containers here. */
  readonly #reported = new Set<string>();
  #announced: readonly string[] | undefined;

  constructor(store: Images, support: ImageSupport, send: (message: AgentMessage) => void) {
    this.#store = store;
    this.#support = support;
    this.#send = send;
  }

  /** What a new connection has to be told. */
  get helloMessages(): AgentMessage[] {
    const { present } = this.#store;
    this.#announced = present;
    return [{ kind: "images", present }, ...this.#proposed.values()];
  }

  announceChanges(): void {
    const { present } = this.#store;
    if (present !== this.#announced) this.#send({ kind: "images", present });
    this.#announced = present;
  }

  answered(containerId: string, digest: string): void {
    this.#answers.emit(containerId, digest);
  }

  async open({ order, spec, login, owner, stopping, ended }: ImageUse): Promise<ContainerImage> {
    // An AM or a framework chooses a worker's image only after it has been placed.
    const refusal = imageRefusal(imageNeedsOf(spec, amountOf(order.resources, "gpus")), this.#support);
    if (refusal) throw new Error(`cannot run the image ${spec.name}: this node ${refusal}`);
    const request = { name: imageNameOf(spec.name), login, stopping };
    const report = (progress: PullProgress): void => this.#report(order, progress);
    const open = async (digest: string, until = ended): Promise<Image> => {
      const image = await this.#store.open({ ...request, digest, owner }, report, until);
      this.announceChanges();
      return image;
    };
    if (order.imageDigest) return open(order.imageDigest);
    // A launch may fail before it asks for the answer.
    const wanted = AbortSignal.any([stopping, ended]);
    const lookUp = this.#store.resolve({ ...request, stopping: wanted }, report);
    const agreeOn = (found: string): Promise<string> => this.#agreeOn(order.id, found, wanted);
    const openTentatively = async (expected: string, settle: () => Promise<string>): Promise<ContainerImage> => {
      // A container that runs another image must not keep this one in the node's cache.
      const kept = new AbortController();
      ended.addEventListener("abort", () => kept.abort("ended"));
      const image = await open(expected, kept.signal);
      const replacement = settle().then((digest) => {
        if (digest === expected) return undefined;
        kept.abort("replaced");
        return open(digest);
      });
      replacement.catch(() => {});
      return { ...image, replacement };
    };
    // A tag seldom moves, so while a slow registry is asked, the container is prepared for the tag's last image.
    const last = (await isPendingAfter(lookUp, quickLookUpMs)) && (await this.#store.lastResolved(request));
    const guess = last && (await openTentatively(last, () => lookUp.then(agreeOn)).catch(() => {}));
    if (guess) return { ...guess, isGuess: true };
    const found = await lookUp;
    const isHere = this.#store.present.includes(formatImageName({ ...request.name, digest: found }));
    // The server nearly always agrees, so the container is prepared while it stores that.
    return isHere ? openTentatively(found, () => agreeOn(found)) : open(await agreeOn(found));
  }

  async #agreeOn(containerId: string, digest: string, signal: AbortSignal): Promise<string> {
    const message = { kind: "imageResolved", containerId, digest } as const;
    this.#proposed.set(containerId, message);
    this.#send(message);
    const [agreed] = await once(this.#answers, containerId, { signal }).finally(() =>
      this.#proposed.delete(containerId),
    );
    return agreed;
  }

  #report({ id, appId }: LaunchOrder, { doneBytes, totalBytes, problem }: PullProgress): void {
    // The last report would otherwise be missed, and unpacking can take long.
    const key = `${appId} ${problem ?? doneBytes === totalBytes}`;
    if (this.#reported.has(key)) return;
    this.#reported.add(key);
    setTimeout(() => this.#reported.delete(key), progressEveryMs);
    this.#send({ kind: "imagePull", containerId: id, doneBytes, totalBytes, problem: problem?.slice(0, 1000) });
  }
}
