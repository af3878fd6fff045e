import { checkedUserName } from "../../model/caller.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import { homesFolder, parsePath, showPath } from "../../model/file-paths.ts";
import { FileConflict, type FileRow } from "../../model/file-store.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import * as documents from "./documents.ts";
import { Unsupported } from "./errors.ts";
import type { Operation, OperationContext } from "./operation-context.ts";
import { append, create, mostReplicas, open } from "./transfers.ts";

const entriesPerBatch = 1000;

/**
 * Hadoop's Java client resolves a `pathSuffix` against the path as its caller wrote it, and fails with a NullPointerException if
 * that was relative, as it is in TeraSort and most other examples. A whole path resolves to itself, so that client is given one.
 */
function suffixFor({ request, path }: OperationContext): (name: string) => string {
  const isHadoop = request.headers["x-hadoop-accept-ez"] !== undefined;
  return (name) => (isHadoop ? showPath(name === "" ? path : [...path, name]) : name);
}

const getFileStatus: Operation = async (call) => ({
  FileStatus: documents.fileStatus(await call.files.status(call.caller, call.path), suffixFor(call)("")),
});

const operations: Record<string, Operation> = {
  "GET OPEN": open,
  "GET GETFILESTATUS": getFileStatus,
  "GET GETFILELINKSTATUS": getFileStatus,
  "GET LISTSTATUS": listStatus,
  "GET LISTSTATUS_BATCH": listStatusBatch,
  "GET GETFILEBLOCKLOCATIONS": (call) => getBlocks(call, documents.blockLocations),
  "GET GET_BLOCK_LOCATIONS": (call) => getBlocks(call, documents.locatedBlocks),
  "GET CHECKACCESS": checkAccess,
  "GET GETFILECHECKSUM": refuseChecksum,
  "GET GETCONTENTSUMMARY": ({ files, caller, path }) => files.totals(caller, path).then(documents.contentSummary),
  "GET GETQUOTAUSAGE": ({ files, caller, path }) => files.totals(caller, path).then(documents.quotaUsage),
  "GET GETHOMEDIRECTORY": async ({ caller }) => ({ Path: showPath([homesFolder, caller.user]) }),
  "GET GETTRASHROOT": async ({ caller }) => ({ Path: showPath([homesFolder, caller.user, ".Trash"]) }),
  "GET GETSERVERDEFAULTS": async () => documents.serverDefaults,
  "GET GETDELEGATIONTOKEN": getDelegationToken,
  "PUT CREATE": create,
  "PUT MKDIRS": makeFolders,
  "PUT RENAME": rename,
  "PUT SETPERMISSION": ({ files, caller, path, parameters }) =>
    files.setAttributes(caller, path, { mode: parameters.mode(0o755) }),
  "PUT SETOWNER": setOwner,
  "PUT SETTIMES": setTimes,
  "PUT SETREPLICATION": setReplication,
  "POST APPEND": append,
  "DELETE DELETE": async ({ files, caller, path, parameters }) => ({
    boolean: await files.remove(caller, path, parameters.flag("recursive")),
  }),
};

export function findOperation(method: string, op: string | undefined): Operation {
  if (op === undefined)
    throw invalid("the parameter op is missing; if the path has non-ASCII letters, run Java in a UTF-8 locale");
  const name = op.toUpperCase();
  const operation = operations[`${method} ${name}`];
  if (operation) return operation;
  const right = Object.keys(operations).find((each) => each.endsWith(` ${name}`));
  if (right) throw invalid(`${name} needs the method ${right.split(" ")[0]}, not ${method}`);
  throw new Unsupported(`Creel's file store does not support the operation ${quote(op)}`);
}

/** As an IOException, after which DistCp compares lengths and times. Any other exception fails its copy. */
async function refuseChecksum(): Promise<never> {
  throw new FileConflict("impossible", `Creel's file store does not support the operation "GETFILECHECKSUM"`);
}

async function listStatus(call: OperationContext) {
  const { files, caller, path } = call;
  const { entries, remaining } = await files.list(caller, path, "", limits.listedFiles);
  if (remaining === 0) return documents.fileStatuses(entries, suffixFor(call));
  throw new Rejection(
    "tooLarge",
    `${showPath(path)} has more than the ${limits.listedFiles} entries that one listing holds; use LISTSTATUS_BATCH`,
  );
}

async function listStatusBatch(call: OperationContext) {
  const { files, caller, path, parameters } = call;
  const after = parameters.matching("startafter", /^\P{Cc}+$/u, "a name")?.replace(/^\/(.*\/)?/, "") ?? "";
  const { entries, remaining } = await files.list(caller, path, after, entriesPerBatch);
  return {
    DirectoryListing: { partialListing: documents.fileStatuses(entries, suffixFor(call)), remainingEntries: remaining },
  };
}

async function getBlocks(
  { files, caller, path, parameters }: OperationContext,
  describe: (file: FileRow, offset: number, length: number) => object,
) {
  const offset = parameters.integer("offset", 0) ?? 0;
  const length = parameters.integer("length", 0) ?? Number.POSITIVE_INFINITY;
  return describe(await files.readable(caller, path), offset, length);
}

function checkAccess({ files, caller, path, parameters }: OperationContext) {
  const action = parameters.matching("fsaction", /^[r-][w-][x-]$/, "like r-x") ?? parameters.required("fsaction");
  return files.checkAccess(caller, path, Number.parseInt(action.replace(/\w/g, "1").replaceAll("-", "0"), 2));
}

/** Null is how HDFS says that none is needed. */
async function getDelegationToken({ caller }: OperationContext) {
  if (caller.role === "anyone") return { Token: null };
  throw new Unsupported("GETDELEGATIONTOKEN: delegation tokens are not supported yet");
}

async function makeFolders({ files, caller, path, parameters }: OperationContext) {
  await files.makeFolders(caller, path, parameters.mode(0o755));
  return { boolean: true };
}

async function rename({ files, caller, path, parameters }: OperationContext) {
  const destination = parsePath(parameters.required("destination"));
  const options = parameters.choices("renameoptions", ["NONE", "OVERWRITE", "TO_TRASH"]);
  if (options.length === 0) return { boolean: await files.move(caller, path, destination) };
  return files.rename(caller, path, destination, options.includes("OVERWRITE"));
}

function setOwner({ files, caller, path, parameters }: OperationContext) {
  const [owner, group] = [parameters.text("owner"), parameters.text("group")];
  if (!owner && !group) throw invalid("SETOWNER needs the parameter owner or group");
  return files.setAttributes(caller, path, {
    ...(owner && { owner: checkedUserName(owner) }),
    ...(group && { group_name: checkedUserName(group) }),
  });
}

/** A time of -1 stays as it is. */
function setTimes({ files, caller, path, parameters }: OperationContext) {
  const modified = parameters.integer("modificationtime", -1) ?? -1;
  const accessed = parameters.integer("accesstime", -1) ?? -1;
  return files.setAttributes(caller, path, {
    ...(modified >= 0 && { modified_at: modified }),
    ...(accessed >= 0 && { accessed_at: accessed }),
  });
}

async function setReplication({ files, caller, path, parameters }: OperationContext) {
  const replication = parameters.integer("replication", 1, mostReplicas) ?? 1;
  try {
    await files.setAttributes(caller, path, { replication });
    return { boolean: true };
  } catch (error) {
    if (error instanceof Rejection && error.code === "notFound") return { boolean: false };
    throw error;
  }
}
