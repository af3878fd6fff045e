import { randomUUID } from "node:crypto";
import { sql } from "kysely";
import type { Notification, StoredNotification } from "../../model/notifications.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Write } from "./batches.ts";
import { forRows } from "./prepared.ts";
import type { Database, Tables } from "./tables.ts";

/*
 * Each target has a queue. Rows are added only at its end and removed only from its front, so their numbers have no gap,
 * and the two ends tell its length.
 */

const longestMessage = 2000;

export async function addNotifications(db: Database): Promise<void> {
  await sql`create table notifications (
    target text not null, number bigint not null, at bigint not null, record text not null,
    primary key (target, number))`.execute(db);
}

export function notificationWrites(notifications: readonly Notification[]): Write[] {
  const byTarget = new Map<string, { at: number; record: string }[]>();
  for (const each of notifications) {
    const stored: StoredNotification = { ...each, message: each.message.slice(0, longestMessage), id: randomUUID() };
    getOrAdd(byTarget, each.target, () => []).push({ at: Math.round(each.at), record: JSON.stringify(stored) });
  }
  return [...byTarget].map(([target, rows]) => async (db) => {
    const last = await lastNumber(db, target);
    for (const write of addRows(rows.map((row, index) => ({ target, number: last + index + 1, ...row }))))
      await write(db);
  });
}

export async function targetsWithNotifications(db: Database): Promise<string[]> {
  return (await db.selectFrom("notifications").select("target").distinct().execute()).map(({ target }) => target);
}

export interface QueueFront {
  notification: StoredNotification;
  number: number;
  length: number;
}

export async function frontOf(db: Database, target: string): Promise<QueueFront | undefined> {
  const first = await rowsOf(db, target).select(["number", "record"]).orderBy("number").limit(1).executeTakeFirst();
  if (!first) return undefined;
  const length = (await lastNumber(db, target)) - first.number + 1;
  return { notification: JSON.parse(first.record), number: first.number, length };
}

/** How many at the front of the queue are dated before that. */
export async function countOlder(db: Database, { notification, number, length }: QueueFront, date: number) {
  const younger = rowsOf(db, notification.target).select("number").where("at", ">=", Math.round(date));
  const first = await younger.orderBy("number").limit(1).executeTakeFirst();
  return Math.min(length, (first?.number ?? Number.POSITIVE_INFINITY) - number);
}

/** The numbers begin again in a queue that has emptied, so nothing is removed unless the front is still the same. */
export async function removeFromFront(db: Database, front: QueueFront, count: number): Promise<void> {
  const { target, id } = front.notification;
  if ((await frontOf(db, target))?.notification.id !== id) return;
  await db
    .deleteFrom("notifications")
    .where("target", "=", target)
    .where("number", "<", front.number + count)
    .execute();
}

const rowsOf = (db: Database, target: string) => db.selectFrom("notifications").where("target", "=", target);

async function lastNumber(db: Database, target: string): Promise<number> {
  return (await rowsOf(db, target).select("number").orderBy("number", "desc").limit(1).executeTakeFirst())?.number ?? 0;
}

const addRows = forRows<Tables["notifications"]>((db, rows) => db.insertInto("notifications").values(rows));
