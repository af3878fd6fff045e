import { whyBacklogIsFull } from "../../core/apps/backlog-limit.ts";
import type { Cluster } from "../../core/cluster.ts";
import { Overloaded } from "../../model/errors.ts";
import type { AdmissionControl } from "../net/admission-control.ts";

export function requireBelowAppLimit({ ledger }: Cluster, user: string, admissionControl: AdmissionControl): void {
  const problem = whyBacklogIsFull(ledger, user);
  if (problem) throw admissionControl.refusal(new Overloaded(problem));
}
