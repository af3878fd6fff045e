import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { inMemory, until } from "./daemons.js";

const [fileMiB, longestSeconds] = [512, 780];
const [script, flag, rounds, ended] = ["writer.sh", "writing", "rounds", "ended"].map(inMemory);

// The file fits in a job's memory, so systems that enforce that limit get the same load as those that do not.
const writer = `while [ -e ${flag} ] && ((SECONDS < ${longestSeconds})); do
  dd if=/dev/zero of=ballast bs=1M count=${fileMiB} conv=fsync status=none || break
  echo >> ${rounds}
done
rm -f ballast
touch ${ended}
`;

/** Runs `measure` while a job of the system writes in its working folder, which is on the disk that has the system's state. */
export async function whileDiskIsBusy(system, measure) {
  writeFileSync(script, writer);
  writeFileSync(flag, "");
  // Some submissions return only when their job has ended.
  const submitted = system.submit(`bash ${script}`);
  await until(() => existsSync(rounds));
  const before = performance.now();
  const samples = await measure();
  if (existsSync(ended)) throw new Error("the job that writes has ended before the measure");
  const writtenMiB = (readFileSync(rounds).length - 1) * fileMiB;
  console.error(`the job wrote ${((writtenMiB * 1000) / (performance.now() - before)).toFixed(0)} MiB a second`);
  rmSync(flag);
  await until(() => existsSync(ended));
  await submitted;
  return samples;
}
