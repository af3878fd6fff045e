import { groupIn } from "../../model/groups.ts";
import { formatAmount, type ResourceName } from "../../model/resources.ts";
import { otherCounts, parentPath, type QueueSettings, type Quota, quotaOf } from "../../model/settings.ts";
import { plural } from "../../util/wording.ts";

export interface QuotaProblem {
  queue: string;
  key: "guaranteed" | "max" | "maxPerUser";
  message: string;
  /** It would be solved by multiplying these queues' guarantees of the resource by `factor`. */
  cure: { queues: string[]; resource: ResourceName; factor: number };
}

/** A percent of the cluster plus an amount. The cluster's size is not known while a file is checked. */
interface Figure {
  percent: number;
  amount: number;
}

interface Claim extends Figure {
  queue: string;
}

const wholeCluster: Figure = { percent: 100, amount: 0 };
const roundingError = 1e-6;

function resolve(quota: Quota, base: Figure): Figure {
  if ("amount" in quota) return { percent: 0, amount: quota.amount };
  return { percent: (base.percent * quota.percent) / 100, amount: (base.amount * quota.percent) / 100 };
}

function sum(figures: Figure[]): Figure {
  const add = (key: keyof Figure) => figures.reduce((total, figure) => total + figure[key], 0);
  return { percent: add("percent"), amount: add("amount") };
}

/** True when it is so on a cluster of any size. */
function exceeds(figure: Figure, bound: Figure): boolean {
  const gaps = [figure.percent - bound.percent, figure.amount - bound.amount];
  return gaps.every((gap) => gap > -roundingError) && gaps.some((gap) => gap > roundingError);
}

function cureFor(claims: Claim[], resource: ResourceName, bound: Figure): QuotaProblem["cure"] {
  const { percent, amount } = sum(claims);
  const factor = Math.min(percent > 0 ? bound.percent / percent : 1, amount > 0 ? bound.amount / amount : 1);
  return { queues: claims.map(({ queue }) => queue), resource, factor };
}

function format({ percent, amount }: Figure, resource: ResourceName): string {
  const share = `${Number(percent.toFixed(6))}% of the cluster`;
  const fixed = formatAmount(resource, Math.round(amount));
  return percent === 0 ? fixed : amount === 0 ? share : `${share} plus ${fixed}`;
}

function formatClaims(claims: Claim[], resource: ResourceName): string {
  const parts = claims.slice(0, 10).map((claim) => `${claim.queue}: ${format(claim, resource)}`);
  return `${format(sum(claims), resource)} (${parts.join(", ")}${claims.length > 10 ? ", …" : ""})`;
}

/** Finds guarantees that no cluster could honour. Parents come before their children. */
export function* problemsWithQuotas(queues: QueueSettings[]): Generator<QuotaProblem> {
  const children = new Map<string, QueueSettings[]>([["", []]]);
  for (const queue of queues) {
    children.set(queue.path, []);
    children.get(parentPath(queue.path))?.push(queue);
  }

  /** Returns the guarantees that draw on `base`: a queue that has none passes on those of its children. */
  function* claimsBelow(
    path: string,
    resource: ResourceName,
    base: Figure,
    ceiling: Figure,
  ): Generator<QuotaProblem, Claim[]> {
    const claims: Claim[] = [];
    for (const settings of children.get(path) ?? []) {
      const queue = settings.path;
      const [guaranteed, max, perUser] = [settings.guaranteed, settings.max, settings.maxPerUser].map((quotas) =>
        quotaOf(quotas, resource),
      );
      const own = guaranteed && resolve(guaranteed, base);
      const most = max ? resolve(max, ceiling) : ceiling;
      const below = yield* claimsBelow(queue, resource, own ?? base, most);
      if (own) yield* overbooking(below, resource, own, `the ${format(own, resource)} guaranteed to ${queue}`);
      const drawn = own ? [{ ...own, queue }] : below;
      if (max && exceeds(sum(drawn), most)) {
        const promised = own
          ? `${queue} is guaranteed ${format(own, resource)}`
          : `the queues below ${queue} are guaranteed ${formatClaims(below, resource)}`;
        const message = `for ${resource}, ${promised}, above its max of ${format(most, resource)}; lower the guarantee or raise max`;
        yield { queue, key: "max", message, cure: cureFor(drawn, resource, most) };
      }
      if (perUser) yield* outOfUsersReach(settings, resource, resolve(perUser, most), drawn);
      claims.push(...drawn);
    }
    return claims;
  }

  // What only a bare percent covers fares as the CPUs do, unless a queue names it.
  const named = queues.flatMap(({ guaranteed, max, maxPerUser }) =>
    Object.keys({ ...guaranteed, ...max, ...maxPerUser }),
  );
  for (const resource of new Set(["cpus", "mem", ...named.filter((name) => name !== otherCounts)])) {
    const claims = yield* claimsBelow("", resource, wholeCluster, wholeCluster);
    yield* overbooking(claims, resource, wholeCluster, "100%");
  }
}

function* overbooking(
  claims: Claim[],
  resource: ResourceName,
  base: Figure,
  baseName: string,
): Generator<QuotaProblem> {
  const last = claims.at(-1);
  if (!last || !exceeds(sum(claims), base)) return;
  const message = `the guarantees of ${resource} add up to ${formatClaims(claims, resource)}, above ${baseName}; lower one of them`;
  yield { queue: last.queue, key: "guaranteed", message, cure: cureFor(claims, resource, base) };
}

/** A guarantee that the queue's users could not take up together. A group may grow, so it counts as any number of users. */
function* outOfUsersReach(
  { path: queue, submit }: QueueSettings,
  resource: ResourceName,
  each: Figure,
  claims: Claim[],
): Generator<QuotaProblem> {
  const isNone = each.percent + each.amount === 0;
  const users = submit?.every((entry) => groupIn(entry) === undefined) ? submit.length : 0;
  const reach = { percent: each.percent * users, amount: each.amount * users };
  if ((!isNone && users === 0) || !exceeds(sum(claims), reach)) return;
  const problem = isNone
    ? `no user may hold any ${resource}`
    : `its ${plural(users, "user")} may hold ${format(reach, resource)} in all`;
  const message = `${problem}, although ${format(sum(claims), resource)} is guaranteed; lower the guarantee or raise maxPerUser`;
  yield { queue, key: "maxPerUser", message, cure: cureFor(claims, resource, reach) };
}
