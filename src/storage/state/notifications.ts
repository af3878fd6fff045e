import { randomUUID } from "node:crypto";
import { sql } from "kysely";
import type { Notification, StoredNotification } from "../../model/notifications.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Write } from "./batches.ts";
import { forRows } from "./prepared.ts";
import type { Database, Tables } from "./tables.ts";

/* Each target has a queue, in the order of the rows' numbers. */

const longestMessage = 2000;

export async function addNotifications(db: Database): Promise<void> {
  await sql`create table notifications (
    target text not null, number bigint not null, at bigint not null, record text not null,
    primary key (target, number))`.execute(db);
}

export function notificationWrites(notifications: readonly Notification[]): Write[] {
  const byTarget = new Map<string, { at: number; record: string; owner: string }[]>();
  for (const each of notifications) {
    const stored: StoredNotification = { ...each, message: each.message.slice(0, longestMessage), id: randomUUID() };
    getOrAdd(byTarget, each.target, () => []).push({
      at: Math.round(each.at),
      record: JSON.stringify(stored),
      owner: each.user,
    });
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
  length: number;
}

export async function frontOf(db: Database, target: string): Promise<QueueFront | undefined> {
  const first = await firstRow(db, target);
  if (!first) return undefined;
  const length = await count(rowsOf(db, target));
  return { notification: JSON.parse(first.record), length };
}

/** How many at the front of the queue are dated before that. */
export async function countOlder(db: Database, { notification }: QueueFront, date: number): Promise<number> {
  const rows = rowsOf(db, notification.target);
  const younger = rows.select("number").where("at", ">=", Math.round(date));
  const first = await younger.orderBy("number").limit(1).executeTakeFirst();
  return count(first ? rows.where("number", "<", first.number) : rows);
}

/** The numbers begin again in a queue that has emptied, so nothing is removed unless the front is still the same. */
export async function removeFromFront(db: Database, front: QueueFront, count: number): Promise<void> {
  const { target, id } = front.notification;
  const first = await firstRow(db, target);
  if (first && JSON.parse(first.record).id === id) await removeOldest(db, target, rowsOf(db, target), count);
}

/** Takes the oldest of the users who have the most, so that one user's flood pushes out nobody else's. Returns how many. */
export async function trimQueue(db: Database, target: string, most: number): Promise<number> {
  const byOwner = rowsOf(db, target).select(({ fn }) => ["owner", fn.countAll().as("count")]);
  const users = (await byOwner.groupBy("owner").execute()).map(({ owner, count }) => ({
    owner,
    left: Number(count),
    dropped: 0,
  }));
  const surplus = users.reduce((sum, { left }) => sum + left, -most);
  for (let step = 0; step < surplus; step++) {
    const heaviest = users.reduce((a, b) => (b.left > a.left ? b : a));
    heaviest.left--;
    heaviest.dropped++;
  }
  for (const { owner, dropped } of users) {
    const own = rowsOf(db, target).where("owner", owner === null ? "is" : "=", owner);
    if (dropped > 0) await removeOldest(db, target, own, dropped);
  }
  return Math.max(0, surplus);
}

type Rows = ReturnType<typeof rowsOf>;

async function removeOldest(db: Database, target: string, among: Rows, count: number): Promise<void> {
  const oldest = among.select("number").orderBy("number").limit(count);
  await db.deleteFrom("notifications").where("target", "=", target).where("number", "in", oldest).execute();
}

async function count(rows: Rows): Promise<number> {
  return Number((await rows.select(({ fn }) => fn.countAll().as("count")).executeTakeFirstOrThrow()).count);
}

const firstRow = (db: Database, target: string) =>
  rowsOf(db, target).select("record").orderBy("number").limit(1).executeTakeFirst();

const rowsOf = (db: Database, target: string) => db.selectFrom("notifications").where("target", "=", target);

async function lastNumber(db: Database, target: string): Promise<number> {
  return (await rowsOf(db, target).select("number").orderBy("number", "desc").limit(1).executeTakeFirst())?.number ?? 0;
}

const addRows = forRows<Tables["notifications"]>((db, rows) => db.insertInto("notifications").values(rows));
