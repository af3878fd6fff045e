import { randomUUID } from "node:crypto";
import { anonymousUser, type Caller, checkedUserName } from "../../model/caller.ts";
import { invalid } from "../../model/errors.ts";
import { parseAppId } from "../../model/ids.ts";
import { limits } from "../../model/limits.ts";
import { unnamedQueue } from "../../model/settings.ts";
import type { SubscribeRequest } from "../../server/services.ts";
import { quote } from "../../util/wording.ts";
import { type Call, FrameworkInfo_Capability_Type as Capability, type FrameworkInfo } from "./scheduler_pb.ts";
import { idIn, required, requirePlainId } from "./wire.ts";

/** What a framework has said of itself, as far as it shapes later calls and events. */
export interface FrameworkProfile {
  chosenId?: string;
  role: string;
  /** The Unix user that the framework asks to have its tasks run as. */
  unixUser: string;
  isPartitionAware: boolean;
  knowsKilling: boolean;
  /** Such a framework expects no `role` on a resource. */
  refinesReservations: boolean;
}

/** Frameworks give huge timeouts for "never". */
const longestFailoverSeconds = 100 * 365 * 86_400;

export function readSubscription(
  call: Call,
  from: Caller,
): { caller: Caller; subscribeRequest: SubscribeRequest; profile: FrameworkProfile } {
  const { frameworkInfo, suppressedRoles, offerConstraints } = required(call.subscribe, "subscribe");
  const info = required(frameworkInfo, "subscribe.framework_info");
  const frameworkId = info.id?.value || undefined;
  if (frameworkId !== (call.frameworkId?.value || undefined))
    throw invalid("framework_id and subscribe.framework_info.id differ; give both the same id, or leave both out");
  // Only Creel issues the ids of applications, so one that looks like them is never a framework's own choice.
  const chosenId = frameworkId && !parseAppId(frameworkId) ? idIn(info.id, "framework_info.id") : undefined;
  if (chosenId) requirePlainId(chosenId, "framework_info.id");
  if (info.name.length > limits.nameLength)
    throw invalid(`framework_info.name has more than ${limits.nameLength} characters`);
  if (Object.keys(offerConstraints?.roleConstraints ?? {}).length > 0)
    throw invalid("offer_constraints are not supported; read each offer's attributes, and decline the others");
  if (Object.keys(info.offerFilters).length > 0)
    throw invalid("framework_info.offer_filters are not supported; decline the offers that are too small");
  if (!(info.failoverTimeout >= 0)) throw invalid("framework_info.failover_timeout must be 0 or more seconds");

  const role = roleOf(info);
  requireOwnRole(suppressedRoles, role, "suppressed_roles");
  const can = (capability: Capability): boolean => info.capabilities.some(({ type }) => type === capability);
  const failoverTimeoutMs = Math.round(Math.min(info.failoverTimeout, longestFailoverSeconds) * 1000);
  return {
    caller: identify(from, info),
    subscribeRequest: {
      frameworkId,
      name: info.name,
      queue: role === "*" ? unnamedQueue : role.replaceAll("/", "."),
      workload: { kind: "mesos", failoverTimeoutMs, webUrl: webUrlOf(info.webuiUrl), role, frameworkId: chosenId },
      // pymesos takes GPU_RESOURCES away when /version is below 1.0, so GPUs are offered whatever a framework says.
      subscription: { session: randomUUID(), suppressed: suppressedRoles.length > 0 },
    },
    profile: {
      chosenId,
      role,
      unixUser: info.user,
      isPartitionAware: can(Capability.PARTITION_AWARE),
      knowsKilling: can(Capability.TASK_KILLING_STATE),
      refinesReservations: can(Capability.RESERVATION_REFINEMENT),
    },
  };
}

function identify(caller: Caller, { user, principal }: FrameworkInfo): Caller {
  if (caller.role === "anyone")
    return caller.user === anonymousUser && user !== "" ? { ...caller, user: checkedUserName(user) } : caller;
  if (principal === "" || principal === caller.user) return caller;
  throw invalid(`framework_info.principal is ${quote(principal)}, and the token belongs to ${caller.user}; give that`);
}

function roleOf({ role, roles }: FrameworkInfo): string {
  if (roles.length > 1)
    throw invalid("several roles are not supported: a role is a queue, so subscribe one framework for each");
  const name = roles[0] ?? (role || "*");
  if (name.length > limits.nameLength || /[\p{Cc}\s]/u.test(name))
    throw invalid(`the role ${quote(name)} is not the name of a queue; \`creel queues\` lists them`);
  return name;
}

export function requireOwnRole(roles: readonly string[], own: string, field: string): void {
  const other = roles.find((role) => role !== own);
  if (other !== undefined) throw invalid(`${field} names ${quote(other)}, and the framework's role is ${quote(own)}`);
}

/** It is shown as a link, so no other scheme is kept. */
function webUrlOf(text: string): string | null {
  return text.length <= limits.nameLength && /^https?:\/\//i.test(text) && URL.canParse(text)
    ? new URL(text).href
    : null;
}
