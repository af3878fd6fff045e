/** A ready instance of a named service, as load balancers and scrapers need to know it. */
export interface ReadyInstance {
  containerId: string;
  index: number;
  node: string;
  rack: string;
  host: string;
  /** At least one. Traffic goes to the first. */
  ports: readonly [number, ...number[]];
}

/** A named service. It is listed for as long as its job exists, whether or not it runs. */
export interface ListedService {
  name: string;
  user: string;
  queue: string;
  tags: readonly string[];
  /** Null when it has been killed or has failed. */
  appId: string | null;
  /** In any of the versions that are in use. */
  hasPort: boolean;
  /** The server's ports that lead to it. While a deploy changes `expose`, there are two. */
  expose: readonly number[];
}
