import { afterAll, beforeAll } from "vitest";
import { newSandbox } from "../../support/processes.ts";
import { busyboxImage, debianImage, deriveImage, startRegistry, staticImage } from "./images.ts";
import { requireRoot } from "./root.ts";

/** A registry for one file's tests. The names are filled in before the first. */
export function withImages() {
  const images = {
    registry: undefined,
    debian: "",
    busybox: "",
    static: "",
    /** Pushes busybox with these changes, and returns its name. */
    async push(name: string, changes: object) {
      return (await images.registry.push(await deriveImage(await busyboxImage(), changes), name)).name;
    },
  };
  beforeAll(async () => {
    requireRoot();
    images.registry = await startRegistry();
    for (const [name, build] of Object.entries({ debian: debianImage, busybox: busyboxImage, static: staticImage }))
      images[name] = (await images.registry.push(await build(), `${name}:1`)).name;
  });
  afterAll(() => images.registry?.close());
  return images;
}

/** One person's cluster, as root. */
export async function startCluster(agentFlags: string[] = []) {
  const box = newSandbox();
  const server = await box.startServer();
  const startAgent = () => box.startAgent("ash", agentFlags);
  const run = async (job: object) => {
    const ended = await box.run(job);
    return { ...ended, stderr: await box.log(ended.id, "stderr") };
  };
  return { box, server, agent: await startAgent(), startAgent, run };
}
