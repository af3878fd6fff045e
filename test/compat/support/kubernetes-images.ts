import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { installFromCondaForge, installOnce, runProgram, unpackFromDebian } from "./install.js";

const script = join(import.meta.dirname, "kubernetes-docker.sh");

/** Makes a `docker` in this folder that has the Dockerfile's base images, and pushes to the cluster's registry. */
export async function installDocker(folder: string, clusterFolder: string) {
  const [node, buildah, mmdebstrap] = await Promise.all([
    installFromCondaForge("node", ["nodejs=22"]),
    unpackFromDebian(["buildah", "libgpgme11", "libsubid4", "libdevmapper1.02.1"]),
    unpackFromDebian("mmdebstrap"),
  ]);
  const PATH = `${buildah}:${mmdebstrap}:/usr/sbin:/usr/bin`;
  const bases = await installOnce("node-images", [node], (draft) =>
    runProgram("env", [`PATH=${PATH}`, "bash", script, "bases", dirname(node)], draft),
  );
  const libraries = ["../lib", "../../lib"].map((lib) => join(buildah, lib, "x86_64-linux-gnu"));
  const env = {
    PATH,
    LIBRARIES: libraries.join(":"),
    IMAGES: folder,
    CLUSTER: clusterFolder,
    // The cluster's own network has no way to the package registries.
    BUILD_NETWORK: `/proc/${process.pid}/ns/net`,
  };
  const settings = Object.entries(env).map(([name, value]) => `${name}='${value}'`);
  const docker = join(folder, "docker");
  mkdirSync(folder, { recursive: true });
  writeFileSync(docker, `#!/bin/sh\n${settings.join(" ")} exec bash '${script}' "$@"\n`, { mode: 0o755 });
  await runProgram(docker, ["load", bases]);
  return docker;
}
