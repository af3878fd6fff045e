import { invalid } from "../../model/errors.ts";
import { type LaunchSpec, shuffleServiceNamed, shuffleServices } from "../../model/launch.ts";
import { quote } from "../../util/wording.ts";
import { parseToken } from "../security/token.ts";

const largestBytes = 4096;

/** What a launch context says to the node's auxiliary services. A refusal goes on from the name of the field. */
export function readServiceData(given: readonly { name: string; data: Uint8Array }[]): LaunchSpec["serviceData"] {
  const entries = given.map(({ name, data }) => ({ name: shuffleServiceNamed(name) ?? name, data }));
  for (const { name, data } of entries) {
    if (!shuffleServiceNamed(name))
      throw invalid(
        `for ${quote(name)} is not supported: nodes run only ${shuffleServices.join(" and ")}, so ${adviceFor(name)}`,
      );
    if (data.length > largestBytes) throw invalid(`for ${name} is above the limit of ${largestBytes} bytes`);
    if (name === "mapreduce_shuffle" && !parseToken(data)?.password.length)
      throw invalid(`for ${name} has to be the job's token, with a password`);
  }
  if (entries.length === 0) return undefined;
  return Object.fromEntries(entries.map(({ name, data }) => [name, Buffer.from(data).toString("base64")]));
}

function adviceFor(name: string): string {
  return name.startsWith("tez") ? "set tez.am.shuffle.auxiliary-service.id=mapreduce_shuffle" : "leave it out";
}

/** The form in which MapReduce and Tez are told the port of the shuffle service. */
export function shufflePortBytes(port: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(port);
  return bytes;
}
