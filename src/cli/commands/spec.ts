import { connect, type ReadFlags } from "../connect.ts";
import { print, stdout, toJson } from "../output/streams.ts";

export async function spec(id: string, flags: ReadFlags): Promise<void> {
  const job = await connect(flags).spec(id);
  if (flags.json) return print(toJson(job, 2));
  const { toJobYaml } = await import("../../config/job/job-yaml.ts");
  await stdout.write(toJobYaml(job));
}
