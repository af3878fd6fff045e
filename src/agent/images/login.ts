import { z } from "zod";
import { type ImageName, registryNamed } from "../../model/image-name.ts";
import { quote } from "../../util/wording.ts";

export type Credentials =
  | { kind: "password"; username: string; password: string }
  /** An OAuth refresh token, for the registry's token service. */
  | { kind: "identityToken"; token: string }
  /** Is shown to the registry as it is. */
  | { kind: "registryToken"; token: string };

const text = z.string().nullish();
const authSchema = z.object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text });
const configSchema = z.object({
  auths: z.record(z.string(), authSchema).nullish(),
  credsStore: text,
  credHelpers: z.record(z.string(), z.string()).nullish(),
});

const forms = "its login must be USER:PASSWORD, or a Docker config.json";

/** Nothing, if the login is a config.json that has none for this image. No message shows any of the login. */
export function credentialsFor(name: ImageName, login: string | undefined): Credentials | undefined {
  if (login === undefined) return undefined;
  // This also drops a byte-order mark.
  const trimmed = login.trim();
  // A damaged config.json must not pass for a password, or one registry would be sent the logins of all.
  if (!/^\{|"auths"/.test(trimmed)) return userAndPassword(trimmed, forms);
  const { auths, credsStore, credHelpers } = parseConfig(trimmed);
  const [credentials] = valuesFor(name, auths ?? {}).flatMap((auth) => credentialsIn(auth) ?? []);
  if (credentials) return credentials;
  const helper = valuesFor(name, credHelpers ?? {})[0] ?? credsStore;
  if (helper)
    throw new Error(
      `its login leaves ${name.registry} to the credential helper ${quote(`docker-credential-${helper}`)}, ` +
        "and Creel runs no helpers; store USER:PASSWORD in the secret instead",
    );
  if (!auths) throw new Error(`${forms}, which has "auths"`);
  return undefined;
}

function parseConfig(login: string): z.infer<typeof configSchema> {
  let json: unknown;
  try {
    json = JSON.parse(login);
  } catch {
    throw new Error("its login looks like a Docker config.json, but is not valid JSON");
  }
  const { data, error } = configSchema.safeParse(json);
  if (data) return data;
  throw new Error(
    `its login is no Docker config.json: ${quote(error.issues[0]?.path.join(".") ?? "")} has the wrong type`,
  );
}

/** The closest match first. A key is a host, a URL whose path means nothing, or as in Podman a host and a namespace. */
function valuesFor<T>({ registry, repository }: ImageName, byKey: Record<string, T>): T[] {
  const matches = Object.entries(byKey).flatMap(([key, value]) => {
    const [, scheme, host = "", path = ""] = /^(https?:\/\/)?([^/]*)\/?(.*?)\/?$/s.exec(key) ?? [];
    const namespace = scheme || /^(v[12])?$/.test(path) ? "" : `${path}/`;
    return registryNamed(host) === registry && `${repository}/`.startsWith(namespace) ? { namespace, value } : [];
  });
  return matches.sort((a, b) => b.namespace.length - a.namespace.length).map(({ value }) => value);
}

function credentialsIn(entry: z.infer<typeof authSchema>): Credentials | undefined {
  const { auth, username, password, identitytoken, registrytoken } = entry;
  if (registrytoken) return { kind: "registryToken", token: registrytoken };
  if (identitytoken) return { kind: "identityToken", token: identitytoken };
  // `echo USER:PASSWORD | base64` encodes a newline too.
  const decoded = auth && Buffer.from(auth, "base64").toString().trimEnd();
  if (auth) return userAndPassword(decoded || "", 'the "auth" in its login must be USER:PASSWORD in base64');
  return username && password ? { kind: "password", username, password } : undefined;
}

/** The password may have colons and lines of its own, as a service account's JSON key has. */
function userAndPassword(pair: string, problem: string): Credentials {
  const [, username, password] = /^([^:\n]*):(.+)$/s.exec(pair) ?? [];
  if (username === undefined || password === undefined) throw new Error(problem);
  return { kind: "password", username, password };
}
