import { once } from "node:events";
import type { Logger } from "pino";
import { ExecChannel, type ExecMessage, frameBytes, streamNumbers, windowBytes } from "../../link/exec-channel.ts";
import { type ExecOrder, execPath, nodeKeyHeader } from "../../link/protocol.ts";
import { Rejection } from "../../model/errors.ts";
import { isTerminalSize } from "../../model/exec.ts";
import { openWebSocket } from "../../system/http/web-socket.ts";
import { messageOf } from "../../util/errors.ts";
import { authorizationOf, type ServerAccess } from "../link/server-access.ts";
import { type EnteredCommand, type ExecTarget, enterCommand } from "./entered-command.ts";
import { ExecProcesses } from "./exec-processes.ts";

const dialMs = 10_000;

/** Runs commands inside this node's containers. Each has a connection of its own, so that its bytes delay nothing on the link. */
export class Execs {
  readonly idPrefix: string;
  readonly #bash: string;
  readonly #server: ServerAccess;
  readonly #log: Logger;

  constructor(nodeId: string, bash: string, server: ServerAccess, log: Logger) {
    this.idPrefix = `${nodeId.slice(0, 8)}-`;
    this.#bash = bash;
    this.#server = server;
    this.#log = log;
  }

  /** Kills this agent's, and those of an earlier one, whose callers have gone with it. */
  killAll(): Promise<void> {
    return new ExecProcesses(this.idPrefix).end(() => true);
  }

  async serve(order: ExecOrder, target: ExecTarget | undefined): Promise<void> {
    const { url, http, nodeKey = "" } = this.#server;
    const headers = { ...authorizationOf(this.#server), [nodeKeyHeader]: nodeKey };
    const dialling = new AbortController();
    const address = new URL(`${url}${execPath}/${order.id}`);
    const socket = openWebSocket(http, address, { headers, maxPayload: 1 + frameBytes }, dialling.signal);
    const timeout = setTimeout(() => {
      dialling.abort();
      socket.terminate();
    }, dialMs);
    try {
      await once(
        socket.on("error", () => {}),
        "open",
      );
    } catch (error) {
      this.#log.warn(`could not connect to ${url} for a command in ${order.containerId}: ${messageOf(error)}`);
      return;
    } finally {
      clearTimeout(timeout);
    }
    await converse(socket, () => {
      if (!target) throw new Rejection("conflict", "the container's command is not running");
      return enterCommand(target, order, { id: this.idPrefix + order.id, bash: this.#bash });
    });
  }
}

/** Resolves when the command's processes have gone. */
async function converse(socket: ReturnType<typeof openWebSocket>, enter: () => Promise<EnteredCommand>): Promise<void> {
  const channel = new ExecChannel((message) => socket.send(message));
  let command: EnteredCommand | undefined;
  let isOver = false;
  const finish = (error?: unknown): void => {
    const code = error instanceof Rejection ? error.code : "unavailable";
    if (error) channel.tell({ kind: "error", code, message: messageOf(error) });
    isOver = true;
    channel.close();
    socket.close();
    void command?.close();
  };
  socket.on("close", () => finish());
  socket.on("message", (frame: Buffer, isBinary) => {
    if (isOver) return;
    try {
      if (!command) throw new Error('nothing may be sent before "started"');
      if (socket.bufferedAmount > 8 * windowBytes) throw new Error("the caller does not read what it acknowledges");
      const message = channel.receive(isBinary ? frame : frame.toString());
      if (message) obey(message, command, channel);
    } catch (error) {
      finish(new Rejection("invalid", `the caller broke the protocol: ${messageOf(error)}`));
    }
  });
  try {
    command = await enter();
    if (isOver) return await command.close();
    channel.tell({ kind: "started" });
    const sending = command.outputs.map(async (output, index) => {
      for await (const bytes of output) await channel.write(streamNumbers.stdout + index, bytes);
    });
    const [code] = await Promise.all([command.exited, ...sending]);
    const cut = {
      kind: "error",
      code: "conflict",
      message: "the container has ended, and the command with it",
    } as const;
    channel.tell(code === null ? cut : { kind: "exit", code });
    // A close that is not answered soon drops what is still on its way, and the caller may be paging through the output.
    await Promise.all([command.close(), channel.untilAcknowledged()]);
    finish();
  } catch (error) {
    finish(error);
  }
}

function obey(message: ExecMessage, { stdin, resize }: EnteredCommand, channel: ExecChannel): void {
  if (message.kind === "data" && message.stream === streamNumbers.stdin) {
    const bytes = message.bytes.length;
    if (stdin.writableLength + bytes > windowBytes) throw new Error("it sent more than the window allows");
    // Input that the command has closed is acknowledged too, so that the caller does not wait for ever.
    stdin.write(message.bytes, () => channel.tell({ kind: "ack", bytes }));
  } else if (message.kind === "endInput") stdin.end();
  else if (message.kind === "resize" && isTerminalSize(message)) resize(message);
  else throw new Error("a message must be input, ack, endInput, or a resize to whole numbers above 0");
}
