import { availableParallelism } from "node:os";
import type { LaunchOrder } from "../../model/container.ts";
import type { Command } from "../../model/launch.ts";
import type { Resources } from "../../model/resources.ts";
import type { Image } from "../images/images.ts";

// A share of CPU tells a runtime nothing, so each would start a thread for every CPU of the machine, in every container.

const machineCpus = availableParallelism();

const threadsFor = ({ milliCpu }: Resources): number => Math.min(Math.ceil(milliCpu / 1000), machineCpus);

/** OpenBLAS, MKL, PyTorch and `nproc` follow the first. Their own variables stay unset, so that a job overrides all with one. */
const variables = [
  "OMP_NUM_THREADS",
  "GOMAXPROCS",
  "RAYON_NUM_THREADS",
  "TOKIO_WORKER_THREADS",
  "DOTNET_PROCESSOR_COUNT",
];

export function threadPoolVariables(resources: Resources): Record<string, string> {
  return Object.fromEntries(variables.map((name) => [name, String(threadsFor(resources))]));
}

const jvmOption = "ActiveProcessorCount";

/**
 * A JVM announces on stderr every variable from which it takes options, so its size goes on its command line. There it
 * comes first, and the job's own options override it. Under a hard limit the JVM reads the quota.
 */
export function withJvmSize(
  order: LaunchOrder,
  image: Image | undefined,
  otherVariables: readonly Record<string, string>[],
): { order: LaunchOrder; image: Image | undefined } {
  if (order.hardCpuLimit) return { order, image };
  const { launch } = order;
  const isChosen = (): boolean =>
    [launch.env, ...otherVariables].some((each) => Object.values(each).some((value) => value.includes(jvmOption)));
  const option = (): string[] => (isChosen() ? [] : [`-XX:${jvmOption}=${threadsFor(order.resources)}`]);
  if (launch.command.kind !== "entrypoint")
    return { order: { ...order, launch: { ...launch, command: inCommand(launch.command, option) } }, image };
  if (!image) return { order, image };
  const { entrypoint, cmd } = image;
  // Such a script ends by running its arguments. To any other program, `java` may be just a word.
  if (entrypoint.length > 0 && !/entrypoint(\.sh)?$/.test(entrypoint.join(" ")))
    return { order, image: { ...image, entrypoint: inWords(entrypoint, option) } };
  const command = { ...launch.command, args: inWords(launch.command.args, option) };
  return { order: { ...order, launch: { ...launch, command } }, image: { ...image, cmd: inWords(cmd, option) } };
}

type Option = () => string[];

const isJava = (program: string): boolean => /(^|\/)java$/.test(program);

function inCommand(command: Exclude<Command, { kind: "entrypoint" }>, option: Option): Command {
  if (command.kind === "argv") return { ...command, argv: inWords(command.argv, option) };
  return { ...command, text: inShellText(command.text, option) };
}

function inWords(words: readonly string[], option: Option): string[] {
  const [program = "", first, text] = words;
  if (isJava(program)) return words.toSpliced(1, 0, ...option());
  const isShell = /(^|\/)(ba)?sh$/.test(program) && first === "-c" && text !== undefined;
  return isShell ? words.with(2, inShellText(text, option)) : [...words];
}

/** Blanks, a comment, a command's end, or a word. YARN's clients put a backslash before their double quotes. */
const shellToken = /[ \t]+|\\\n|#.*|(?<end>[;&|\n])|(?<word>(?!\[\[)(?:[^\s'"`\\;&|()<]|\\?"[^"`\\(]*\\?"|'[^']*')+)/gy;

/** The scan ends at the first thing that it cannot follow, such as a here-document, where `java` may be data. */
function inShellText(text: string, option: Option): string {
  if (!text.includes("java")) return text;
  let isProgram = true;
  return text.replace(shellToken, (token, end: string | undefined, word: string | undefined, at: number) => {
    if (end) isProgram = true;
    if (!word || !isProgram || /^(exec$|\w+=)/.test(word)) return token;
    isProgram = false;
    const hasArguments = /^[ \t]+[^\s|()]/.test(text.slice(at + token.length, at + token.length + 80));
    return hasArguments && isJava(word.replace(/\\?["']/g, "")) ? [token, ...option()].join(" ") : token;
  });
}
