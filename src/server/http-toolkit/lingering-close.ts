import type { IncomingMessage, Server, ServerResponse } from "node:http";

const lingerMs = 5000;

/**
 * After a request with `Connection: close`, Node closes as soon as the reply is sent. A client that is still sending its body,
 * as when it was refused at once, would get a reset in place of that reply. So the rest of the body is read first, for a while.
 */
export function lingerBeforeClosing(server: Server): void {
  server.prependListener("request", (request: IncomingMessage, response: ServerResponse) => {
    const { socket } = request;
    if (response.shouldKeepAlive || !socket.destroySoon) return;
    const close = socket.destroySoon.bind(socket);
    socket.destroySoon = () => {
      if (request.complete) return close();
      const timer = setTimeout(() => socket.destroy(), lingerMs).unref();
      socket.end().once("close", () => clearTimeout(timer));
      request.once("end", close).resume();
    };
  });
}
