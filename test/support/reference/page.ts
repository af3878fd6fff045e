import { commandIndex, commandSections, sharedFlagTable } from "./commands.ts";
import { keyTable } from "./keys.ts";

const generatedPart = /^(<!-- npm run docs: (.*?) -->\n).*?^(<!-- end -->)$/gms;

/**
 * The page with each generated part written anew. A part starts with a comment that names it: `command index`, `commands`,
 * a set of shared flags such as `Job flags`, `job.yaml keys env tags`, or `job.yaml keys` for those that no other part names.
 */
export function regenerated(page: string): string {
  const names = [...page.matchAll(generatedPart)].map((match) => match[2]);
  const topsIn = (name: string) => name.split(" ").slice(2);

  function part(name: string): string {
    if (name === "command index") return commandIndex();
    if (name === "commands") return commandSections();
    if (name.endsWith(" flags")) return sharedFlagTable(name);
    const isRest = (top: string) => !names.flatMap(topsIn).includes(top);
    return keyTable(name.split(" ")[0], topsIn(name).length > 0 ? (top) => topsIn(name).includes(top) : isRest);
  }
  return page.replace(generatedPart, (_, start, name, end) => `${start}\n${part(name)}\n\n${end}`);
}
