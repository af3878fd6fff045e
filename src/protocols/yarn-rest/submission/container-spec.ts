import { parseTokenText } from "../../../hadoop/security/token.ts";
import { aclAdvice, parseAcl } from "../../../hadoop/yarn/acls.ts";
import { refuseLoginTokens, yarnLaunch } from "../../../hadoop/yarn/container-runtime.ts";
import { launchContextRefusal } from "../../../hadoop/yarn/launch-problems.ts";
import { readServiceData } from "../../../hadoop/yarn/service-data.ts";
import type { AppDescription } from "../../../model/application.ts";
import { named } from "../../../model/errors.ts";
import type { Groups } from "../../../model/groups.ts";
import type { LaunchSpec } from "../../../model/launch.ts";
import { type ValidLaunch, validateLaunch } from "../../../model/launch-validation.ts";
import { limits } from "../../../model/limits.ts";
import { quote } from "../../../util/wording.ts";
import type { Member } from "../wire/member.ts";
import { readLocalResources } from "./local-resources.ts";

type Acls = AppDescription["acls"];

const memberNames = {
  command: "am-container-spec.commands",
  environment: "am-container-spec.environment",
  localResources: "am-container-spec.local-resources",
};

/** A missing command is not refused here: YARN takes such a submission, and reports it as failed. */
export function readContainerSpec(
  spec: Member,
  enforcesAcls: boolean,
  groups: Groups,
): { launch: ValidLaunch; acls: Acls } {
  const members = spec.members([
    "commands",
    "environment",
    "local-resources",
    "application-acls",
    "credentials",
    "service-data",
  ]);
  const services = Object.entries(readTexts(members["service-data"]));
  const serviceData = named("am-container-spec.service-data", () =>
    readServiceData(services.map(([name, text]) => ({ name, data: Buffer.from(text, "base64url") }))),
  );
  const words = readCommand(members.commands);
  const env = readTexts(members.environment);
  const files = readLocalResources(members["local-resources"]);
  const launch: LaunchSpec = {
    ...named(`in ${memberNames.environment},`, () => yarnLaunch(words, env, files)),
    ...(!members.credentials.isEmpty && { credentials: readCredentials(members.credentials) }),
    serviceData,
  };
  refuseLoginTokens(launch, Object.values(launch.credentials?.tokens ?? {}).map(parseTokenText));
  return {
    launch: validateLaunch(launch, (problem) => launchContextRefusal(problem, launch, memberNames), {
      commandOptional: true,
    }),
    acls: readAcls(members["application-acls"], enforcesAcls, groups),
  };
}

function readCommand(commands: Member): string[] {
  const words = commands
    .items()
    .flatMap((item) => (item.isObject ? item.members(["command"]).command.items() : [item]));
  return words.map((word) => word.text(limits.bodyBytes) ?? "");
}

function readTexts(map: Member): Record<string, string> {
  return Object.fromEntries(map.entries().map(([name, value]) => [name, value.text(limits.bodyBytes) ?? ""]));
}

function readCredentials(credentials: Member): NonNullable<LaunchSpec["credentials"]> {
  const { tokens, secrets } = credentials.members(["tokens", "secrets"]);
  for (const [, token] of tokens.entries())
    if (!parseTokenText(token.text(limits.bodyBytes) ?? ""))
      token.warn("is not a Hadoop token in URL-safe base64, so the AM will not get it");
  return { tokens: readTexts(tokens), secrets: readTexts(secrets) };
}

const aclKeys = new Map<string, "view" | "modify">([
  ["VIEW_APP", "view"],
  ["MODIFY_APP", "modify"],
]);

function readAcls(member: Member, enforced: boolean, known: Groups): Acls {
  const acls: Acls = { view: [], modify: [] };
  const seen = new Set<string>();
  for (const [key, value] of member.entries()) {
    if (seen.has(key)) throw member.wrong(`has ${key} twice; join the users in one entry`);
    seen.add(key);
    const access = aclKeys.get(key);
    if (!access) throw member.wrong(`cannot have the key ${quote(key)}; use VIEW_APP or MODIFY_APP`);
    const { users, groups, problem } = parseAcl(value.text(limits.wordBytes) ?? "", known);
    acls[access] = users;
    if (groups.length > 0) acls[`${access}Groups`] = groups;
    if (problem && enforced) throw value.wrong(`${problem}; ${aclAdvice}`);
    if (problem) value.warn(`${problem}, so it was stored without them`);
  }
  return acls;
}
