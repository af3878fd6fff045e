import type { IncomingMessage } from "node:http";
import { userInfo } from "node:os";
import { connectionKeys } from "./connection.ts";
import type { CreelClientOptions } from "./creel-types.ts";
import { CreelError, refuseUnknownKeys } from "./errors.ts";
import { type ActiveRoute, type ApiAdapter, type ApiRequest, isRecord, Transport } from "./transport.ts";

const adapter: ApiAdapter = {
  hasReadyz: true,
  explain(body) {
    const error = isRecord(body) && body.error;
    if (!isRecord(error) || typeof error.message !== "string") return undefined;
    // Every other code follows from the status.
    return {
      message: error.message,
      code: error.code === "unknownQueue" || error.code === "cacheFull" ? error.code : undefined,
    };
  },
};

/** Calls under /creel/v1, as one user. */
export class CreelApi {
  readonly #transport: Transport;
  readonly #headers: Record<string, string>;

  constructor(options: CreelClientOptions) {
    if (!isRecord(options)) throw new CreelError("invalid", 'CreelClient needs options, such as { url: "http://…" }');
    refuseUnknownKeys("CreelClient's options", options, [...connectionKeys, "user", "actAs"]);
    if (options.user !== undefined && options.token !== undefined) {
      throw new CreelError("invalid", "give token or user, not both: a token belongs to one user");
    }
    this.#transport = new Transport(options, adapter);
    const user = options.user ?? options.basicAuth?.username ?? systemUser();
    this.#headers = {
      ...(user !== undefined && { "creel-user": encodeURIComponent(user) }),
      ...(options.actAs !== undefined && { "creel-act-as": encodeURIComponent(options.actAs) }),
    };
  }

  /** `member` is one that the reply must have, which tells it from some other server's. */
  json<T extends object>(call: ApiRequest, member?: keyof T & string): Promise<T> {
    const read = (body: unknown) =>
      isRecord(body) && (member === undefined || member in body) ? (body as T) : undefined;
    return this.#transport.json(this.#complete(call), "a reply of Creel's", read);
  }

  /** For a reply that is one list under one name. */
  async list<T>(call: ApiRequest, name: string): Promise<T[]> {
    return (await this.json<Record<string, T[]>>(call, name))[name] ?? [];
  }

  stream(call: ApiRequest): Promise<IncomingMessage> {
    return this.#transport.stream(this.#complete(call));
  }

  activeRoute(path: string): ActiveRoute {
    return this.#transport.activeRoute(`creel/v1/${path}`);
  }

  #complete(call: ApiRequest): ApiRequest {
    return { ...call, path: `creel/v1/${call.path}`, headers: { ...this.#headers, ...call.headers } };
  }
}

function systemUser(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    return process.env.USER || undefined; // A container's uid may have no name.
  }
}

export const appPath = (id: string): string => `apps/${segment("an application id", id)}`;
export const containerPath = (id: string): string => `containers/${segment("a container id", id)}`;

/** One part of a path. URLs resolve dots even when they are escaped, so those would name another route. */
export function segment(what: string, text: string): string {
  if (typeof text === "string" && !/^\.{0,2}$/.test(text)) return encodeURIComponent(text);
  throw new CreelError("invalid", `${JSON.stringify(text)} is not ${what}`);
}
