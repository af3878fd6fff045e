import { readdirSync, readFileSync } from "node:fs";

// What Linux knows of another process.

const statusMiB = (pid, name) =>
  new RegExp(`${name}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024;

export const residentMiB = (pid) => statusMiB(pid, "VmRSS");
export const peakResidentMiB = (pid) => statusMiB(pid, "VmHWM");
export const openFiles = (pid) => readdirSync(`/proc/${pid}/fd`).length;
export const childrenOf = (pid) =>
  readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);

/** Of all its threads, in the kernel and out of it. Linux counts in ticks of 10 ms. */
export function cpuMs(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) * 10;
}
