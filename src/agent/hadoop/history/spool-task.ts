/** What history-spool-main.ts reads on its standard input. Descriptor 3 is the AM's connection, and 4 an empty file. */
export interface SpoolTask {
  servers: readonly string[];
  trustAnyCertificate: boolean;
  /** What the server has put before the request's own path. */
  prefix: string;
  /** In base64, what the agent has already read from the connection. */
  first: string;
}
