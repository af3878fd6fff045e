export const notificationKinds = ["failed", "finished", "rolledBack", "crashLoop", "missed"] as const;
export type NotificationKind = (typeof notificationKinds)[number];

/** All that calls for somebody's attention. */
export const defaultNotificationKinds = notificationKinds.filter((kind) => kind !== "finished");

/** What a job wants its team to be told. */
export interface NotifyRule {
  /** The name of a target in creel.yaml. */
  to: string;
  on: NotificationKind[];
}

/** `json` has every fact as a member, and suits Slack, Mattermost and Discord too. */
export const notificationFormats = ["json", "google-chat", "teams"] as const;
export type NotificationFormat = (typeof notificationFormats)[number];

export interface NotificationTarget {
  /** A secret. */
  url: string;
  format: NotificationFormat;
}

/** It is stored in the same commit as what it tells of, and stays until it has been delivered. */
export interface Notification {
  target: string;
  kind: NotificationKind;
  /** A date. */
  at: number;
  user: string;
  /** Of the application or the job. */
  name: string;
  appId: string | null;
  /** What has happened, in words that follow the name, such as `has failed: the command exited with code 1`. */
  message: string;
}

export interface StoredNotification extends Notification {
  /** The same in every try, so that a receiver can tell a repeat. */
  id: string;
}
