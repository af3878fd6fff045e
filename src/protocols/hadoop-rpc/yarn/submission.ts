import { appIdOf } from "../../../hadoop/wire/ids.ts";
import type { Acl, Submission as WireSubmission } from "../../../hadoop/wire/proto/records_pb.ts";
import { aclAdvice, parseAcl } from "../../../hadoop/yarn/acls.ts";
import { mostAttempts, parseLabels, parseTags, submittedQueue } from "../../../hadoop/yarn/submissions.ts";
import { type AppDescription, anywhere, type Submission } from "../../../model/application.ts";
import type { AttributeChoices } from "../../../model/attributes.ts";
import { invalid, named } from "../../../model/errors.ts";
import type { Groups } from "../../../model/groups.ts";
import type { Validated } from "../../../model/launch-validation.ts";
import { limits } from "../../../model/limits.ts";
import type { Resources } from "../../../model/resources.ts";
import { quote } from "../../../util/wording.ts";
import { readLaunchContext } from "./launch-context.ts";
import { badAsk, readSize, requireWithin } from "./resources.ts";
import { checkedText } from "./texts.ts";

export const aclAccess = { view: 1, modify: 2 } as const;

export interface Submitter {
  user: string;
  /** Whether the server knows who its callers are, so that ACLs count. */
  enforcesAcls: boolean;
  groups?: Groups;
  largestNode: Resources | undefined;
}

export function readSubmission(
  wire: WireSubmission | undefined,
  { user, enforcesAcls, groups = {}, largestNode }: Submitter,
): Validated<Submission> {
  if (!wire) throw invalid("the submission is missing");
  refuseUnsupported(wire);
  const [ask] = wire.amAsks;
  const resources = readSize(ask?.size ?? wire.size);
  if (!wire.unmanaged) requireWithin(largestNode, resources);
  const launch = readLaunchContext(wire.amLaunch, { commandOptional: wire.unmanaged });
  if (wire.maxAttempts > mostAttempts) throw invalid(`an application may have at most ${mostAttempts} attempts`);
  const labels = readLabels(wire.labels);
  const lifetimeSeconds = Number(wire.timeouts[0]?.seconds ?? 0);
  return {
    id: appIdOf(wire.id),
    user,
    name: checkedText("the application's name", wire.name),
    applicationType: checkedText("the application's type", wire.type),
    queue: submittedQueue(checkedText("the queue's name", wire.queue)),
    priority: wire.priority?.value ?? 0,
    // A comma parts tags in every report and query.
    tags: named("the application", () => parseTags(wire.tags.flatMap((tag) => checkedText("a tag", tag).split(",")))),
    acls: readAcls(wire.amLaunch?.acls ?? [], enforcesAcls, groups),
    workload: {
      kind: "yarn",
      maxAttempts: wire.maxAttempts > 0 ? wire.maxAttempts : null,
      unmanaged: wire.unmanaged,
      keepContainers: wire.keepContainers,
      ...(wire.failureWindowMs > 0n && { failureWindowMs: Number(wire.failureWindowMs) }),
      labels: labels ?? undefined,
    },
    resources,
    placement: { ...anywhere, require: readLabels(ask?.labels ?? "") ?? labels ?? {} },
    timeoutMs: null,
    // The latest time that a date can hold is far beyond this.
    lifetimeMs: lifetimeSeconds > 0 ? Math.min(lifetimeSeconds, 2 ** 36) * 1000 : undefined,
    instances: 1,
    launch,
  };
}

export function readLabels(expression: string): AttributeChoices | null {
  return expression.trim() === "" ? null : named("the node label expression", () => parseLabels(expression));
}

function refuseUnsupported({ reservation, logRules, schedulingProperties: [property], amAsks }: WireSubmission): void {
  if (reservation) throw invalid("reservations are not supported; use a queue with a guarantee");
  // The rules for rolling ask for logs to be readable while the application runs, and here all are.
  if (logRules?.exclude || (logRules?.include || ".*") !== ".*")
    throw invalid("patterns for log aggregation are not supported: Creel keeps every log file");
  if (property) throw invalid(`the scheduling property ${quote(property.name)} is not supported`);
  if (amAsks.length > 1 || amAsks.some(({ place }) => place !== "*"))
    throw badAsk(
      "a host or rack for the master's own container is not supported; give it a label such as node=NAME or rack=NAME",
    );
}

function readAcls(wire: readonly Acl[], enforced: boolean, known: Groups): AppDescription["acls"] {
  const acls: AppDescription["acls"] = { view: [], modify: [] };
  for (const { access, who } of wire) {
    const name = (["view", "modify"] as const).find((each) => aclAccess[each] === access);
    if (!name) continue;
    const { users, groups, problem } = parseAcl(checkedText("an ACL", who, limits.wordBytes), known);
    if (problem && enforced) throw invalid(`an ACL ${problem}; ${aclAdvice}`);
    acls[name] = [...acls[name], ...users];
    if (groups.length > 0) acls[`${name}Groups`] = [...(acls[`${name}Groups`] ?? []), ...groups];
  }
  return acls;
}
