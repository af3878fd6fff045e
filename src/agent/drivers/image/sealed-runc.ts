import { spawnSync } from "node:child_process";
import { closeSync, fchmodSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { libcFunction } from "../../../system/libc.ts";

/** MFD_CLOEXEC and MFD_ALLOW_SEALING, and then MFD_EXEC, which Linux knows from 6.3. */
const [sealable, executable] = [0x3, 0x10];
/** F_ADD_SEALS, and the seals against writing, growing, shrinking and further seals. runc 1.1 accepts exactly these. */
const [addSeals, seals] = [1033, 0xf];

function versionOf(program: string): string {
  const found = statSync(program, { throwIfNoEntry: false });
  return String([found?.ino, found?.ctimeMs]);
}

/**
 * A copy of runc in memory that nobody can write to. So that no container can overwrite the machine's program, runc makes
 * such a copy or a read-only mount of itself at every start, unless it finds that it runs from one.
 */
export class SealedRunc {
  /** Nothing where the machine forbids such programs, or lacks the optional package koffi. */
  readonly descriptor: number | undefined;
  readonly #program: string;
  readonly #version: string;

  /** An unprivileged agent's jobs have its uid, and could change the mode of a copy that they all share. It gets none. */
  constructor({ runc, isRootless }: { runc: string; isRootless: boolean }) {
    this.#program = runc;
    this.#version = versionOf(runc);
    this.descriptor = isRootless ? undefined : sealedCopyOf(runc);
  }

  /** False once runc has been upgraded. */
  get isCurrent(): boolean {
    return versionOf(this.#program) === this.#version;
  }

  close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
  }
}

/** A security module may forbid that, and a runc may look for its libraries beside its own file. */
function runsFrom(descriptor: number): boolean {
  const options = { env: {}, stdio: "ignore", timeout: 2000 } as const;
  return spawnSync(`/proc/${process.pid}/fd/${descriptor}`, ["--version"], options).status === 0;
}

function sealedCopyOf(program: string): number | undefined {
  const create = libcFunction("int memfd_create(const char *, unsigned int)");
  const control = libcFunction("int fcntl(int, int, ...)");
  if (!create || !control) return undefined;
  const bytes = readFileSync(program);
  // A wrapper script may look for the real program beside itself.
  if (bytes.toString("latin1", 0, 2) === "#!") return undefined;
  let descriptor = create("runc", sealable | executable);
  if (descriptor < 0) descriptor = create("runc", sealable);
  if (descriptor < 0) return undefined;
  try {
    writeFileSync(descriptor, bytes);
    fchmodSync(descriptor, 0o555);
    if (control(descriptor, addSeals, "int", seals) === 0 && runsFrom(descriptor)) return descriptor;
  } catch {
    // Under `vm.memfd_noexec` the mode cannot be changed.
  }
  closeSync(descriptor);
  return undefined;
}
