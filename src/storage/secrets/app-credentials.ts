import type { Journal, StoredApp } from "../../core/journal.ts";
import type { JobSpec } from "../../model/application.ts";
import type { LaunchSpec } from "../../model/launch.ts";
import { present } from "../../util/errors.ts";
import { inBatches, type Write } from "../state/batches.ts";
import type { Database } from "../state/tables.ts";
import { type EncryptionKey, encryptedPrefix } from "./encryption-key.ts";

/**
 * The Hadoop credentials that come with a YARN submission. Only a new attempt of its AM needs them, so they are stored
 * apart from the spec, encrypted, and only until the application ends.
 */

type Credentials = Pick<LaunchSpec, "credentials" | "credentialsFile" | "serviceData">;

const bindingOf = (serial: number) => ["credentials", serial];

export function withoutCredentials(spec: JobSpec): JobSpec {
  const { credentials, credentialsFile, serviceData, ...launch } = spec.launch;
  return credentials || credentialsFile || serviceData ? { ...spec, launch } : spec;
}

export function credentialWrites({ newSpecs, apps }: Journal, key: EncryptionKey | undefined): Write[] {
  const rows = newSpecs.flatMap(({ serial, spec: { launch } }) => {
    const { credentials, credentialsFile, serviceData } = launch;
    if (!credentials && !credentialsFile && !serviceData) return [];
    const clear = Buffer.from(JSON.stringify({ credentials, credentialsFile, serviceData } satisfies Credentials));
    return { serial, value: present(key, "the encryption key").encrypt(clear, bindingOf(serial)) };
  });
  const ended = [...apps].flatMap((app) => (app.finishedAt !== null && app.workload.kind === "yarn" ? app.serial : []));
  return [
    ...inBatches(rows, (db, some) => db.insertInto("app_credentials").values(some).execute()),
    ...inBatches(ended, (db, serials) => db.deleteFrom("app_credentials").where("serial", "in", serials).execute()),
  ];
}

/** Puts each application's credentials back in its spec, which until then it may share with others. */
export async function loadCredentials(db: Database, apps: readonly StoredApp[], key: EncryptionKey): Promise<void> {
  const rows = await db.selectFrom("app_credentials").selectAll().execute();
  const bySerial = new Map(rows.map(({ serial, value }) => [serial, value]));
  for (const { record, specs } of apps) {
    const stored = bySerial.get(record.serial);
    if (stored === undefined) continue;
    const clear = key.decrypt(stored, bindingOf(record.serial));
    const own: Partial<LaunchSpec> = clear ? JSON.parse(clear.toString()) : { areCredentialsLost: true };
    for (const [version, spec] of specs) specs.set(version, { ...spec, launch: { ...spec.launch, ...own } });
  }
}

/** The ids of the applications whose credentials would be lost with the present key. */
export async function appsWithEncryptedCredentials(db: Database): Promise<string[]> {
  const rows = await db
    .selectFrom("app_credentials")
    .innerJoin("apps", "apps.serial", "app_credentials.serial")
    .select("apps.id")
    .where("value", "like", `${encryptedPrefix}%`)
    .orderBy("apps.serial")
    .execute();
  return rows.map(({ id }) => id);
}

/** A migration has no key, so it leaves this to the first server that leads. */
export async function encryptMigratedCredentials(db: Database, key: EncryptionKey): Promise<void> {
  const inClear = db.selectFrom("app_credentials").selectAll().where("value", "not like", `${encryptedPrefix}%`);
  for (const { serial, value } of await inClear.execute()) {
    const encrypted = key.encrypt(Buffer.from(value), bindingOf(serial));
    await db.updateTable("app_credentials").set({ value: encrypted }).where("serial", "=", serial).execute();
  }
}
