import { accessSync, constants, mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { CreelClient } from "../../client/creel-client.ts";
import type { App } from "../../client/creel-types.ts";
import { invalid } from "../../model/errors.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import { printable } from "../../util/wording.ts";
import { copyOutputs, describeAmount } from "../commands/outputs.ts";
import { note } from "../output/streams.ts";

export interface OutFlags {
  out?: string;
  local?: boolean;
  quiet?: boolean;
}

/** So that a folder which cannot be written is found before the job runs, and not after. */
export function prepareOutFolder({ out }: OutFlags): void {
  if (out === undefined) return;
  try {
    mkdirSync(out, { recursive: true });
    accessSync(out, constants.W_OK);
  } catch (error) {
    throw invalid(`--out: ${messageOf(error)}`);
  }
}

/** Says what an application that has ended has kept, or copies it. A temporary cluster keeps nothing. */
export async function deliverOutputs(client: CreelClient, app: App, { out, local, quiet }: OutFlags): Promise<void> {
  if (app.missingFiles) note(printable(app.missingFiles));
  if (!app.hasOutputs) return;
  if (out === undefined && !local) {
    const { totals } = await client.outputs.list(app.id, { limit: 1 });
    if (!quiet && totals.files > 0) note(`kept ${describeAmount(totals)}; \`creel get ${app.id} DIR\` fetches them`);
    return;
  }
  const copyTo = async (folder: string): Promise<void> => {
    const done = await copyOutputs(client, app.id, folder, {});
    // Nobody could guess the name of a new folder.
    if (!quiet || folder !== out) note(`copied ${describeAmount(done)} to ${printable(folder)}`);
  };
  try {
    await copyTo(out ?? newFolderFor(app));
  } catch (error) {
    if (!local || out === undefined) throw error;
    // The cluster ends with this command, so there is no second chance.
    note(printable(messageOf(error).replace(/; choose another folder.*/, "")));
    await copyTo(newFolderFor(app));
  }
}

function newFolderFor({ name }: App): string {
  const stem = `${
    name
      .replace(/.*\//, "")
      .replace(/[^\w.]+/g, "-")
      .replace(/^[.-]+/, "")
      .slice(0, 60) || "job"
  }-outputs`;
  for (let count = 1; ; count++) {
    const folder = count === 1 ? stem : `${stem}-${count}`;
    try {
      mkdirSync(folder);
      return folder;
    } catch (error) {
      if (codeOf(error) !== "EEXIST") return mkdtempSync(join(tmpdir(), `${stem}-`));
    }
  }
}
