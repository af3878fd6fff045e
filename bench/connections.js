import { readFileSync } from "node:fs";
import { Sandbox } from "../test/support/sandbox.js";
import { LightClient } from "./light-client.js";
import { counted, sized } from "./sizes.js";

// Each client opens a connection, sends one request, and starts again as soon as it has the answer. There are more of them
// than the kernel's backlog and the server's queue hold together.

const [clients, floodMs] = sized([9000, 10_000], [50, 100]);

async function flood(name, url) {
  const client = new LightClient(url, { keepAlive: false });
  const counts = { all: 0, refused: 0, unanswered: 0, longestMs: 0 };
  const start = performance.now();
  const keepAsking = async () => {
    for (let before = start; before < start + floodMs; before = performance.now()) {
      const { status } = await client.send("GET", "/apps?limit=10");
      counts.all++;
      if (status === 429) counts.refused++;
      if (status === 0) counts.unanswered++;
      counts.longestMs = Math.max(counts.longestMs, performance.now() - before);
    }
  };
  await Promise.all(Array.from({ length: clients }, keepAsking));
  const measure = (what) => `${counted(clients)} clients of ${name}: ${what}`;
  return [
    { measure: measure("connections a second"), figure: Math.round((counts.all * 1000) / (performance.now() - start)) },
    { measure: measure("refused with 429, of all"), figure: counts.refused, against: counts.all },
    {
      measure: measure("not answered, of all"),
      figure: counts.unanswered,
      against: counts.all,
      target: counts.unanswered === 0 ? "none" : "ABOVE none",
    },
    { measure: measure("the longest wait"), figure: `${counts.longestMs.toFixed(0)} ms` },
  ];
}

export async function benchConnections() {
  const box = new Sandbox();
  try {
    await box.startServer();
    const { proxyPort } = JSON.parse(readFileSync(box.path("data/server/ports.json"), "utf8"));
    return [...(await flood("the HTTP port", box.url)), ...(await flood("the proxy", `http://127.0.0.1:${proxyPort}`))];
  } finally {
    await box.close();
  }
}
