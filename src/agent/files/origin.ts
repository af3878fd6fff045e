import type { DownloadRetryPolicy } from "../../system/http/retries.ts";

/** A source that has been looked up, and may now be read. */
export interface Origin {
  /** Whatever was fetched under this name will do, without another look at the source. */
  name: string;
  /** Fetches with the same address are shared while they run. Default: `name`. */
  address?: string;
  /** Set where the source itself names its checksum. */
  sha256?: string;
  /** Its bytes are then a tar of the folder. */
  isFolder?: boolean;
  /** Where the source can say whether every user may read it. */
  mayAllRead?(signal: AbortSignal): Promise<boolean>;
  /**
   * `isCached` lets a source skip bytes of a version that the node has, and `retries` lets it resume them. After a
   * TransientFault, from here or from the bytes, it is opened again. The signal also fires when the bytes are left unread.
   */
  open(
    signal: AbortSignal,
    isCached: (version: string) => boolean,
    retries: DownloadRetryPolicy,
  ): Promise<OpenedOrigin>;
}

export interface OpenedOrigin {
  /** Equal only for equal bytes, where the source can promise that. */
  version?: string;
  /** Left out when the version is cached. It must throw rather than end early. */
  bytes?: AsyncIterable<Buffer>;
}

export function requireModifiedAt(actual: number, expected: number | null): void {
  if (expected === null || actual === expected) return;
  throw new Error(
    `it has changed since it was submitted: its modification time is ${actual}, and ${expected} was expected`,
  );
}
