import { amountOf, formatAmount, type Resources } from "../../model/resources.ts";
import type { Explanation } from "../../model/views.ts";

export type Verdict = Pick<Explanation, "reason" | "message" | "waitingHelps">;

export function figure(resources: Resources, name: string): string {
  return formatAmount(name, amountOf(resources, name));
}
