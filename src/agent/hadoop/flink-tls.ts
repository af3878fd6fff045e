import { mutualTlsSettings, readFlinkConfig } from "../../hadoop/files/flink-config.ts";
import { userKeyStore } from "../../hadoop/security/key-store.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { invalid } from "../../model/errors.ts";
import type { ContainerSecrets } from "../../model/secrets.ts";

const entryPoint = /(?<=\s)org\.apache\.flink\.yarn\.entrypoint\.Yarn\w+Entry[Pp]oint(?=\s|$)/;
const pythonDriver = "org.apache.flink.client.python.PythonDriver";
const allowsGateway = "creel.allow-open-python-gateway";

/**
 * By default Flink runs code for whoever dials its ports. So its JobManager is told to ask for its user's key, and passes
 * these settings on to its TaskManagers. Call when the job's files are in `work`, and before the job may touch them.
 */
export async function withFlinkTls(order: LaunchOrder, work: string, secrets: ContainerSecrets): Promise<LaunchOrder> {
  const { command } = order.launch;
  const hasKeyStore = secrets.files.some(({ path }) => path === userKeyStore.name);
  if (!order.isAm || !hasKeyStore || command.kind !== "yarn" || !entryPoint.test(command.text)) return order;
  const own = (await readFlinkConfig(work))?.settings ?? {};
  if (own["$internal.application.main"] === pythonDriver && own[allowsGateway]?.toLowerCase() !== "true")
    throw invalid(
      "PyFlink in application mode opens a Py4J gateway with no token, through which any job on the node could run " +
        `code as you; if you trust all of the cluster's users, submit it with -D${allowsGateway}=true`,
    );
  const flags = Object.entries(mutualTlsSettings(own, ["internal", "rest"], userKeyStore.name)).map(([key, value]) => {
    // The command is shell text.
    if (!/^[\w.,-]+$/.test(value)) throw invalid(`Flink's ${key} must be a list of names with only commas between`);
    return `-D${key}=${value}`;
  });
  const text = command.text.replace(entryPoint, (name) => [name, ...flags].join(" "));
  return { ...order, launch: { ...order.launch, command: { kind: "yarn", text } } };
}
