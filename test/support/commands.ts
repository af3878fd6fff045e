import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { projectRoot, type Sandbox } from "./sandbox.js";
/** Each command that the help lists, with the words that lead to it, such as `creel config import`. */
export const everyCommand = (command, path = "creel") => [
  [path, command],
  ...command
    .createHelp()
    .visibleCommands(command)
    .filter((child) => child.name() !== "help")
    .flatMap((child) => everyCommand(child, `${path} ${child.name()}`)),
];

/** Defines `curl -s URL` for a shell, because `npm test` may need no program but Node. */
export const curlInNode = `curl() { node -e 'fetch(process.argv[1]).then((r) => r.text()).then((text) => process.stdout.write(text))' "$2"; }`;

/** Runs examples of the manual in bash, against the sandbox's server. Returns their stdout. */
export async function runScript(box: Sandbox, parts: string[]): Promise<string> {
  const creel = `creel() { "${process.execPath}" "${join(projectRoot, "bin/creel.js")}" "$@"; }`;
  const env = { PATH: process.env.PATH, HOME: box.dir, CREEL_SERVER: box.url };
  return (await promisify(execFile)("bash", ["-ec", [creel, ...parts].join("\n")], { cwd: box.dir, env })).stdout;
}
