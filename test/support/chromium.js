import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

// Plain JavaScript, so that the benchmarks can use it without a loader.

export function launchChromium() {
  const executablePath = ["chromium", "chromium-browser"]
    .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
    .find((path) => existsSync(path));
  if (!executablePath) throw new Error("This needs chromium on the PATH");
  const off = ["gpu", "quic", "background-networking", "component-update", "sync"].map((what) => `--disable-${what}`);
  return chromium.launch({ executablePath, args: [...off, "--no-first-run"] });
}
