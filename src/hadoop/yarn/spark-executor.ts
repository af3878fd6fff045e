import { type LaunchSpec, wordsOf } from "../../model/launch.ts";

/** Spark puts the settings that an executor needs before it can reach its driver on its command line: ports, network and authentication. */

const mainClass = /(?<=^|\s)[\w.]*YarnCoarseGrainedExecutorBackend\b/;

export const defaultShufflePort = 7337;

/** Nothing, for a command that starts no executor. As for Java, the last value of a name counts. */
export function settingsOfExecutor({ command }: LaunchSpec): Map<string, string> | undefined {
  const text = wordsOf(command).join(" ");
  if (!mainClass.test(text)) return undefined;
  return new Map(
    [...text.matchAll(/-D(spark\.[\w.]{1,200})=([^\s']*)/g)].map(([, name = "", value = ""]) => [name, value]),
  );
}

/** These come after the executor's own. */
export function withExecutorSettings(launch: LaunchSpec, settings: Record<string, number | boolean>): LaunchSpec {
  const { command } = launch;
  if (command.kind !== "yarn") return launch;
  const options = Object.entries(settings).map(([name, value]) => `-D${name}=${value}`);
  const text = command.text.replace(mainClass, (name) => [...options, name].join(" "));
  return { ...launch, command: { ...command, text } };
}

/** Why this executor could not use the node's shuffle service, if it has asked for that and could not. */
export function shuffleServiceProblem(launch: LaunchSpec, hasTokens: boolean): string | undefined {
  const base64 = launch.serviceData?.spark_shuffle;
  if (base64 === undefined) return undefined;
  const settings = settingsOfExecutor(launch);
  const setting = (name: string): string | undefined => settings?.get(name)?.toLowerCase();
  const unsupported = (name: string, fix: string): string => `the shuffle service does not support ${name}; ${fix}`;

  // With this setting, a JSON object takes the place of the secret.
  const noRecovery = "spark.yarn.shuffle.server.recovery.disabled";
  if (Buffer.from(base64, "base64").includes(`"${noRecovery}"`)) return unsupported(noRecovery, "set it to false");
  if (hasTokens && (base64 === "" || setting("spark.authenticate") === "false"))
    return (
      "without spark.authenticate, any user could read this application's blocks from the shuffle service; " +
      "set it to true, or set spark.shuffle.service.enabled=false"
    );
  const useAes = "set it to false, and spark.network.crypto.enabled to true";
  if (setting("spark.ssl.rpc.enabled") === "true") return unsupported("spark.ssl.rpc.enabled", useAes);
  if (setting("spark.authenticate") !== "true") return undefined;
  if (setting("spark.network.crypto.enabled") !== "true") {
    const sasl = "spark.authenticate.enableSaslEncryption";
    return setting(sasl) === "true" ? unsupported(sasl, useAes) : undefined;
  }
  for (const [name, usual] of [
    ["spark.network.crypto.authEngineVersion", "1"],
    ["spark.network.crypto.cipher", "AES/CTR/NoPadding"],
  ] as const)
    if ((setting(name) ?? usual.toLowerCase()) !== usual.toLowerCase())
      return unsupported(`this value of ${name}`, `leave it at Spark's default, ${usual}`);
  return undefined;
}
