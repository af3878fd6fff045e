import type { NotificationFormat, StoredNotification } from "../../model/notifications.ts";

/** Discord refuses a message of more than 2,000 characters, and the link has to fit too. */
const longest = { name: 200, sentence: 1500 };
const lookAlikes: Record<string, string> = { "`": "'", "<": "‹", ">": "›", "@": "＠" };
const zeroWidthSpace = "\u200b";

/** What is posted to a target. `origin` is the server's, for the link to the web page. */
export function bodyOf(notification: StoredNotification, format: NotificationFormat, origin: string): object {
  const { id, kind, at, user, name, appId, message } = notification;
  const url = `${origin}/ui/${appId === null ? `jobs/${encodeURIComponent(name)}` : `apps/${appId}`}`;
  const sentence = cut(inert(`${cut(name, longest.name)} (${cut(user, longest.name)}) ${message}`), longest.sentence);
  if (format === "teams") return adaptiveCard(sentence, url);
  // No tool looks for markup between backquotes.
  const text = `Creel: \`${sentence}\`\n${url}`;
  // Google Chat refuses a body with any member that it does not know.
  if (format === "google-chat") return { text };
  const forDiscord = { content: text, allowed_mentions: { parse: [] } };
  return { id, kind, at: new Date(at).toISOString(), user, name, appId, message, url, text, ...forDiscord };
}

/**
 * Each tool has its own way to escape, and shows the others' as they are. So what any of them would take for a mention, a
 * link or the end of the quotation is replaced by characters that look the same.
 */
function inert(text: string): string {
  return text
    .replace(/[\p{Cc}\p{Cf}\p{Z}]+/gu, " ")
    .replace(/[`<>@]/g, (sign) => lookAlikes[sign] ?? "")
    .replace(/[.:](?=[\p{L}/])/gu, `$&${zeroWidthSpace}`)
    .trim();
}

function cut(text: string, length: number): string {
  return (text.length > length ? `${text.slice(0, length)}…` : text).toWellFormed();
}

/** Unlike a TextBlock, a TextRun is not read as Markdown. */
function adaptiveCard(sentence: string, url: string): object {
  const content = {
    type: "AdaptiveCard",
    version: "1.2",
    body: [{ type: "RichTextBlock", inlines: [{ type: "TextRun", text: `Creel: ${sentence}` }] }],
    actions: [{ type: "Action.OpenUrl", title: "Open in Creel", url }],
  };
  return { type: "message", attachments: [{ contentType: "application/vnd.microsoft.card.adaptive", content }] };
}
