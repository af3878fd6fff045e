import { readSync, writeFileSync, writeSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { Socket } from "node:net";
import { Readable } from "node:stream";
import { json, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { isTransientStatus } from "../../../system/http/failures.ts";
import { messageOf } from "../../../util/errors.ts";
import { accessTo } from "../../link/server-access.ts";
import type { SpoolTask } from "./spool-task.ts";

/**
 * Takes a MapReduce job's history as its AM writes it, and stores it when the AM closes the file, on whichever server leads by
 * then. It sends the AM's own request on, with the AM's own token, so it can do nothing that the job could not.
 */

const [connection, file] = [3, 4];
/** A job of 100,000 tasks writes about a quarter of this. */
const largestBytes = 2 * 1024 ** 3;
const patienceMs = 15 * 60_000;
const retryMs = 500;
const chunkBytes = 256 * 1024;

interface Answer {
  status: number;
  body: string;
}

void json(process.stdin).then((task) => takeOver(task as SpoolTask));

function takeOver(task: SpoolTask): void {
  const socket = new Socket({ fd: connection }).on("error", () => {}).pause();
  socket.unshift(Buffer.from(task.first, "base64"));
  createServer({ requestTimeout: 0 })
    .once("request", (request, response) => serve(task, request, response))
    .emit("connection", socket);
  socket.resume();
}

async function serve(task: SpoolTask, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { status, body } = await spool(request)
    .then((size) => store(task, request, size))
    .catch(refusal);
  response.writeHead(status, { connection: "close", ...(body && { "content-type": "application/json" }) }).end(body);
}

/** If the AM dies, what it has written is kept, so that its next attempt need not run the finished tasks again. */
function spool(request: IncomingMessage): Promise<number> {
  let size = 0;
  return new Promise((resolve, reject) => {
    request.on("data", (chunk: Buffer) => {
      try {
        size += chunk.length;
        if (size > largestBytes) throw new Error(`it is above the limit of ${largestBytes / 1024 ** 3} GiB`);
        writeFileSync(file, chunk);
      } catch (error) {
        request.pause();
        reject(error);
      }
    });
    request.on("error", () => {}).on("close", () => resolve(size));
  });
}

async function store(
  task: SpoolTask,
  { url = "", headers: { authorization } }: IncomingMessage,
  size: number,
): Promise<Answer> {
  const { http } = accessTo("", undefined, task.trustAnyCertificate);
  // A staging folder that has been removed meanwhile must not come back.
  const path = `${url.slice(task.prefix.length).replace(/&createparent=[^&]*/gi, "")}&createparent=false`;
  const headers = { "content-length": size, ...(authorization && { authorization }) };
  const giveUpAt = performance.now() + patienceMs;
  for (;;) {
    let problem = "";
    for (const server of task.servers) {
      try {
        const request = { method: "PUT", path, headers, body: Readable.from(bytes(size)), silenceMs: 30_000 };
        const response = await http.send(new URL(server), { ...request, connectMs: 3000, fresh: true });
        const answer = { status: response.statusCode ?? 502, body: await text(response) };
        if (!isPassing(answer)) return answer;
        problem = `${server} has answered ${answer.status}`;
      } catch (error) {
        problem = messageOf(error);
      }
    }
    if (performance.now() > giveUpAt) throw new Error(problem);
    await sleep(retryMs);
  }
}

function isPassing({ status, body }: Answer): boolean {
  return status === 307 || isTransientStatus(status) || /"(Standby|Retriable)Exception"/.test(body);
}

/** A stream of the descriptor would close it, and it may have to be read again. */
function* bytes(size: number): Iterable<Buffer> {
  for (let at = 0; at < size; at += chunkBytes) {
    const chunk = Buffer.alloc(Math.min(chunkBytes, size - at));
    readSync(file, chunk, 0, chunk.length, at);
    yield chunk;
  }
}

function refusal(error: unknown): Answer {
  try {
    writeSync(1, messageOf(error));
  } catch {
    // The agent that listened has gone.
  }
  const message = `the node could not store the job's history: ${messageOf(error)}`;
  const RemoteException = { exception: "IOException", javaClassName: "java.io.IOException", message };
  return { status: 403, body: JSON.stringify({ RemoteException }) };
}
