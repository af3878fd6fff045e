import { createSocket } from "node:dgram";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { debianImage } from "../../test/compat/support/image-builds.js";
import { startRegistry } from "../../test/compat/support/registry.js";
import { seededRandom } from "../../test/support/random.js";
import { wallClockMs } from "../first-instruction.js";

/** A session's registry, with its one image. It goes with the session's other processes. */
let pushed;
const random = seededRandom(1);

/** Neither system asks the registry about a digest that it has. Creel does ask about a tag, and podman does not. */
const byDigest = ({ name, digest }) => name.replace(/:1$/, `@${digest}`);
const byTag = ({ name }) => name;

/** From the submission to the first instruction. A container shares the network, and no folder. */
async function timeStart(system, layout, nameOf) {
  pushed ??= await (await startRegistry()).push(layout, "debian:1");
  // A fixed pause would always, or never, meet the clean-up of the last container.
  await sleep(300 + random.below(500));
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  await once(socket, "listening");
  const stamp = once(socket, "message", { signal: AbortSignal.timeout(120_000) });
  const before = wallClockMs();
  await system.submitInImage(nameOf(pushed), [
    "bash",
    "-c",
    `echo $EPOCHREALTIME >/dev/udp/127.0.0.1/${socket.address().port}`,
  ]);
  const [seconds] = await stamp;
  socket.close();
  await system.untilIdle();
  return Number(String(seconds)) * 1000 - before;
}

const measureWarm =
  (nameOf) =>
  async (system, { installed, isTrial }) => {
    const times = [];
    for (let job = 0; job < (isTrial ? 5 : 11); job++) times.push(await timeStart(system, installed, nameOf));
    return times.slice(3);
  };

const measure = (run) => ({ systems: ["creel", "podman"], install: () => debianImage(), run });

/** The cold one has to be a session's first. */
export const imageMeasures = {
  "image-cold": measure(async (system, { installed }) => [await timeStart(system, installed, byTag)]),
  "image-warm": measure(measureWarm(byDigest)),
  "image-tag": measure(measureWarm(byTag)),
};
