import { formatAmount, formatBytes } from "../model/resources.ts";
import { serverNow } from "./clock.ts";
import type { App, Queue, Resource } from "./types.ts";

export { printable } from "../util/wording.ts";
export { formatBytes as bytes };

export function number(value: number): string {
  const [whole = "", fraction] = String(Number(value.toFixed(value < 100 ? 2 : 0))).split(".");
  return whole.replace(/\B(?=(\d{3})+$)/g, ",") + (fraction ? `.${fraction}` : "");
}

export const counted = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** As the server's messages write it, for an amount that somebody has asked for. */
export const exactMemory = (mebibytes: number): string => formatAmount("mem", mebibytes);

/** The same, but a sum or a measurement is rounded. It is never in TiB, which those messages do not use. */
export function memory(mebibytes: number): string {
  if (mebibytes < 1024) return `${Math.round(mebibytes)} MiB`;
  return mebibytes % 256 === 0 ? exactMemory(mebibytes) : `${Number((mebibytes / 1024).toFixed(1))} GiB`;
}

export const amount = (resource: Resource, value: number): string => (resource === "mem" ? memory : number)(value);

export const fraction = (part: number, whole: number): number =>
  whole > 0 ? Math.min(1, Math.max(0, part / whole)) : 0;

export const percent = (part: number, whole: number): string => `${Math.round(fraction(part, whole) * 100)}%`;

/** As a CSS length. */
export const width = (part: number, whole: number): string => `${(fraction(part, whole) * 100).toFixed(3)}%`;

export function resources({
  cpus,
  mem,
  gpus = 0,
  ports = 0,
  custom = {},
}: Pick<App["resources"], Resource> & Partial<App["resources"]>): string {
  const named = Object.entries(custom).map(([name, count]) => count > 0 && `${number(count)} ${name}`);
  const parts = [
    counted(cpus, "CPU"),
    exactMemory(mem),
    gpus > 0 && counted(gpus, "GPU"),
    ports > 0 && counted(ports, "port"),
  ];
  return [...parts, ...named].filter(Boolean).join(", ");
}

const units = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** In its two largest units, or only the largest. */
export function duration(ms: number, parts: 1 | 2 = 2): string {
  const seconds = Math.max(0, ms) / 1000;
  if (parts === 2 && seconds < 10)
    return seconds < 1 ? `${Math.round(seconds * 1000)}ms` : `${Number(seconds.toFixed(1))}s`;
  const shown: string[] = [];
  let left = seconds;
  for (const [unit, size] of units) {
    if (shown.length > 0 || left >= size || size === 1) shown.push(`${Math.floor(left / size)}${unit}`);
    left %= size;
  }
  return shown.slice(0, parts).join(" ");
}

/** Up to now, while there is no end. */
export function between(start: string | null, end: string | null): string {
  return start === null ? "" : duration((end === null ? serverNow() : Date.parse(end)) - Date.parse(start));
}

export const twoDigits = (value: number): string => String(value).padStart(2, "0");

/** In the browser's time zone, as are all times. */
export function clock(at: number | string): string {
  const date = new Date(at);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits).join(":");
}

export function dateAndTime(at: string): string {
  const date = new Date(at);
  return `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())} ${clock(at)}`;
}

export const shortId = (id: string): string => id.slice(id.lastIndexOf("_") + 1);

/** The server's messages start in lower case. */
export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** By its place among the leaves, so that up to ten queues each have a colour of their own. */
export function queueColour(name: string, queues: readonly Queue[] = []): string {
  const place = queues.filter((queue) => queue.leaf).findIndex((queue) => queue.name === name);
  return place === -1 ? "var(--faint)" : `var(--queue-${place % 10})`;
}
