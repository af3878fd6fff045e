import { isFieldSet } from "@bufbuild/protobuf";
import { parseSourceUrl, sourceName } from "../../../config/job/sources.ts";
import { parseCredentials } from "../../../hadoop/security/credentials.ts";
import { type LaunchContext, type LocalResource, LocalResourceSchema } from "../../../hadoop/wire/proto/records_pb.ts";
import { refuseLoginTokens, yarnLaunch } from "../../../hadoop/yarn/container-runtime.ts";
import { launchContextRefusal, localResourcePath } from "../../../hadoop/yarn/launch-problems.ts";
import { readServiceData } from "../../../hadoop/yarn/service-data.ts";
import { settingsOfExecutor, shuffleServiceProblem } from "../../../hadoop/yarn/spark-executor.ts";
import { withSparkJarsUnpacked } from "../../../hadoop/yarn/spark-jars.ts";
import { unpackingOf } from "../../../hadoop/yarn/submissions.ts";
import { invalid, named, Rejection } from "../../../model/errors.ts";
import type { FileSource, LaunchFile, LaunchSpec } from "../../../model/launch.ts";
import {
  filesWorthParsing,
  type LaunchOptions,
  type LaunchProblem,
  type ValidLaunch,
  validateLaunch,
} from "../../../model/launch-validation.ts";
import { hostAndPort } from "../../../system/hosts.ts";
import { quote } from "../../../util/wording.ts";
import { YarnRefusal } from "./errors.ts";
import { checkedText } from "./texts.ts";

const resourceTypes = [undefined, "ARCHIVE", "FILE", "PATTERN"] as const;
const [publicVisibility, applicationVisibility] = [1, 3];

const fieldNames = {
  command: "the command",
  environment: "the environment",
  localResources: "the list of local resources",
};

/** The refusal of something that an AM takes from its configuration, and so would ask for in every container. */
export class ConfigurationRefusal extends YarnRefusal {}

/** What to run in a container: an AM's own, or one that an AM starts. */
export function readLaunchContext(context: LaunchContext | undefined, options?: LaunchOptions): ValidLaunch {
  const { files = [], env = [], words = [], services = [], credentials, retry } = context ?? {};
  const serviceData = fromConfiguration(
    () => named("service data", () => readServiceData(services)),
    "InvalidAuxServiceException",
  );
  if (retry?.policy) throw invalid("a container retry policy is not supported: ask for a new container when one fails");
  const tokens = credentials?.length ? parseCredentials(credentials).tokens.values() : [];
  const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]));
  const resources = filesWorthParsing(files).map(({ path, resource }) =>
    named(`the local resource ${quote(path)}`, () =>
      withSparkJarsUnpacked(readFile(localResourcePath(path), resource)),
    ),
  );
  const launch: LaunchSpec = {
    ...fromConfiguration(() => named(`in ${fieldNames.environment},`, () => yarnLaunch(words, variables, resources))),
    credentialsFile: credentials?.length ? Buffer.from(credentials).toString("base64") : undefined,
    serviceData,
  };
  fromConfiguration(() => refuseLoginTokens(launch, tokens));
  return validateLaunch(launch, (problem) => refusalOf(problem, launch), options);
}

/**
 * The settings that close Spark's ports travel in a variable, which a driver can miss. Spark hands each `spark.auth*`
 * that is set to its executors on their command line, so that shows whether they arrived.
 */
export function requireSparkAuthentication(launch: LaunchSpec): void {
  const settings = settingsOfExecutor(launch);
  if (!settings || settings.has("spark.authenticate")) return;
  throw new ConfigurationRefusal(
    "YarnException",
    "spark.authenticate is not set, so any user's job could run code through Spark's ports; give the driver's JVM the " +
      "options that `creel env` puts in SPARK_SUBMIT_OPTS (a spark-env.sh must add to that variable, not replace it), " +
      "or set spark.authenticate=false to leave the ports open",
  );
}

export function requireUsableSparkShuffle(launch: LaunchSpec, hasTokens: boolean): void {
  const problem = shuffleServiceProblem(launch, hasTokens);
  if (problem) throw new ConfigurationRefusal("YarnException", problem);
}

function fromConfiguration<Result>(
  read: () => Result,
  exception: "YarnException" | "InvalidAuxServiceException" = "YarnException",
): Result {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    throw new ConfigurationRefusal(exception, error.message);
  }
}

function refusalOf(problem: LaunchProblem, launch: LaunchSpec): Error {
  const refusal = launchContextRefusal(problem, launch, fieldNames);
  return problem.field.kind === "envName" ? new ConfigurationRefusal("YarnException", refusal.message) : refusal;
}

function readFile(path: string, resource: LocalResource | undefined): LaunchFile {
  if (!resource?.url?.path) throw invalid("has no URL");
  const pattern = checkedText("has a pattern that", resource.pattern);
  const type = resourceTypes[resource.type];
  if (!type) throw invalid(`has the unknown type ${resource.type}`);
  const source = named("is refused:", () => readSource(resource));
  const file: LaunchFile = {
    path,
    source,
    unpack: named("has a pattern that", () => unpackingOf(type, sourceName(source), pattern)),
    sha256: null,
    ...(resource.visibility === applicationVisibility && { ownFolders: true }),
  };
  return resource.share ? { ...file, share: resource.visibility === publicVisibility ? "public" : "private" } : file;
}

function readSource(resource: LocalResource): FileSource {
  const { scheme = "", host = "", port = -1, path = "", userInfo = "" } = resource.url ?? {};
  const bareHost = host.replace(/^\[(.*)\]$/, "$1");
  const authority = (userInfo && `${userInfo}@`) + (port > 0 ? hostAndPort(bareHost, port) : host);
  // Hadoop sends the path as it is, not encoded. Without a scheme it means the default file system: Creel's store.
  const url = `${scheme || "webhdfs"}://${authority}${path.split("/").map(encodeURIComponent).join("/")}`;
  const modifiedAt = isFieldSet(resource, LocalResourceSchema.field.modifiedAt) ? Number(resource.modifiedAt) : null;
  const source = path.startsWith("/") ? parseSourceUrl(url, modifiedAt) : undefined;
  if (!source) throw invalid("its URL must be absolute");
  return source;
}
