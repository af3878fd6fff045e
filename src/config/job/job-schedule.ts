import { z } from "zod";
import { defaultNotificationKinds, type NotifyRule, notificationKinds } from "../../model/notifications.ts";
import { overlapRules, problemWithCron, problemWithZone, type Schedule } from "../../model/schedule.ts";
import { label, rule, section } from "../reader/fields.ts";

export const scheduleSchema = section(
  {
    cron: label(256).check(rule(problemWithCron)),
    zone: label(64).check(rule(problemWithZone)).optional(),
    overlap: z.enum(overlapRules, { error: "must be skip, queue or replace" }).optional(),
  },
  '{ cron: "30 2 * * *", zone: Europe/Berlin }',
);

export function toSchedule({ cron, zone = "UTC", overlap = "skip" }: z.input<typeof scheduleSchema>): Schedule {
  return { cron: cron.trim().replace(/\s+/g, " "), zone, overlap };
}

const kinds = notificationKinds.join(", ");

export const notifySchema = section(
  {
    to: label(),
    on: z
      .array(z.enum(notificationKinds, { error: `must be one of ${kinds}` }), {
        error: "must be a list, such as [failed]",
      })
      .min(1, `is an empty list; name some of ${kinds}`)
      .optional(),
  },
  "{ to: team-chat, on: [failed] }",
);

export function toNotifyRule({ to, on = defaultNotificationKinds }: z.input<typeof notifySchema>): NotifyRule {
  return { to, on: notificationKinds.filter((kind) => on.includes(kind)) };
}
