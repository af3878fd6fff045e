import { createReadStream, statSync } from "node:fs";
import { createServer } from "node:http";

// What the shuffle service is compared with: one file, read in pieces of the same size, with no checks.

const [path] = process.argv.slice(2);
const server = createServer((_, response) => {
  response.writeHead(200, { "content-length": statSync(path).size });
  createReadStream(path, { highWaterMark: 256 * 1024 }).pipe(response);
});
server.listen(0, "127.0.0.1", () => process.send(server.address().port));
process.on("disconnect", () => process.exit());
