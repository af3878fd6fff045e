import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readSettingsFile } from "../../../src/config/cluster/settings-file.ts";

/** What the server would make of this creel.yaml. `hasTokens` stands for its flag. */
export function settingsFrom({ hasTokens = false, ...config }) {
  const folder = mkdtempSync(join(tmpdir(), "creel-settings-"));
  try {
    writeFileSync(join(folder, "creel.json"), JSON.stringify(config));
    return { ...readSettingsFile(join(folder, "creel.json")), hasTokens };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
