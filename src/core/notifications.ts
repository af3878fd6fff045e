import type { AppRecord } from "../model/application.ts";
import { ownValue } from "../model/attributes.ts";
import { invalid } from "../model/errors.ts";
import type { Notification, NotifyRule } from "../model/notifications.ts";
import type { Settings } from "../model/settings.ts";
import { quote } from "../util/wording.ts";
import type { Journal } from "./journal.ts";
import type { Timers } from "./timers.ts";

type Surroundings = { journal: Journal; timers: Timers };

export function requireTarget({ notifications }: Settings, rule: NotifyRule | undefined): void {
  if (!rule || ownValue(notifications, rule.to)) return;
  const known = Object.keys(notifications);
  const fix = known.length > 0 ? `choose among ${known.join(", ")}` : "the operator can add it under notifications";
  throw invalid(`notify.to: creel.yaml has no target ${quote(rule.to)}; ${fix}`);
}

/** Only if the rule asks for this kind. */
export function notify(
  { journal, timers }: Surroundings,
  rule: NotifyRule | undefined,
  news: Omit<Notification, "target" | "at">,
): void {
  if (rule?.on.includes(news.kind)) journal.notifications.push({ ...news, target: rule.to, at: timers.date });
}

export const aboutApp = ({ id, user, name }: AppRecord) => ({ appId: id, user, name });

/** A failure is told once, whether the rule asks for failures, for every end, or for both. */
export function notifyEnd(context: Surroundings, rule: NotifyRule | undefined, record: AppRecord): void {
  if (!rule) return;
  const kind = record.state === "failed" && rule.on.includes("failed") ? "failed" : "finished";
  const verb = record.state === "killed" ? "was killed" : `has ${record.state}`;
  notify(context, rule, {
    ...aboutApp(record),
    kind,
    message: [verb, record.outcome?.message].filter(Boolean).join(": "),
  });
}
