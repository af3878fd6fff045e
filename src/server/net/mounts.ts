import type { IncomingMessage, ServerResponse } from "node:http";
import type { FastifyInstance } from "fastify";

type AddRoutes = (http: FastifyInstance) => unknown;

interface Mount {
  paths: RegExp;
  load(): Promise<AddRoutes>;
  loading?: Promise<FastifyInstance>;
  loaded?: FastifyInstance;
}

/** A request may name its target with the scheme and host, as it would to a proxy. */
const pathOf = ({ url = "" }: IncomingMessage): string => (url[0] === "/" ? url : url.replace(/^https?:\/\/[^/]*/, ""));

/**
 * Protocols whose code is loaded, and whose routes are built, at their first request. Fastify takes no routes once it listens,
 * so each has an instance of its own, which gets its requests from the port of the main one.
 */
export class Mounts {
  readonly #mounts: Mount[] = [];
  readonly #newInstance: () => FastifyInstance;

  constructor(main: FastifyInstance, newInstance: () => FastifyInstance) {
    this.#newInstance = newInstance;
    main.server.removeAllListeners("request").on("request", (request: IncomingMessage, response: ServerResponse) => {
      const path = pathOf(request);
      const mount = this.#mounts.find(({ paths }) => paths.test(path));
      const instance = mount ? mount.loaded : main;
      if (instance) return instance.routing(request, response);
      this.#load(mount as Mount).then(
        // A handler would never hear of a close that came before it.
        (loaded) => request.socket.destroyed || loaded.routing(request, response),
        (err) => {
          main.log.error({ err }, "could not load a protocol's code");
          response.writeHead(503, { connection: "close" }).end();
        },
      );
    });
  }

  add(paths: RegExp, load: () => Promise<AddRoutes>): void {
    this.#mounts.push({ paths, load });
  }

  async loadAll(): Promise<void> {
    for (const mount of this.#mounts) await this.#load(mount);
  }

  #load(mount: Mount): Promise<FastifyInstance> {
    mount.loading ??= this.#build(mount).catch((error) => {
      // The cause may pass, as a lack of descriptors does.
      mount.loading = undefined;
      throw error;
    });
    return mount.loading;
  }

  async #build(mount: Mount): Promise<FastifyInstance> {
    const addRoutes = await mount.load();
    const http = this.#newInstance();
    http.addHook("onRoute", ({ url }) => {
      if (!mount.paths.test(url)) throw new Error(`no request would reach ${url}, which is outside ${mount.paths}`);
    });
    http.register(async (scope) => void (await addRoutes(scope)));
    await http.ready();
    mount.loaded = http;
    return http;
  }
}
