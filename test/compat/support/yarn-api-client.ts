import { join } from "node:path";
import { installFromPyPI, runProgram } from "./install.js";

/**
 * Has the unmodified Python client run `true` to its end, then start, list and kill a `sleep`.
 * With `user` it signs in through its SimpleAuth, or with `password` too through HTTP Basic.
 * Returns what it saw; drive_yarn_api_client.py names the members.
 */
export async function driveYarnApiClient(url: string, { user, password }: { user?: string; password?: string } = {}) {
  const python = await installFromPyPI("yarn-api-client", ["yarn-api-client==1.0.3"]);
  const script = join(import.meta.dirname, "drive_yarn_api_client.py");
  return JSON.parse(await runProgram(python, [script, url, ...[user, password].filter(Boolean)]));
}
