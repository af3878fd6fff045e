import { storePassword, userKeyStore } from "../../hadoop/security/key-store.ts";

/** Spark looks the variable up where its driver runs, which may be the client or a container. */
const keyStore = `\${env:${userKeyStore.variable}}`;

const uiTls = Object.entries({
  enabled: true,
  needClientAuth: true,
  keyStore,
  keyStorePassword: storePassword,
  trustStore: keyStore,
  trustStorePassword: storePassword,
}).map(([name, value]) => [`spark.ssl.ui.${name}`, value] as const);

const userNameOption = /(?<=^|\s)-Duser\.name=(\\.|"[^"]*"|'[^']*'|\S)*\s*/g;

/** Spark's launcher splits its options much as a shell does. */
const escaped = (value: string): string => value.replace(/[\s"'\\]/g, "\\$&");

/**
 * Spark's driver and executors listen on the nodes' network, and by default run code for whoever connects. Its UI believes
 * whatever comes from the server's address, where jobs may run too. Java's properties are Spark's lowest layer of settings, so
 * the user's own, here or anywhere else, come before these.
 */
export function withSparkDefaults(earlier: string, user: string, secure: boolean): string {
  // Spark lets its own user in, but would not know a name such as ana@corp in the form in which the proxy gives it.
  const proxied = encodeURIComponent(user);
  const options = earlier.replace(/-Dspark\.admin\.acls=[^\s,]*%[^\s,]*( |$)/, "").replace(userNameOption, "");
  const settings = {
    // Spark puts this name in the application's ACLs, and the local account's may be another Creel user's.
    "user.name": escaped(user),
    "spark.authenticate": true,
    "spark.acls.enable": true,
    ...Object.fromEntries(uiTls),
    ...(secure && { "spark.network.crypto.enabled": true }),
    ...(proxied !== user && { "spark.admin.acls": escaped(proxied) }),
  };
  const unset = Object.entries(settings).filter(([name]) => !options.includes(`-D${name}=`));
  return [...unset.map(([name, value]) => `-D${name}=${value}`), options].join(" ").trim();
}

/** For a cluster without tokens, whose containers have no key store. */
export function withoutUiTls(earlier: string): string {
  if (!earlier.includes(keyStore)) return earlier;
  const added = uiTls.map(([name, value]) => `-D${name}=${value}`);
  return earlier
    .replace(userNameOption, "")
    .split(" ")
    .filter((word) => !added.includes(word))
    .join(" ");
}
