import { afterAll, beforeAll, onTestFinished } from "vitest";
import { Framework } from "./mesos.js";
import { Sandbox } from "./sandbox.js";

/** One cluster for a file's tests. A framework from `subscribe` is killed when its test ends, and its room is free again. */
export function clusterForFrameworks(agentFlags: string[] = []) {
  const box = new Sandbox();
  beforeAll(async () => {
    const queues = "queues: { default: {}, etl: {}, etl.nightly: {}, closed: { submit: [bo] } }";
    await box.startServer(["--config", box.write("creel.yaml", queues)]);
    await box.startAgent("ash", agentFlags);
  });
  afterAll(() => box.close());
  const subscribe = async (info?: object, options?: object) => {
    const framework = await Framework.subscribe(box, info, options);
    if (framework.id) onTestFinished(() => box.kill(framework.id));
    return framework;
  };
  return { box, subscribe };
}
