import type { FailureGroup } from "../../client/creel-types.ts";
import { plural, printable } from "../../util/wording.ts";

const instancesShown = 5;
const longestValue = 40;

export function describeFailures(groups: readonly FailureGroup[]): string[] {
  return groups.flatMap(({ cause, code, message, count, instances }) => {
    const how = cause === "exited" ? `exited with code ${code}${message && `: ${message}`}` : `failed: ${message}`;
    const shown = instances.slice(0, instancesShown).map(({ index, node, row }) => {
      const values = Object.entries(row ?? {}).map(([name, value]) => `${name}=${shortened(value)}`);
      return `  instance ${index} on ${node}${values.length > 0 ? `: ${values.join(" ")}` : ""}`;
    });
    const more = count > shown.length ? [`  and ${count - shown.length} more`] : [];
    return [`${plural(count, "instance")} ${how}`, ...shown, ...more, ""].map(printable);
  });
}

function shortened(value: string): string {
  const text = value.length > longestValue ? `${value.slice(0, longestValue)}…` : value;
  return /^[^\s"]+$/.test(text) ? text : JSON.stringify(text);
}
