import { isUtf8 } from "node:buffer";
import type { Caller } from "../../model/caller.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import type { LaunchSpec } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import { type ContainerSecrets, checkedSecretName, checkSecretSize, type SecretInfo } from "../../model/secrets.ts";
import { encryptSigningKey } from "../../storage/secrets/key-state.ts";
import { loadSecrets, putSecret, removeSecret, type SecretRow } from "../../storage/secrets/user-secrets.ts";
import type { Database } from "../../storage/state/tables.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { KeyedMutex } from "../../util/keyed-mutex.ts";
import { decodeText } from "../../util/text.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { Audit } from "../observe/audit.ts";
import type { SecretService } from "../services.ts";
import type { Keyring } from "./keyring.ts";

const bindingOf = (user: string, name: string) => ["secret", user, name];
const infoOf = ({ name, updated_at }: SecretRow): SecretInfo => ({ name, updatedAt: updated_at });

/** Users' secrets. They are held in memory, still encrypted, because a launch order is sent without waiting for a read. */
export class Secrets implements SecretService {
  readonly #commitLoop: CommitLoop;
  readonly #keyring: Keyring;
  readonly #audit: Audit;
  readonly #byUser = new Map<string, Map<string, SecretRow>>();
  /** One user's changes run one at a time, so that each counts the ones before it. */
  readonly #changing = new KeyedMutex();

  constructor(commitLoop: CommitLoop, db: Database, keyring: Keyring, audit: Audit) {
    this.#commitLoop = commitLoop;
    this.#keyring = keyring;
    this.#audit = audit;
    commitLoop.beforeServing(async () => {
      const rows = await loadSecrets(db);
      this.#byUser.clear();
      for (const row of rows) this.#remember(row);
    });
  }

  list({ user }: Caller): SecretInfo[] {
    return [...this.#of(user).values()].map(infoOf).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async set(caller: Caller, name: string, value: Buffer): Promise<SecretInfo> {
    return this.#change(caller, "secret.set", name, () => this.#set(caller.user, name, value));
  }

  async remove(caller: Caller, name: string): Promise<void> {
    const { user } = caller;
    return this.#change(caller, "secret.remove", name, async () => {
      if (!this.#of(user).has(name))
        throw new Rejection("notFound", `user ${user} has no secret ${name}; \`creel secret ls\` lists them`);
      await this.#commitLoop.write((db) => removeSecret(db, user, name));
      this.#byUser.get(user)?.delete(name);
    });
  }

  /** The values for a container of this user's. It throws why there can be none, which also refuses a submission. */
  resolve(user: string, { secrets: uses = [], image }: Pick<LaunchSpec, "secrets" | "image">): ContainerSecrets {
    const variables: [string, string][] = [];
    const files: ContainerSecrets["files"] = [];
    let bytes = 0;
    for (const { name, path } of uses) {
      const value = this.#valueOf(user, name);
      bytes += value.length;
      if (path === undefined) variables.push([name, asVariable(name, value)]);
      else files.push({ path, base64: value.toString("base64") });
    }
    if (bytes > limits.jobSecretBytes)
      throw invalid(`the job's secrets are together above the limit of ${limits.jobSecretBytes / 1024} KiB`);
    const imageLogin = image?.secret === undefined ? undefined : decodeText(this.#valueOf(user, image.secret));
    return { variables: Object.fromEntries(variables), files, ...(imageLogin !== undefined && { imageLogin }) };
  }

  #change<T>(caller: Caller, action: string, name: string, change: () => Promise<T>): Promise<T> {
    const details = { name: checkedSecretName(name) };
    return this.#audit.record(caller, action, details, this.#changing.take(caller.user, change));
  }

  async #set(user: string, name: string, value: Buffer): Promise<SecretInfo> {
    checkSecretSize(value.length);
    const own = this.#of(user);
    if (!own.has(name) && own.size >= limits.secretsOfUser)
      throw new Rejection("conflict", `a user may have at most ${limits.secretsOfUser} secrets; remove one first`);
    const { key } = this.#keyring;
    const row = { owner: user, name, value: key.encrypt(value, bindingOf(user, name)), updated_at: Date.now() };
    const wasInClear = await this.#commitLoop.write(async (db) => {
      await putSecret(db, row);
      return encryptSigningKey(db, key);
    });
    this.#remember(row);
    if (wasInClear) await this.#keyring.dropClearCopies();
    return infoOf(row);
  }

  #valueOf(user: string, name: string): Buffer {
    const row = this.#of(user).get(name);
    const value = row && this.#keyring.key.decrypt(row.value, bindingOf(user, name));
    if (value) return value;
    const problem = row ? `the stored secret ${name} is damaged` : `user ${user} has no secret ${name}`;
    throw invalid(`${problem}; set it with \`creel secret set ${name}\``);
  }

  /** A server that is not serving may have old secrets, or none. */
  #of(user: string): ReadonlyMap<string, SecretRow> {
    const { refusal } = this.#commitLoop;
    if (refusal) throw refusal;
    return this.#byUser.get(user) ?? new Map();
  }

  #remember(row: SecretRow): void {
    getOrAdd(this.#byUser, row.owner, () => new Map()).set(row.name, row);
  }
}

/** `echo` and editors end a value with a line break, which a file may need and a password must not have. */
function asVariable(name: string, value: Buffer): string {
  if (isUtf8(value) && !value.includes(0)) return value.toString().replace(/\r?\n$/, "");
  throw invalid(`the secret ${name} is not text, so it cannot be a variable; write { name: ${name}, as: FILE }`);
}
