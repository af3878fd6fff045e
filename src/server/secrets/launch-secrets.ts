import type { LaunchSecrets } from "../../link/protocol.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import type { ContainerTokens } from "../auth/container-tokens.ts";
import type { Secrets } from "./secrets.ts";

/** What goes to the node beside a launch order. Without `tokens` the server needs none, and the container gets none. */
export function launchSecrets(
  { id, user, launch }: LaunchOrder,
  secrets: Secrets,
  tokens: ContainerTokens | undefined,
): LaunchSecrets {
  if (launch.areCredentialsLost)
    return { refusal: "its Hadoop credentials were lost with the server's key; submit it again" };
  try {
    const { variables, ...others } = secrets.resolve(user, launch);
    const token = tokens && !Object.hasOwn(launch.env, "CREEL_TOKEN") && { CREEL_TOKEN: tokens.create(id) };
    return { variables: { ...token, ...variables }, ...others };
  } catch (error) {
    if (error instanceof Rejection) return { refusal: error.message };
    throw error;
  }
}
