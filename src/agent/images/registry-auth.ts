import { z } from "zod";
import { isLoopback } from "../../system/hosts.ts";
import { type RequestOptions, requestExternal } from "../../system/http/download.ts";
import { basicAuthorization } from "../../system/http/proxies.ts";
import { quote } from "../../util/wording.ts";
import { parseDocument, readDocument } from "./documents.ts";
import type { Credentials } from "./login.ts";

const tokenText = z.string().regex(/^[ -~]*$/);
const tokenSchema = z.object({ token: tokenText.nullish(), access_token: tokenText.nullish() });

interface Challenged {
  /** The WWW-Authenticate header of a 401 from the registry itself. */
  header: string;
  registry: URL;
  repository: string;
  credentials: Credentials | undefined;
}

/** The Authorization header that may satisfy the registry. Nothing, if there is none or the token service refuses. */
export async function answerChallenge(challenged: Challenged, signal: AbortSignal): Promise<string | undefined> {
  const { header, credentials } = challenged;
  const challenges = parseChallenges(header);
  const bearer = challenges.get("bearer");
  if (bearer && credentials?.kind === "registryToken") return `Bearer ${credentials.token}`;
  if (bearer) return fetchToken(bearer, challenged, signal);
  if (challenges.size > 0 && !challenges.has("basic"))
    throw new Error(
      `the registry asks for a login by ${quote([...challenges.keys()].join(", "))}, not Basic or Bearer`,
    );
  return credentials?.kind === "password" ? basicAuthorization(credentials) : undefined;
}

/** Each scheme with its parameters, all named in lower case. */
function parseChallenges(header: string): Map<string, Map<string, string>> {
  const challenges = new Map<string, Map<string, string>>();
  let parameters = new Map<string, string>();
  for (const [, word = "", quoted, bare] of header.matchAll(/([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g)) {
    const value = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (value === undefined) {
      parameters = new Map();
      challenges.set(word.toLowerCase(), parameters);
    } else parameters.set(word.toLowerCase(), value);
  }
  return challenges;
}

async function fetchToken(
  challenge: Map<string, string>,
  { registry, repository, credentials }: Challenged,
  signal: AbortSignal,
): Promise<string | undefined> {
  const realm = realmOf(challenge.get("realm") ?? "", registry);
  const service = challenge.get("service");
  const scope = challenge.get("scope") ?? `repository:${repository}:pull`;
  const wanted = { ...(service && { service }), scope };
  const options: RequestOptions = {};
  if (credentials?.kind === "identityToken") {
    const form = { ...wanted, grant_type: "refresh_token", client_id: "creel", refresh_token: credentials.token };
    options.method = "POST";
    options.headers = { "content-type": "application/x-www-form-urlencoded" };
    options.body = new URLSearchParams(form).toString();
  } else {
    for (const [key, value] of Object.entries(wanted)) realm.searchParams.set(key, value);
    if (credentials?.kind === "password") options.authorization = basicAuthorization(credentials);
  }
  const { response } = await requestExternal(realm.href, signal, options);
  const { statusCode = 0 } = response;
  if (statusCode !== 200) {
    response.destroy();
    // OAuth refuses a token with 400, and some services answer 404 for a repository that they do not know.
    if ([400, 401, 403, 404].includes(statusCode)) return undefined;
    throw new Error(`the registry's token service, ${realm.host}, answered ${statusCode}`);
  }
  const what = `the answer of the registry's token service, ${realm.host},`;
  const { token, access_token } = parseDocument(await readDocument(response, what), tokenSchema, what);
  if (!token && !access_token) throw new Error(`${what} has no token`);
  return `Bearer ${token || access_token}`;
}

function realmOf(text: string, registry: URL): URL {
  if (!URL.canParse(text)) throw new Error(`the registry's token service, ${quote(text)}, is not a URL`);
  const realm = new URL(text);
  // A registry elsewhere has no business with this machine's own plain ports.
  const isLocal = realm.protocol === "http:" && isLoopback(realm.hostname) && isLoopback(registry.hostname);
  if (realm.protocol === "https:" || isLocal) return realm;
  throw new Error(`the registry's token service, ${quote(`${realm.protocol}//${realm.host}`)}, does not use HTTPS`);
}
