import { expect } from "vitest";
import { WebHdfs } from "../../support/webhdfs.ts";
import { runProgram } from "./install.js";
import { startMachines } from "./machines.ts";
import { asFlags, hadoopHomes, installHadoop, programJar, smallJob, startHadoopJar } from "./mapreduce.ts";

/** Shell text that returns once `openGate` is called. Each machine has its own /srv. */
export const awaitGate = "until [ -e /srv/open ]; do sleep 0.1; done";

/** Two agents in their own namespaces, with tokens and sandboxes on, and Hadoop's jars on every machine. */
export async function startMapReduceSite({ installed = [], agentFlags = [], ...options } = {}) {
  const hadoop = await installHadoop();
  const site = await startMachines({
    installed: [hadoop, ...installed],
    agentFlags: ["--resources", "cpus:2;mem:4096", ...agentFlags],
    agentEnv: (installedAt) => hadoopHomes(installedAt(hadoop)),
    ...options,
  });
  const { box } = site;
  const home = site.installedAt(hadoop);

  /** What one user does there. */
  function sessionOf(client) {
    const files = new WebHdfs(box, client.user, client.env.CREEL_TOKEN);
    const start = (program, before: string[], settings: object, after: string[]) =>
      startHadoopJar(box, client, home, programJar(home, program), [
        ...before,
        ...asFlags({ ...smallJob, ...settings }),
        ...after,
      ]);
    return {
      client,
      files,
      example: (name: string, args: string[], settings = {}) => start("examples", [name], settings, args),
      streaming: (args: string[], settings = {}) => start("streaming", [], settings, args),
      /** The lines of all the parts in a job's output folder, sorted. */
      async output(folder: string) {
        const names = await files.names(folder);
        expect(names).toContain("_SUCCESS");
        const parts = await Promise.all(names.map((name) => files.read(`${folder}/${name}`)));
        return parts
          .join("")
          .split("\n")
          .map((line) => line.trim())
          .filter(Boolean)
          .sort();
      },
    };
  }

  /** The client and Creel agree that it has succeeded. Returns the application. */
  async function succeeded(job) {
    expect((await job.submit.ended).code).toBe(0);
    const app = await box.finished(await job.submitted());
    expect(app.state).toBe("succeeded");
    return app;
  }

  function onNode(name: string, script: string) {
    const [program, ...args] = site.daemons[name].prefix;
    return runProgram(program, [...args, "sh", "-ec", script]);
  }

  const openGate = (nodes = ["ash", "birch"]) => Promise.all(nodes.map((name) => onNode(name, "touch /srv/open")));

  return { ...site, onNode, openGate, hadoop, home, ana: sessionOf(site.client), sessionOf, succeeded };
}
