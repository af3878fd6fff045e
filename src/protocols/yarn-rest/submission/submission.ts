import { gpuResource } from "../../../hadoop/files/site-files.ts";
import {
  type Capability,
  defaultSize,
  mostAttempts,
  parseLabels,
  parseTags,
  submittedQueue,
} from "../../../hadoop/yarn/submissions.ts";
import { anywhere, type Submission } from "../../../model/application.ts";
import type { AttributeChoices } from "../../../model/attributes.ts";
import type { Groups } from "../../../model/groups.ts";
import { parseAppId } from "../../../model/ids.ts";
import { hasCommand, type Validated } from "../../../model/launch-validation.ts";
import { limits } from "../../../model/limits.ts";
import type { Resources } from "../../../model/resources.ts";
import { quote } from "../../../util/wording.ts";
import { int32, type Member } from "../wire/member.ts";
import { readContainerSpec } from "./container-spec.ts";

export interface Submitter {
  user: string;
  /** Whether the server knows who its callers are, so that ACLs count. */
  enforcesAcls: boolean;
  groups?: Groups;
  maximum: Capability;
}

/** Members that Hadoop defines and Creel cannot honour, each with what to do about it. */
const unsupported = {
  "reservation-id": "Creel has no reservations, so leave it out and use a queue with a guarantee",
  "log-aggregation-context": "Creel keeps every log file, so leave it out",
  "am-black-listing-requests": "a new attempt always prefers another node, so leave it out",
} as const;
type Unsupported = keyof typeof unsupported;

/** `failure` is a mistake that YARN takes, and reports in an application that has failed. */
export function readSubmission(
  body: Member,
  submitter: Submitter,
): { submission: Validated<Submission>; failure?: string } {
  const members = body.members([
    "application-id",
    "application-name",
    "application-type",
    "application-tags",
    "queue",
    "priority",
    "resource",
    "am-container-spec",
    "max-app-attempts",
    "unmanaged-AM",
    "keep-containers-across-application-attempts",
    "cancel-tokens-when-complete",
    "attempt-failures-validity-interval",
    "app-node-label-expression",
    "am-container-node-label-expression",
    ...(Object.keys(unsupported) as Unsupported[]),
  ]);
  const id = readId(members["application-id"]);
  for (const [name, advice] of Object.entries(unsupported) as [Unsupported, string][]) {
    if (!members[name].isEmpty) throw members[name].wrong(`is not supported: ${advice}`);
  }
  const windowMs = members["attempt-failures-validity-interval"].integer({ least: -Infinity, most: Infinity }) ?? 0;
  const labels = readLabels(members["app-node-label-expression"]);
  // Creel neither renews nor cancels other systems' tokens, and true is what every client sends unasked.
  members["cancel-tokens-when-complete"].boolean();

  const unmanaged = members["unmanaged-AM"].boolean() ?? false;
  const attempts = members["max-app-attempts"].integer({ least: int32.least, most: mostAttempts }) ?? 0;
  const { launch, acls } = readContainerSpec(
    members["am-container-spec"],
    submitter.enforcesAcls,
    submitter.groups ?? {},
  );
  const submission: Validated<Submission> = {
    id,
    user: submitter.user,
    name: members["application-name"].text() ?? "",
    applicationType: members["application-type"].word() ?? "",
    queue: submittedQueue(members.queue.word()),
    priority: members.priority.integer(int32) ?? 0,
    tags: readTags(members["application-tags"]),
    acls,
    workload: {
      kind: "yarn",
      maxAttempts: attempts > 0 ? attempts : null,
      unmanaged,
      keepContainers: members["keep-containers-across-application-attempts"].boolean() ?? false,
      ...(windowMs > 0 && { failureWindowMs: windowMs }),
      labels,
    },
    resources: readResource(members.resource, submitter.maximum),
    placement: { ...anywhere, require: readLabels(members["am-container-node-label-expression"]) ?? labels ?? {} },
    timeoutMs: null,
    instances: 1,
    launch,
  };
  if (hasCommand(launch.command) || unmanaged) return { submission };
  return { submission, failure: "there is nothing to run: am-container-spec.commands.command is missing or empty" };
}

function readId(member: Member): string {
  const text = member.word();
  const id = parseAppId(text ?? "")?.id;
  if (id) return id;
  const problem = text === undefined ? "is missing" : `cannot be ${quote(text)}`;
  throw member.wrong(`${problem}; get one from POST /ws/v1/cluster/apps/new-application`);
}

/** `{"tag": ["a"]}`, `{"tag": "a"}`, `["a"]`, `[{"tag": "a"}]`, or `"a,b"` as reports show them. */
function readTags(member: Member): string[] {
  const texts = member.items().flatMap((item) => (item.isObject ? item.members(["tag"]).tag.items() : [item]));
  const all = texts.flatMap((item) => item.text(limits.wordBytes)?.split(",") ?? []);
  return member.read(() => parseTags(all));
}

function readLabels(member: Member): AttributeChoices | undefined {
  const expression = member.word();
  return expression === undefined ? undefined : member.read(() => parseLabels(expression));
}

function readResource(member: Member, maximum: Capability): Resources {
  const members = member.members(["memory", "vCores", "resourceInformations"]);
  const amounts = { least: 0, most: int32.most };
  const asked = { memory: members.memory.integer(amounts), vCores: members.vCores.integer(amounts) };

  const counts: Resources["counts"] = {};
  // Hadoop's own Java classes repeat both figures here, beside any custom resources.
  for (const item of members.resourceInformations.members(["resourceInformation"]).resourceInformation.items()) {
    const { name, value } = item.members([
      "name",
      "value",
      "units",
      "resourceType",
      "minimumAllocation",
      "maximumAllocation",
      "attributes",
    ]);
    const repeated = name.word() === "memory-mb" ? asked.memory : name.word() === "vcores" ? asked.vCores : 0;
    const amount = value.integer(amounts);
    if (amount && name.word() === gpuResource) counts.gpus = amount;
    else if (amount && amount !== repeated)
      throw item.wrong(
        `(${quote(name.word() ?? "")}) is not supported: ask with memory, vCores and ${gpuResource}, or use a job file for other resources`,
      );
  }

  const sizeOf = (name: keyof Capability): number => {
    const amount = asked[name] || defaultSize[name];
    if (amount <= maximum[name]) return amount;
    const stated = asked[name] ? amount : `${amount} by default`;
    throw members[name].wrong(
      `is ${stated}, and the largest node has ${maximum[name]}; ask for less, or add a larger node`,
    );
  };
  return { memoryMiB: sizeOf("memory"), milliCpu: sizeOf("vCores") * 1000, counts };
}
