import { amountOf, formatAmount, type Resources } from "../../model/resources.ts";
import type { Explanation } from "../../model/views.ts";

export type Verdict = Pick<Explanation, "reason" | "message" | "waitingHelps">;

/** No node could hold the work, even if it were empty. */
export const lacksNodes = ({ reason }: Verdict): boolean => ["noNodes", "noMatchingNode", "tooLarge"].includes(reason);

export function figure(resources: Resources, name: string): string {
  return formatAmount(name, amountOf(resources, name));
}
