import { expect } from "vitest";
import { containerIdOf } from "../../src/hadoop/wire/ids.ts";
import { messages, writeMapOutput } from "./spark-shuffle.ts";

const mainClass = "org.apache.spark.executor.YarnCoarseGrainedExecutorBackend";

/** Its one container prints its folder, and the command line that an executor would get. */
export async function startExecutor(rpc, settings: object, data: string) {
  const am = await rpc.unmanagedAm();
  const [container] = await am.ask(1);
  const options = Object.entries(settings).map(([name, value]) => `'-D${name}=${value}'`);
  const services = [{ name: "spark_shuffle", data: Buffer.from(data) }];
  const { failures } = await am.start(container, `echo $LOCAL_DIRS ${options.join(" ")} ${mainClass}`, { services });
  return { am, container, failures };
}

export async function endedExecutor(box, rpc, settings: object, data: string) {
  const { am, container } = await startExecutor(rpc, settings, data);
  expect(await am.nextEnd()).toMatchObject({ exitStatus: 0 });
  const [folder, ...words] = (await box.api("GET", `/containers/${containerIdOf(container.id)}/logs/stdout`)).split(
    " ",
  );
  const dirs = [`${folder}/blockmgr-1`];
  writeMapOutput(dirs, 0, 0, ["block"]);
  const read = (client) => client.texts(messages.fetch(am.id, "1", 0, [0], [[0]]));
  return { id: am.id, port: container.node.port, words, read, register: messages.register(am.id, "1", dirs) };
}
