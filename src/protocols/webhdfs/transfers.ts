import { Readable } from "node:stream";
import { Rejection } from "../../model/errors.ts";
import { bytesLost } from "../../model/file-paths.ts";
import { defaultBlockSize } from "../../model/file-store.ts";
import { bytesOf, declaredSize } from "../../server/http-toolkit/bodies.ts";
import { type OperationContext, prefix } from "./operation-context.ts";
import { splitUrl } from "./parameters.ts";

// Each of these takes two requests: the first is checked and redirected, and the second, with `data=true`, has the bytes.

export const mostReplicas = 512;

export async function open(call: OperationContext): Promise<unknown> {
  const { files, caller, path, parameters, reply } = call;
  const offset = parameters.integer("offset", 0) ?? 0;
  const length = parameters.integer("length", 0) ?? Number.POSITIVE_INFINITY;
  if (!parameters.flag("data")) return files.readable(caller, path).then(() => redirect(call));
  const { size, bytes } = await files.read(caller, path, offset, length);
  // Until the first chunk is sent, a failure can still be told.
  const chunks = bytes[Symbol.asyncIterator]();
  const first = await chunks.next().catch((error) => {
    throw error instanceof Rejection && error.code === "notFound" ? bytesLost(path) : error;
  });
  const body = Readable.from({ [Symbol.asyncIterator]: () => chunks }, { objectMode: false });
  if (!first.done) body.unshift(first.value);
  reply.type("application/octet-stream").header("content-length", size);
  return body;
}

export async function create(call: OperationContext): Promise<unknown> {
  const { files, caller, path, parameters, request, reply } = call;
  const flags = parameters.choices("createflag", ["CREATE", "OVERWRITE", "SYNC_BLOCK"]);
  const options = {
    overwrite: parameters.flag("overwrite") || flags.includes("OVERWRITE"),
    makeParents: parameters.flag("createparent", true),
    mode: parameters.mode(0o644),
    replication: parameters.integer("replication", 1, mostReplicas) ?? 1,
    blockSize: parameters.integer("blocksize", 1024 ** 2) ?? defaultBlockSize,
  };
  if (!parameters.flag("data")) {
    await files.announce(caller, path, options);
    return redirect(call, call.historySpools.baseFor(caller, path));
  }
  await files.create(caller, path, options, bytesOf(request), declaredSize(request) ?? 0);
  reply.status(201).header("location", `${isSecure(call) ? "s" : ""}webhdfs://${request.host}${encodedPath(call)}`);
  return undefined;
}

export async function append(call: OperationContext): Promise<unknown> {
  const { files, caller, path, parameters, request } = call;
  if (!parameters.flag("data")) return files.appendable(caller, path).then(() => redirect(call));
  return files.append(caller, path, bytesOf(request), declaredSize(request) ?? 0);
}

/** By default to the address at which the request arrived, since no other need be reachable from the client. */
function redirect(call: OperationContext, base?: string): { Location: string } | undefined {
  const { request, reply, parameters } = call;
  const kept = [...new URLSearchParams(splitUrl(request.url)[1])].filter(
    ([name]) => !/^(noredirect|data)$/i.test(name),
  );
  const query = new URLSearchParams([...kept, ["data", "true"]]);
  const location = `${base ?? `${isSecure(call) ? "https" : "http"}://${request.host}`}${prefix}${encodedPath(call)}?${query}`;
  if (parameters.flag("noredirect")) return { Location: location };
  reply.status(307).header("location", location);
  return undefined;
}

function isSecure({ request }: OperationContext): boolean {
  return request.protocol === "https" || request.headers["x-forwarded-proto"] === "https";
}

function encodedPath({ path }: OperationContext): string {
  return `/${path.map(encodeURIComponent).join("/")}`;
}
