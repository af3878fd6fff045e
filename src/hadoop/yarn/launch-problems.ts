import { invalid, type Rejection } from "../../model/errors.ts";
import type { LaunchSpec } from "../../model/launch.ts";
import type { LaunchProblem } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";

/** What YARN's REST API, or its RPC, calls the parts of a ContainerLaunchContext. */
export interface LaunchContextNames {
  command: string;
  environment: string;
  localResources: string;
}

/** YARN resolves a key against the working folder, and Flink's keys can start with "./". */
export function localResourcePath(key: string): string {
  return key.replace(/^(\.\/)+/, "");
}

/** Says a problem in the terms of a ContainerLaunchContext. */
export function launchContextRefusal(
  { field, rule, message }: LaunchProblem,
  { files }: LaunchSpec,
  { command, environment, localResources }: LaunchContextNames,
): Rejection {
  switch (field.kind) {
    case "command":
      if (rule === "noCommand") return invalid("there is nothing to run: the container has no command");
      // YARN joins the words into one, so the limit is on all of them together.
      if (rule === "tooLong")
        return invalid(`${command} is longer than the limit of ${limits.wordBytes / 1024} KiB; put it in a script`);
      return invalid(`${command} ${message}`);
    case "env":
    case "secret":
    // `yarnLaunch` has refused these already, by the variable's name.
    case "image":
      return invalid(`${environment} ${message}`);
    case "envName":
      return invalid(`${environment} cannot set ${quote(field.name)}: ${message}`);
    case "envValue":
      return invalid(`in ${environment}, ${field.name} ${message}`);
    case "files":
      return invalid(`${localResources}${rule === "pathClash" ? " has a wrong key:" : ""} ${message}`);
    case "filePath": {
      const key = rule === "outsideFolder" ? "" : `${quote(files[field.index]?.path ?? "")} `;
      return invalid(`${localResources} has a wrong key: ${key}${message}`);
    }
    case "fileSource":
      return invalid(`in ${localResources}, the URL of ${quote(files[field.index]?.path ?? "")} ${message}`);
  }
}
