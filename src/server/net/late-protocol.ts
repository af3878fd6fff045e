import type { Duplex } from "node:stream";
import type { Logger } from "pino";

/** A protocol with a port of its own, whose code is loaded at its first connection. */
export class LateProtocol<Protocol> {
  readonly #load: () => Promise<Protocol>;
  readonly #log: Logger;
  #loading: Promise<Protocol> | undefined;
  #loaded: Protocol | undefined;

  constructor(load: () => Promise<Protocol>, log: Logger) {
    this.#load = load;
    this.#log = log;
  }

  serve(connection: Duplex, handOver: (protocol: Protocol) => void): void {
    if (this.#loaded) {
      handOver(this.#loaded);
      return;
    }
    connection.on("error", () => {});
    this.#loading ??= this.#load();
    this.#loading.then(
      (protocol) => {
        this.#loaded = protocol;
        // The protocol would never hear of a close that came before it.
        if (!connection.destroyed) handOver(protocol);
      },
      (err) => {
        // The cause may pass, as a lack of descriptors does.
        this.#loading = undefined;
        this.#log.error({ err }, "could not load a protocol's code");
        connection.destroy();
      },
    );
  }
}
