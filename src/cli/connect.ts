import { CreelClient } from "../client/creel-client.ts";
import { type ConnectionFlags, serversOf, tokenOf } from "./credentials.ts";

export interface ReadFlags extends ConnectionFlags {
  json?: boolean;
}

export function connect(flags: ConnectionFlags): CreelClient {
  return new CreelClient({ url: serversOf(flags), token: tokenOf(flags), actAs: flags.as });
}
