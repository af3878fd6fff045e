import type { IncomingMessage } from "node:http";
import { requireRole } from "../../model/authorize.ts";
import { anonymousUser, type Caller, checkedUserName, type RequiredRole } from "../../model/caller.ts";
import { actingFor, requireDelegatedTo, withRights } from "../../model/caller-rights.ts";
import { Rejection } from "../../model/errors.ts";
import type { Settings } from "../../model/settings.ts";
import { hostNameIn, isLoopback } from "../../system/hosts.ts";
import type { AuthenticationService } from "../services.ts";
import type { HadoopTokens } from "./hadoop-tokens.ts";
import type { Tokens } from "./tokens.ts";

/** Without tokens, a client names its user in this header, percent-encoded. */
const userHeader = "creel-user";
/** A proxy user names the user for whom it acts in this one, or in Hadoop's parameter `doAs`. */
const actAsHeader = "creel-act-as";

/** Decides who a request is from, and whether that caller has the role that a route requires. */
export class Authenticator implements AuthenticationService {
  readonly #tokens: Tokens | undefined;
  readonly #hadoopTokens: HadoopTokens;
  readonly #cluster: { readonly settings: Settings };
  readonly #advertised: string | undefined;

  /** Without `tokens`, anyone who can reach the port may do anything. */
  constructor(
    tokens: Tokens | undefined,
    hadoopTokens: HadoopTokens,
    cluster: { readonly settings: Settings },
    advertised: string | undefined,
  ) {
    this.#cluster = cluster;
    this.#tokens = tokens;
    this.#hadoopTokens = hadoopTokens;
    this.#advertised = advertised?.toLowerCase();
  }

  /** With `delegable`, the file store's Hadoop tokens are taken too. */
  authenticate(request: IncomingMessage, requiredRole: RequiredRole, delegable = false): Caller {
    this.#refuseForeignPages(request);
    if (requiredRole === "open") return { user: anonymousUser, role: "user" };
    const delegation = delegable && /[?&]delegation=([^&]+)/i.exec(request.url ?? "")?.[1];
    const actsFor = proxiedName(request);
    if (delegation) {
      const caller = this.#hadoopTokens.storeCaller(delegation.replace(/(%3D)+$/i, ""));
      requireDelegatedTo(caller, actsFor ?? caller.user);
      return caller;
    }
    const [sender, { settings }] = [this.#senderOf(request), this.#cluster];
    const caller = actsFor === undefined ? withRights(sender, settings) : actingFor(sender, actsFor, settings);
    requireRole(caller, requiredRole);
    return caller;
  }

  #senderOf(request: IncomingMessage): Caller {
    const { user, secret } = credentialsOf(request);
    if (!this.#tokens)
      return { user: checkedUserName(nameIn(request, userHeader) ?? (user || anonymousUser)), role: "anyone" };
    if (secret === undefined) {
      throw new Rejection(
        "unauthenticated",
        "this server needs a token; set CREEL_TOKEN, or send it as a Bearer token or a Basic password",
      );
    }
    const caller = this.#tokens.identify(secret);
    if (!caller && secret.startsWith("creel_container_"))
      throw new Rejection("unauthenticated", "the container's token is wrong, or has ended with its application");
    if (!caller)
      throw new Rejection("unauthenticated", "the token is wrong, or has been revoked; ask an admin for a new one");
    return caller;
  }

  /** Whoever may submit can run commands, and any web page can make a browser send requests to localhost. */
  #refuseForeignPages({ headers: { host = "", origin } }: IncomingMessage): void {
    const hostName = hostNameIn(host);
    if (!this.#tokens && host !== "" && !isLoopback(hostName) && hostName !== this.#advertised) {
      throw new Rejection(
        "forbidden",
        "without tokens this server answers only to localhost and to its --advertise name, and the Host header is neither",
      );
    }
    if (origin !== undefined && origin.replace(/^https?:\/\//, "").toLowerCase() !== host.toLowerCase()) {
      throw new Rejection("forbidden", "requests from another web page's Origin are refused");
    }
  }
}

function credentialsOf({ headers }: IncomingMessage): { user?: string; secret?: string } {
  const [, scheme = "", value = ""] = /^(\w+) +(\S+) *$/.exec(headers.authorization ?? "") ?? [];
  if (scheme.toLowerCase() === "bearer") return { secret: value };
  if (scheme.toLowerCase() !== "basic") return {};
  const [user, ...password] = Buffer.from(value, "base64").toString().split(":");
  return { user, secret: password.join(":") };
}

/** A gateway adds its own `doAs` to a query that its user wrote, so two names are never settled by their order. */
function proxiedName(request: IncomingMessage): string | undefined {
  const query = /\?(.*)/s.exec(request.url ?? "")?.[1];
  const inQuery = [...new URLSearchParams(query)].flatMap(([name, value]) => (/^doas$/i.test(name) ? value : []));
  const [name, other] = new Set([nameIn(request, actAsHeader) ?? [], inQuery].flat());
  if (other !== undefined) throw new Rejection("invalid", "the request names several users to act for; give one");
  return name;
}

function nameIn({ headers }: IncomingMessage, header: string): string | undefined {
  const claim = headers[header];
  try {
    return typeof claim === "string" ? decodeURIComponent(claim) : undefined;
  } catch {
    throw new Rejection(
      "invalid",
      `the ${header.replace(/\b\w/g, (letter) => letter.toUpperCase())} header must be percent-encoded`,
    );
  }
}
