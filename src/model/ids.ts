const pad = (value: number | string, width: number): string => String(value).padStart(width, "0");

export function formatAppId(clusterTimestamp: number, sequence: number): string {
  return `application_${clusterTimestamp}_${pad(sequence, 4)}`;
}

export function formatAttemptId(appId: string, attempt: number): string {
  return `${appId.replace("application", "appattempt")}_${pad(attempt, 6)}`;
}

export function formatContainerId(appId: string, attempt: number, number: number): string {
  return `${appId.replace("application", "container")}_${pad(attempt, 2)}_${pad(number, 6)}`;
}

const largestSequence = 2 ** 31 - 1; // Hadoop's clients hold it in an int32.

/** Accepts any zero padding, as YARN does; `id` is the canonical spelling. */
export function parseAppId(text: string): { id: string; clusterTimestamp: number; sequence: number } | undefined {
  const match = /^application_(\d{1,15})_(\d{1,10})$/.exec(text);
  if (!match) return undefined;
  const [clusterTimestamp, sequence] = [Number(match[1]), Number(match[2])];
  if (sequence > largestSequence) return undefined;
  return { id: formatAppId(clusterTimestamp, sequence), clusterTimestamp, sequence };
}

/** Whether text that stands for an application is a name. One that looks like a number or an id is an id, whatever it finds. */
export function isAppName(text: string): boolean {
  return !/^(\d*|application_\d+_\d+)$/.test(text);
}

export function parseAttemptId(text: string): { id: string; appId: string; attempt: number } | undefined {
  const match = /^appattempt_(\d+_\d+)_(\d{1,9})$/.exec(text);
  const app = match && parseAppId(`application_${match[1]}`);
  if (!app) return undefined;
  const attempt = Number(match[2]);
  return { id: formatAttemptId(app.id, attempt), appId: app.id, attempt };
}

export const numberInId = (containerId: string): number => Number(containerId.slice(containerId.lastIndexOf("_") + 1));

export function parseContainerId(text: string): { id: string; appId: string; attempt: number } | undefined {
  const match = /^container_(\d+_\d+)_(\d{1,9})_(\d{1,13})$/.exec(text);
  const app = match && parseAppId(`application_${match[1]}`);
  if (!app) return undefined;
  const attempt = Number(match[2]);
  return { id: formatContainerId(app.id, attempt, Number(match[3])), appId: app.id, attempt };
}
