import type { Command } from "commander";
import { print, stdout } from "../output/streams.ts";
import { candidatesFor } from "./candidates.ts";
import { filesAnswer, scripts } from "./scripts.ts";

export function printScript(shell: keyof typeof scripts): Promise<void> {
  return stdout.write(scripts[shell]);
}

export function complete(program: Command, words: string[]): Promise<void> {
  const candidates = candidatesFor(program, words);
  return candidates === "files" ? print(filesAnswer) : print(...candidates.map((each) => each.join("\t")));
}
