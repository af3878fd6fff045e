import type { FastifyReply, FastifyRequest } from "fastify";
import { Rejection } from "../../model/errors.ts";
import { type Clash, FileConflict, InvalidPath } from "../../model/file-store.ts";
import { QuotaExceeded } from "../../model/space.ts";
import { type Failure, fail } from "../../server/http-toolkit/errors.ts";
import { Parameters } from "./parameters.ts";

export class Unsupported extends Rejection {
  constructor(message: string) {
    super("invalid", message);
  }
}

/** Hadoop's client goes from server to server with no pause, and would use up its tries long before an election ends. */
const standbyPauseMs = 1000;

const ioException = "java.io.IOException";
const accessControlException = "org.apache.hadoop.security.AccessControlException";

const classesByCode: Partial<Record<Failure["code"], string>> = {
  invalid: "java.lang.IllegalArgumentException",
  unauthenticated: accessControlException,
  forbidden: accessControlException,
  notFound: "java.io.FileNotFoundException",
  unavailable: "org.apache.hadoop.ipc.RetriableException",
  standby: "org.apache.hadoop.ipc.StandbyException",
};

const classesByClash: Record<Clash, string> = {
  exists: "org.apache.hadoop.fs.FileAlreadyExistsException",
  parentIsFile: "org.apache.hadoop.fs.ParentNotDirectoryException",
  notEmpty: "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException",
  impossible: ioException,
};

export function sendRemoteException(error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const cause = error instanceof Rejection && error.code === "unauthenticated" ? forHadoop(error, request) : error;
  const { code, message } = fail(cause, reply);
  // HDFS answers 403 for every IOException but a missing file.
  if (code === "conflict" || code === "tooLarge" || cause instanceof QuotaExceeded) reply.status(403);
  const javaClassName = ownClassOf(cause) ?? classesByCode[code] ?? ioException;
  const exception = javaClassName.split(".").at(-1);
  const send = () => reply.type("application/json").send({ RemoteException: { exception, javaClassName, message } });
  if (code === "standby") setTimeout(send, standbyPauseMs);
  else send();
}

/** Hadoop's client, which always names a user or a token, hides the text of a 401. Others need its challenge. */
function forHadoop(refusal: Rejection, { url }: FastifyRequest): Rejection {
  const parameters = new Parameters(url);
  if (parameters.text("doas") !== undefined && parameters.text("user.name") !== undefined)
    return new Rejection(
      "forbidden",
      `${refusal.message}. Hadoop's client sends none with doas, so use \`creel env --as NAME\``,
    );
  return (parameters.text("user.name") ?? parameters.text("delegation")) === undefined
    ? refusal
    : new Rejection("forbidden", refusal.message);
}

function ownClassOf(error: unknown): string | undefined {
  if (error instanceof FileConflict) return classesByClash[error.clash];
  if (error instanceof QuotaExceeded) return "org.apache.hadoop.hdfs.protocol.DSQuotaExceededException";
  if (error instanceof InvalidPath) return "org.apache.hadoop.fs.InvalidPathException";
  return error instanceof Unsupported ? "java.lang.UnsupportedOperationException" : undefined;
}
