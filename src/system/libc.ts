import { createRequire } from "node:module";

type LibcFunction = (...values: (number | string | Buffer)[]) => number;

/** The little that is used of an optional package, which the build must not need. */
interface Koffi {
  load(library: null): { func(declaration: string): LibcFunction };
}

/** For the few calls that Node lacks. Nothing, without the optional package koffi or off Linux. */
export function libcFunction(declaration: string): LibcFunction | undefined {
  if (process.platform !== "linux") return undefined;
  try {
    const koffi: Koffi = createRequire(import.meta.url)("koffi");
    return koffi.load(null).func(declaration);
  } catch {
    return undefined;
  }
}
