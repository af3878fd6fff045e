import { once } from "node:events";
import { Agent, request } from "node:http";
import { buffer } from "node:stream/consumers";

/** Calls an API over kept connections, for much less CPU than `fetch`. `call.bytes` leaves the answer unparsed. */
export function jsonClient(base) {
  const agent = new Agent({ keepAlive: true });
  const headers = { "content-type": "application/json", accept: "application/json" };
  async function bytes(method, path, body) {
    const sent = request(base + path, { method, agent, headers });
    const [response] = await once(sent.end(body && JSON.stringify(body)), "response");
    const answer = await buffer(response);
    if (response.statusCode >= 300) throw new Error(`${path}: ${response.statusCode} ${answer}`);
    return answer;
  }
  async function call(method, path, body) {
    const answer = await bytes(method, path, body);
    return answer.length > 0 ? JSON.parse(answer) : undefined;
  }
  return Object.assign(call, { bytes });
}
