import { connect } from "node:net";

/**
 * Calls an API over kept connections. The driver shares two cores with what it measures, and Node's own client would add
 * a millisecond to each call. `call.bytes` leaves the answer unparsed.
 */
export function jsonClient(base) {
  const { host, hostname, port, pathname } = new URL(base);
  const idle = [];
  async function bytes(method, path, body) {
    let link = idle.pop();
    while (link?.isStale) link = idle.pop();
    link ??= new Link(hostname, port);
    const text = body ? JSON.stringify(body) : "";
    const head = `${method} ${pathname.replace(/\/$/, "")}${path} HTTP/1.1\r\nHost: ${host}\r\nAccept: application/json\r\n`;
    const answer = await link.exchange(
      `${head}Content-Type: application/json\r\nContent-Length: ${Buffer.byteLength(text)}\r\n\r\n${text}`,
    );
    idle.push(link);
    if (answer.status >= 300) throw new Error(`${path}: ${answer.status} ${answer.body}`);
    return answer.body;
  }
  async function call(method, path, body) {
    const answer = await bytes(method, path, body);
    return answer.length > 0 ? JSON.parse(answer) : undefined;
  }
  return Object.assign(call, { bytes });
}

/** Shorter than any of the servers keeps an idle connection. */
const keptMs = 4000;

class Link {
  #socket;
  #unread = Buffer.alloc(0);
  #wake = () => {};
  #failure;
  #usedAt = 0;

  constructor(host, port) {
    this.#socket = connect({ host, port, noDelay: true });
    this.#socket.on("data", (chunk) => {
      this.#unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, chunk]) : chunk;
      this.#wake();
    });
    this.#socket.on("error", (error) => {
      this.#failure = error;
    });
    this.#socket.on("close", () => {
      this.#failure ??= new Error("the connection was closed");
      this.#wake();
    });
  }

  get isStale() {
    if (performance.now() - this.#usedAt > keptMs) this.#socket.destroy();
    return this.#socket.destroyed;
  }

  async exchange(request) {
    this.#socket.ref().write(request);
    const head = await this.#upTo("\r\n\r\n");
    const parts = [];
    if (/^transfer-encoding: *chunked/im.test(head)) {
      for (let size = -1; size !== 0; await this.#upTo("\r\n")) {
        size = Number.parseInt(await this.#upTo("\r\n"), 16);
        await this.#take(size, parts);
      }
    } else {
      await this.#take(Number(/^content-length: *(\d+)/im.exec(head)?.[1] ?? 0), parts);
    }
    this.#usedAt = performance.now();
    if (/^connection: *close/im.test(head)) this.#socket.destroy();
    else this.#socket.unref();
    return { status: Number(head.slice(9, 12)), body: Buffer.concat(parts) };
  }

  async #upTo(mark) {
    while (!this.#unread.includes(mark)) await this.#more();
    const end = this.#unread.indexOf(mark);
    const text = this.#unread.toString("latin1", 0, end);
    this.#unread = this.#unread.subarray(end + mark.length);
    return text;
  }

  async #take(size, parts) {
    for (let left = size; left > 0; left -= parts.at(-1).length) {
      while (this.#unread.length === 0) await this.#more();
      parts.push(this.#unread.subarray(0, left));
      this.#unread = this.#unread.subarray(left);
    }
  }

  #more() {
    if (this.#failure) throw this.#failure;
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}
