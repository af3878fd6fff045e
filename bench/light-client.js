import { connect } from "node:net";

const [mostConnections, timeoutMs] = [9000, 30_000];

/**
 * Requests to Creel's own API over bare sockets, since Node's HTTP client costs more than the server's refusal does.
 * A request that finds no free connection opens one.
 */
export class LightClient {
  #port;
  #headers;
  #keepAlive;
  #idle = [];
  #all = new Set();

  constructor(url, { user = "ana", keepAlive = true } = {}) {
    this.#port = Number(new URL(url).port);
    this.#keepAlive = keepAlive;
    this.#headers = `Host: 127.0.0.1\r\nCreel-User: ${user}\r\nConnection: ${keepAlive ? "keep-alive" : "close"}\r\n`;
  }

  get hasRoom() {
    return this.#idle.length > 0 || this.#all.size < mostConnections;
  }

  /** `{ status, body }`, with a status of 0 when no answer came. Both directions must be ASCII. */
  send(method, path, body = "") {
    let socket = this.#idle.pop();
    while (socket?.destroyed) socket = this.#idle.pop();
    socket ??= this.#open();
    socket.write(
      `${method} /creel/v1${path} HTTP/1.1\r\n${this.#headers}Content-Length: ${body.length}\r\n\r\n${body}`,
    );
    return new Promise((resolve) => {
      socket.answer = resolve;
    });
  }

  /** Asks for an id, and submits the job's JSON under it. Gives the last answer. */
  async submit(job) {
    const issued = await this.send("POST", "/app-ids");
    return issued.status === 200 ? this.send("PUT", `/apps/${JSON.parse(issued.body).id}`, job) : issued;
  }

  close() {
    for (const socket of this.#all) socket.destroy();
  }

  #open() {
    const socket = connect({ host: "127.0.0.1", port: this.#port, noDelay: true, timeout: timeoutMs });
    let text = "";
    this.#all.add(socket);
    socket.on("error", () => {}).on("timeout", () => socket.destroy());
    socket.on("close", () => {
      this.#all.delete(socket);
      socket.answer({ status: 0, body: "" });
    });
    return socket.on("data", (chunk) => {
      text += chunk.toString("latin1");
      const start = text.indexOf("\r\n\r\n") + 4;
      if (start < 4 || text.length - start < Number(/content-length: (\d+)/i.exec(text)[1])) return;
      socket.answer({ status: Number(text.slice(9, 12)), body: text.slice(start) });
      text = "";
      if (this.#keepAlive) this.#idle.push(socket);
    });
  }
}
