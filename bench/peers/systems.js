import { baseline } from "../launch.js";
import { creel, creelWithTokens } from "./systems/creel.js";
import { hyperqueue } from "./systems/hyperqueue.js";
import { nomad } from "./systems/nomad.js";
import { podman } from "./systems/podman.js";
import { slurm, srun } from "./systems/slurm.js";
import { yarn } from "./systems/yarn.js";

/**
 * `install` runs outside the namespaces. `configure` writes a system's settings into a session's folder, and returns
 * its `start`, which waits until it takes jobs, its `submit(command)`, `untilIdle` and `describe`. One that runs images has
 * `submitInImage(image, words)` too, and one that runs arrays has `runArray(words, count)`, which gives the milliseconds.
 */
export const systems = {
  creel,
  "creel-tokens": creelWithTokens,
  yarn,
  nomad,
  slurm,
  srun,
  hyperqueue,
  podman,
  baseline: { configure: () => ({ ...baseline, start() {}, describe: () => "bash -c, spawned from Node" }) },
};
