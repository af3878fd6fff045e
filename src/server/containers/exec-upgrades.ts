import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocketServer } from "ws";
import { frameBytes } from "../../link/exec-channel.ts";
import { execPath, nodeKeyHeader } from "../../link/protocol.ts";
import type { AccountService, AuthenticationService } from "../services.ts";
import type { Execs } from "./execs.ts";

/** Resolves to false for a request that it has not taken. That one is served as an ordinary request, and so learns why. */
export type Upgrader = (request: IncomingMessage, socket: Duplex, head: Buffer) => Promise<boolean>;

const callersPath = "/creel/v1/execs";
const probeAfterMs = 10_000;

/** The two WebSockets of an exec. Each passes the checks of its owner, Host and Origin that any request does. */
export function execUpgrader(execs: Execs, accounts: AccountService, authenticator: AuthenticationService): Upgrader {
  const sockets = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: 1 + frameBytes });
  return async (request, socket, head) => {
    const [, path, name = ""] = /^(.*)\/([\w-]+)$/.exec(request.url ?? "") ?? [];
    if (path !== callersPath && path !== execPath) return false;
    try {
      // Node has stopped listening for its errors.
      await accounts.admit(request.socket.on("error", () => {}));
      authenticator.authenticate(request, path === execPath ? "agent" : "open");
    } catch {
      return false;
    }
    const accept =
      path === execPath ? execs.forNode(name, String(request.headers[nodeKeyHeader])) : execs.forCaller(name);
    if (!accept) return false;
    request.socket.setKeepAlive(true, probeAfterMs);
    sockets.handleUpgrade(request, socket, head, accept);
    return true;
  };
}
