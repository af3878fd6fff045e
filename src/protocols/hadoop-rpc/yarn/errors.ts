import type { Logger } from "pino";
import { type ErrorCode, InternalError, Rejection } from "../../../model/errors.ts";
import { AmRefusal } from "../../../model/yarn.ts";
import type { RemoteError } from "../transport/dispatcher.ts";

const yarn = (name: string): string => `org.apache.hadoop.yarn.exceptions.${name}`;

export type YarnClass =
  | "ApplicationAttemptNotFoundException"
  | "ContainerNotFoundException"
  | "InvalidAuxServiceException"
  | "InvalidResourceRequestException"
  | "YARNFeatureNotEnabledException"
  | "YarnException";

/** A refusal for which YARN has an exception of its own. */
export class YarnRefusal extends Rejection {
  readonly javaClass: string;

  constructor(name: YarnClass, message: string) {
    super("invalid", message);
    this.javaClass = yarn(name);
  }
}

/** A client fails at once on all of these but the last two. Any other IOException it would retry for 15 minutes. */
const byCode: Partial<Record<ErrorCode, string>> = {
  notFound: yarn("ApplicationNotFoundException"),
  forbidden: "org.apache.hadoop.security.AccessControlException",
  unauthenticated: "org.apache.hadoop.security.token.SecretManager$InvalidToken",
  unavailable: "org.apache.hadoop.ipc.RetriableException",
  standby: "org.apache.hadoop.ipc.StandbyException",
};

const byAmRefusal: Record<AmRefusal["kind"], string> = {
  attemptOver: yarn("ApplicationAttemptNotFoundException"),
  notRegistered: yarn("ApplicationMasterNotRegisteredException"),
  staleCall: yarn("InvalidApplicationMasterRequestException"),
  noSuchContainer: yarn("InvalidContainerException"),
};

export function explain(error: unknown, log: Logger): RemoteError {
  if (!(error instanceof Rejection) || error instanceof InternalError) {
    if (!(error instanceof Rejection)) log.error({ err: error }, "a call failed");
    return { javaClass: yarn("YarnException"), message: "the server met an internal error; its log has the details" };
  }
  const { message } = error;
  if (error instanceof YarnRefusal) return { javaClass: error.javaClass, message };
  if (error instanceof AmRefusal) return { javaClass: byAmRefusal[error.kind], message };
  return { javaClass: byCode[error.code] ?? yarn("YarnException"), message };
}
