import type { ImageName } from "../../model/image-name.ts";

export interface ImageRequest {
  name: ImageName;
  /** A secret's text: `USER:PASSWORD`, or a Docker `config.json`. */
  login: string | undefined;
  /** Gives this caller up, and the pull too if nobody else wants it. */
  stopping: AbortSignal;
}

export interface OpenRequest extends ImageRequest {
  digest: string;
  owner?: { uid: number; gid: number };
}

/** Of the layers that the node lacks, as the registry sends them. */
export interface PullProgress {
  doneBytes: number;
  totalBytes: number;
  /** A fault of the registry or the network that is being waited out. */
  problem?: string;
}

/** An image that is whole on this node's disk. Only the agent can reach its folders, and nothing may write to them. */
export interface Image {
  /** The layers, merged. Every account may read each file and enter each folder. */
  tree: string;
  /** With an `owner`: the same folders with no files, which are that account's. An overlay puts them above the tree. */
  ownedFolders: string | undefined;
  entrypoint: string[];
  cmd: string[];
  env: Record<string, string>;
  workingDir: string | undefined;
  /** Left out for SIGTERM. */
  stopSignal?: number;
  /** Its entries in the node's cache, which a later agent has to keep. */
  cacheEntries: string[];
}

/** The node's images. Each method throws an error that names the image and the cause. */
export interface Images {
  /** The digest that the name's tag has now: an index's, if it names one. */
  resolve(request: ImageRequest, onProgress?: (progress: PullProgress) => void): Promise<string>;

  /** What `resolve` last gave for this tag and login, if `open` could give that image without asking the registry. */
  lastResolved(request: ImageRequest): Promise<string | undefined>;

  /**
   * Pulls what the node lacks, after proving that this login may pull the image. It is kept until `until` fires.
   * `onProgress` is called only while something is being pulled.
   */
  open(request: OpenRequest, onProgress: (progress: PullProgress) => void, until: AbortSignal): Promise<Image>;

  /** By `formatImageName`, with a tag and with a digest, the images that are whole here. The array is new only after a change. */
  readonly present: readonly string[];
}
