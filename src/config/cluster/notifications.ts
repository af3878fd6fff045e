import { z } from "zod";
import { type NotificationFormat, type NotificationTarget, notificationFormats } from "../../model/notifications.ts";
import { label, mapOf, mapValues, rule, section } from "../reader/fields.ts";

const namePattern = /^[A-Za-z0-9][\w.-]{0,63}$/;

function problemWithName(name: string): string | undefined {
  return namePattern.test(name)
    ? undefined
    : "must be a name of up to 64 letters, digits, _ . and -, such as team-chat";
}

/** The value is not repeated, since whoever knows it can post to the chat. */
function problemWithUrl(text: string): string | false {
  const isWebAddress = /^https?:\/\/\S+$/i.test(text.trim()) && URL.canParse(text.trim());
  return !isWebAddress && "must be a webhook's whole address with no spaces, beginning with https:// or http://";
}

const target = section(
  {
    url: label(4096).check(rule(problemWithUrl)),
    format: z.enum(notificationFormats, { error: `must be one of ${notificationFormats.join(", ")}` }).optional(),
  },
  "{ url: https://chat.example/hook }",
);

export const notificationsSchema = mapOf(
  problemWithName,
  target,
  "{ team-chat: { url: https://chat.example/hook } }",
  namePattern,
);

function usualFormat({ hostname }: URL): NotificationFormat {
  if (hostname === "chat.googleapis.com") return "google-chat";
  return /\.(logic\.azure|api\.powerplatform|webhook\.office)\.com$/.test(hostname) ? "teams" : "json";
}

export function toNotificationTargets(
  written: z.input<typeof notificationsSchema> = {},
): Record<string, NotificationTarget> {
  return mapValues(written, ({ url, format }) => {
    const parsed = new URL(url.trim());
    return { url: parsed.href, format: format ?? usualFormat(parsed) };
  });
}
