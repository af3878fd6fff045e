import type { AppRecord } from "../../model/application.ts";

export function describeFailure({ failure, progress }: AppRecord): string {
  if (!failure) return "";
  const { index, nodeName, exit } = failure;
  const who = progress.instances === 1 ? "the command" : `instance ${index}`;
  if (exit.cause === "exited")
    return `${who} exited with code ${exit.code} on node ${nodeName}${exit.message && `: ${exit.message}`}`;
  if (exit.cause === "outputsFailed") return `${who} ended well on node ${nodeName}, but ${exit.message}`;
  if (exit.cause === "launchFailed" || exit.cause === "nodeFault")
    return `${who} could not start on node ${nodeName}: ${exit.message}`;
  return `${who} was ${exit.cause === "lost" ? "lost" : "stopped"} on node ${nodeName}: ${exit.message}`;
}
