import { printable } from "../../util/wording.ts";

export interface Platform {
  os?: string | null;
  architecture?: string | null;
  variant?: string | null;
}

/** Images have Go's names, which differ from Node's for these. */
const goNames: Record<string, string> = { x64: "amd64", ia32: "386", ppc64: "ppc64le" };
const architecture = goNames[process.arch] ?? process.arch;

/** What an image leaves unsaid is taken to fit. */
export const runsHere = (platform: Platform): boolean =>
  (platform.os || "linux") === "linux" && (platform.architecture || architecture) === architecture;

/** Of several variants the oldest, such as amd64 before amd64/v3, since every processor runs that. */
export function chooseForNode<T extends { platform?: Platform | null }>(choices: readonly T[]): T {
  const rank = ({ platform }: T): string => (platform?.architecture ? `0${platform.variant ?? ""}` : "1");
  const fitting = choices.filter(({ platform }) => runsHere(platform ?? {}));
  const [best] = fitting.sort((a, b) => rank(a).localeCompare(rank(b)));
  if (best) return best;
  throw wrongPlatform(choices.map(({ platform }) => platform ?? {}));
}

export function wrongPlatform(offered: readonly Platform[]): Error {
  // An index lists its attestations under this name.
  const real = offered.filter(({ os }) => os !== "unknown");
  const names = new Set(
    real.map(({ os, architecture, variant }) => [os, architecture, variant].filter(Boolean).join("/")),
  );
  const list = printable([...names].join(", ").slice(0, 300)) || "no platform";
  return new Error(`it is built for ${list}, and this node is linux/${architecture}`);
}
