import { spawn } from "node:child_process";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { freePort } from "../../support/ports.js";
import type { Sandbox } from "../../support/sandbox.js";
import { ask } from "../../support/traffic.ts";
import { installFromCondaForge } from "./install.js";
import { example } from "./manual/examples.ts";

/** Real Traefik, with the manual's traefik.yml and so with its own default timings. */
export async function startTraefik(box: Sandbox, server: string, token: string) {
  const programs = await installFromCondaForge("traefik", ["traefik=3.7.1"]);
  const port = await freePort();
  const manual = example.traefik
    .replace(":80", `127.0.0.1:${port}`)
    .replace("https://creel.example:8088", server)
    .replace("TOKEN", token);
  const config = box.write("traefik.yml", `${manual}global: { checkNewVersion: false, sendAnonymousUsage: false }`);
  const child = spawn(join(programs, "traefik"), [`--configFile=${config}`], { stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const traefik = { log: "", ask: (name: string, more = {}) => ask(port, { host: `${name}.apps.example`, ...more }) };
  child.stdout.on("data", (text) => {
    traefik.log += text;
  });
  return traefik;
}
