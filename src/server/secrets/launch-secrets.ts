import { userKeyStore } from "../../hadoop/security/key-store.ts";
import type { LaunchSecrets } from "../../link/protocol.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import { isYarnLaunch } from "../../model/launch.ts";
import type { ContainerTokens } from "../auth/container-tokens.ts";
import type { UserCertificateService } from "../services.ts";
import type { Secrets } from "./secrets.ts";

/** What goes to the node beside a launch order. A server without tokens has neither `tokens` nor `certificates`. */
export function launchSecrets(
  { id, user, launch }: LaunchOrder,
  secrets: Secrets,
  tokens: ContainerTokens | undefined,
  certificates: UserCertificateService | undefined,
): LaunchSecrets {
  if (launch.areCredentialsLost)
    return { refusal: "its Hadoop credentials were lost with the server's key; submit it again" };
  try {
    const { variables, files, ...others } = secrets.resolve(user, launch);
    // A job that names another server would send the token there.
    const namesServer = Object.hasOwn(launch.env, "CREEL_SERVER") || Object.hasOwn(variables, "CREEL_SERVER");
    const needsToken = !namesServer && !Object.hasOwn(launch.env, "CREEL_TOKEN");
    const token = tokens && needsToken && { CREEL_TOKEN: tokens.create(id) };
    const keyStore = isYarnLaunch(launch) && certificates?.of(user).keyStore;
    return {
      ...others,
      variables: { ...token, ...(keyStore && { [userKeyStore.variable]: userKeyStore.name }), ...variables },
      files: keyStore ? [...files, { path: userKeyStore.name, base64: keyStore }] : files,
    };
  } catch (error) {
    if (error instanceof Rejection) return { refusal: error.message };
    throw error;
  }
}
