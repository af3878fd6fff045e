import { invalid } from "./errors.ts";
import { limits } from "./limits.ts";

/** A job's use of one of its user's secrets: a variable of the same name, or with `path` a file in the working folder. */
export interface SecretUse {
  name: string;
  path?: string;
}

/** All that is ever shown of a secret. */
export interface SecretInfo {
  name: string;
  updatedAt: number;
}

/** The secrets of one container. They travel beside its launch order, and are never a part of its spec. */
export interface ContainerSecrets {
  variables: Record<string, string>;
  files: { path: string; base64: string }[];
  /** For the registry of its image. The container itself does not get it. */
  imageLogin?: string;
}

export const secretNameRule = `must have 1 to ${limits.secretNameLength} letters, digits and _, and not start with a digit`;

export function isSecretName(name: string): boolean {
  return name.length <= limits.secretNameLength && /^[A-Za-z_][A-Za-z0-9_]*$/.test(name);
}

/** The refusal does not repeat the name, which may be a value that was typed in the wrong place. */
export function checkedSecretName(name: string): string {
  if (isSecretName(name)) return name;
  throw invalid(`a secret's name ${secretNameRule}`);
}

export function checkSecretSize(bytes: number): void {
  if (bytes === 0) throw invalid("the secret's value is empty");
  if (bytes > limits.secretBytes) throw invalid(`a secret's value may have at most ${limits.secretBytes / 1024} KiB`);
}

/** `NAME` or `NAME:FILE`, from a flag or a form, as an entry of job.yaml's `secrets`. */
export function parseSecretWord(word: string): string | { name: string; as: string } {
  const colon = word.indexOf(":");
  const name = checkedSecretName(colon < 0 ? word : word.slice(0, colon));
  return colon < 0 ? name : { name, as: word.slice(colon + 1) };
}
