import { z } from "zod";
import { dockerHub, type ImageName } from "../../model/image-name.ts";
import { isLoopback } from "../../system/hosts.ts";
import { type ExternalResponse, type RequestOptions, requestExternal } from "../../system/http/download.ts";
import { NetworkFailure } from "../../system/http/failures.ts";
import { codeOf } from "../../util/errors.ts";
import { quote } from "../../util/wording.ts";
import { parseDocument, readDocument } from "./documents.ts";
import type { Credentials } from "./login.ts";
import { answerChallenge } from "./registry-auth.ts";

const errorsSchema = z.object({ errors: z.array(z.object({ message: z.string() })) });

/** The registries on loopback, each with its port, that had no TLS when they were last asked. */
const plainRegistries = new Set<string>();
const plainRegistriesKept = 1000;

export interface Access {
  name: ImageName;
  credentials: Credentials | undefined;
  /** True also for a config.json that has nothing for this registry. */
  hasLogin: boolean;
}

/** Where a repository's manifests and blobs are. */
function repositoryUrl({ registry, repository }: ImageName): URL {
  return new URL(`https://${registry === dockerHub ? "registry-1.docker.io" : registry}/v2/${repository}/`);
}

/** Requests for one repository with one login. It logs in when it is challenged, and again when its token has expired. */
export class RegistrySession {
  readonly #access: Access;
  #base: URL;
  #maySpeakHttp: boolean;
  #authorization: string | undefined;

  constructor(access: Access) {
    this.#access = access;
    this.#base = repositoryUrl(access.name);
    this.#maySpeakHttp = isLoopback(this.#base.hostname);
  }

  /** Gives any final answer, and throws a TransientFault for a passing one. */
  async request(path: string, options: RequestOptions, signal: AbortSignal): Promise<ExternalResponse> {
    const shown = this.#authorization;
    const answer = await this.#send(path, options, signal);
    const { statusCode, headers } = answer.response;
    // A server that a redirect led to must not choose where the login goes.
    if (statusCode !== 401 || answer.url.origin !== this.#base.origin) return answer;
    const { name, credentials } = this.#access;
    const challenged = { header: headers["www-authenticate"] ?? "", registry: this.#base, credentials };
    if (options.method === "HEAD") answer.response.resume();
    else answer.response.destroy();
    const authorization = await answerChallenge({ ...challenged, repository: name.repository }, signal);
    if (!authorization || authorization === shown) return answer;
    this.#authorization = authorization;
    return this.#send(path, options, signal);
  }

  /** For an answer that is no success. `missing` says what a 404 means. */
  async failureOf({ response, url }: ExternalResponse, missing: string): Promise<Error> {
    const { statusCode } = response;
    const message = await readDocument(response, "")
      .then((bytes) => parseDocument(bytes, errorsSchema, "").errors[0]?.message)
      .catch(() => undefined);
    const said = `${statusCode}${message ? `, ${quote(message)}` : ""}`;
    if (url.origin !== this.#base.origin)
      return new Error(`the registry redirects to ${url.host}, which answered ${said}`);
    if (statusCode === 404) return new Error(`${missing} (${said})`);
    if (statusCode !== 401 && statusCode !== 403) return new Error(`the registry answered ${said}`);
    // Most registries do not tell a stranger whether a repository exists.
    const { name, credentials, hasLogin } = this.#access;
    if (credentials) return new Error(`the registry refused the login, or has no such image (${said})`);
    const lack = hasLogin ? `the config.json has none for ${name.registry}` : "the job has none";
    return new Error(`the registry has no such image, or wants a login and ${lack} (${said})`);
  }

  async #send(path: string, options: RequestOptions, signal: AbortSignal): Promise<ExternalResponse> {
    const send = (base: URL): Promise<ExternalResponse> =>
      requestExternal(base.href + path, signal, { ...options, authorization: this.#authorization });
    if (!this.#maySpeakHttp) return send(this.#base);
    const { registry } = this.#access.name;
    const plain = new URL(`http://${registry}${this.#base.pathname}`);
    const known = plainRegistries.has(registry) && (await unlessTls(send(plain), plain));
    if (known) {
      [this.#base, this.#maySpeakHttp] = [plain, false];
      return known;
    }
    plainRegistries.delete(registry);
    const answer = await send(this.#base).catch(async (error) => {
      const code = codeOf(error.cause) ?? "";
      // With no port in the name, HTTP has another port than HTTPS.
      const hasNoTls = /^(EPROTO|ERR_SSL_)/.test(code) || (code === "ECONNREFUSED" && !this.#base.port);
      if (!hasNoTls) throw error;
      const plainAnswer = await send(plain);
      if (plainRegistries.size >= plainRegistriesKept) plainRegistries.clear();
      // Without a port, plain HTTP would go on answering after HTTPS had been added.
      if (this.#base.port) plainRegistries.add(registry);
      this.#base = plain;
      return plainAnswer;
    });
    this.#maySpeakHttp = false;
    return answer;
  }
}

/** Nothing, if the port may have gone over to TLS. Such a server drops a plain request, redirects it or answers 400. */
async function unlessTls(sent: Promise<ExternalResponse>, plain: URL): Promise<ExternalResponse | undefined> {
  const answer = await sent.catch((error) => {
    if (!(error.cause instanceof NetworkFailure) || error.cause.code === "ETIMEDOUT") throw error;
  });
  if (answer && answer.response.statusCode !== 400 && answer.url.origin === plain.origin) return answer;
  answer?.response.destroy();
  return undefined;
}
