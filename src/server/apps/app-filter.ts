import { type AppRecord, isIdle } from "../../model/application.ts";
import { asTag, wordsOfSearch } from "../../model/search.ts";
import type { AppFilter } from "../../model/views.ts";

/** The filter as it applies to applications that are still in memory. finished-apps.ts has the same in SQL. */
export function matchesLive(app: Readonly<AppRecord>, filter: AppFilter): boolean {
  const { states, users, queues, name, applicationTypes, tags } = filter;
  return (
    (states?.includes(app.state) ?? true) &&
    (filter.idle === undefined || filter.idle === isIdle(app)) &&
    (users?.includes(app.user) ?? true) &&
    (name ?? app.name) === app.name &&
    (queues?.includes(app.queue) ?? true) &&
    (applicationTypes?.includes(app.applicationType.toLowerCase()) ?? true) &&
    (tags?.some((tag) => app.tags.includes(tag)) ?? true) &&
    app.serial < (filter.beforeSerial ?? Number.POSITIVE_INFINITY) &&
    app.serial >= (filter.fromSerial ?? 0) &&
    (filter.search === undefined || wordsOfSearch(filter.search.toLowerCase()).every((word) => mentions(app, word))) &&
    app.submittedAt >= (filter.submittedFrom ?? 0) &&
    app.submittedAt <= (filter.submittedTo ?? Number.POSITIVE_INFINITY) &&
    (filter.finishedFrom ?? 0) <= 0
  );
}

function mentions({ id, name, user, tags }: Readonly<AppRecord>, part: string): boolean {
  return (
    id.endsWith(part) ||
    [name, user].some((text) => text.toLowerCase().includes(part)) ||
    tags.some((tag) => tag.toLowerCase().includes(asTag(part)))
  );
}
