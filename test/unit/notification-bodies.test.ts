import { expect, test } from "vitest";
import { toNotificationTargets } from "../../src/config/cluster/notifications.ts";
import { bodyOf } from "../../src/server/notifications/bodies.ts";

const origin = "http://127.0.0.1:8088";
const about = (name: string, message: string) =>
  ({ id: "1", target: "chat", kind: "missed", at: 0, user: "ana", name, appId: null, message }) as const;

test("a user's text can mention nobody, add no link and not leave its quotation", () => {
  const name = "`@channel <!here> <users/all>\n@everyone";
  const message = "[a](https://a.example) www.b.example ``` \u202e<at>x</at>";
  const body = bodyOf(about(name, message), "json", origin);
  expect(body).toMatchObject({ name, message, content: body.text, allowed_mentions: { parse: [] } });
  const [, quoted] = /^Creel: `([^`\n]*)`\nhttp:\/\/127\.0\.0\.1:8088\/ui\/jobs\/[\w%!]+$/.exec(body.text);
  expect(quoted).not.toMatch(/[@<>\u202e]|:\/\/|\.[a-z]/);
  expect(quoted).toContain("＠channel ‹!here›");
  expect(bodyOf(about(name, message), "google-chat", origin)).toEqual({ text: body.text });
  const [{ content }] = bodyOf(about(name, message), "teams", origin).attachments;
  expect(content.body).toEqual([{ type: "RichTextBlock", inlines: [{ type: "TextRun", text: `Creel: ${quoted}` }] }]);
});

test("a long text fits Discord's limit, and is cut between characters", () => {
  const { content } = bodyOf(about("job", `${"a.".repeat(10)}${"😀".repeat(990)}`.repeat(2)), "json", origin);
  expect([content.length <= 2000, content.isWellFormed()]).toEqual([true, true]);
});

test.for([
  ["https://chat.googleapis.com/v1/spaces/a/messages?key=b", "google-chat"],
  ["https://prod-1.westeurope.logic.azure.com:443/workflows/a", "teams"],
  ["https://a.b.environment.api.powerplatform.com/powerautomate/c", "teams"],
  ["https://chat.example/chat.googleapis.com", "json"],
])("%s has the format %s", ([url, format]) => {
  expect(toNotificationTargets({ chat: { url } }).chat.format).toBe(format);
});
