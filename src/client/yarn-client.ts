import { setTimeout as sleep } from "node:timers/promises";
import { yarnStates } from "../hadoop/yarn/states.ts";
import { type CallOptions, type ConnectionOptions, checkedDuration, connectionKeys } from "./connection.ts";
import { CreelError, isOutage, refuseUnknownKeys } from "./errors.ts";
import { type ApiAdapter, type ApiRequest, isRecord, Transport, unexpectedReply } from "./transport.ts";
import {
  readApplication,
  readApplications,
  type YarnApplication,
  type YarnFinalStatus,
  type YarnState,
} from "./yarn-report.ts";
import { submissionBody, type YarnSubmission } from "./yarn-submission.ts";

export interface YarnClientOptions extends ConnectionOptions {
  /** Who to act as under Hadoop's simple authentication; sent as `user.name`. */
  user?: string;
  /** The user for whom every call is made, if the caller is a proxy user; sent as `doAs`. */
  actAs?: string;
}

/** YARN's own filters. An application must pass all that are given; a list means any of, and an empty one is ignored. */
export interface YarnFilter {
  states?: readonly YarnState[];
  finalStatus?: YarnFinalStatus;
  user?: string;
  queue?: string;
  name?: string;
  applicationTypes?: readonly string[];
  applicationTags?: readonly string[];
  /** Times are in milliseconds since the epoch. */
  startedTimeBegin?: number;
  startedTimeEnd?: number;
  finishedTimeBegin?: number;
  finishedTimeEnd?: number;
  limit?: number;
}

export interface YarnWaitOptions extends CallOptions {
  /** Return as soon as it has reached or passed this state, rather than at its end. */
  until?: "ACCEPTED" | "RUNNING";
  /** The longest pause between two looks. The default is one second. */
  pollMs?: number;
  /** For how long to keep trying after losing the ResourceManager. The default is five minutes. */
  maxOutageMs?: number;
}

const filterKeys = [
  "states",
  "finalStatus",
  "user",
  "queue",
  "name",
  "applicationTypes",
  "applicationTags",
  "startedTimeBegin",
  "startedTimeEnd",
  "finishedTimeBegin",
  "finishedTimeEnd",
  "limit",
] satisfies (keyof YarnFilter)[];

const yarnDialect: ApiAdapter = {
  explain(body) {
    const message = isRecord(body) && isRecord(body.RemoteException) && body.RemoteException.message;
    if (typeof message !== "string") return undefined;
    const plain = message.replace(/^(?:(?:[a-z]\w*\.)+\w*Exception: )+/, "");
    return { message: plain, code: /^unknown queue/i.test(plain) ? "unknownQueue" : undefined };
  },
  // Older Hadoop standbys answer 200 with a Refresh header. Newer ones answer 200 when they know of no active peer.
  isStandby: ({ headers, text }) =>
    headers.refresh !== undefined ||
    /^(This is standby RM|There is no active RM|Can not find any active RM)/.test(text),
};

/** A client for the REST API of any YARN ResourceManager: Hadoop's, Creel's, or either behind a gateway. */
export class YarnClient {
  readonly #transport: Transport;
  readonly #identity: ApiRequest["query"];

  constructor(options: YarnClientOptions) {
    if (!isRecord(options)) throw new CreelError("invalid", 'YarnClient needs options, such as { url: "http://…" }');
    refuseUnknownKeys("YarnClient's options", options, [...connectionKeys, "user", "actAs"]);
    this.#transport = new Transport(options, yarnDialect);
    this.#identity = { "user.name": options.user, doAs: options.actAs };
  }

  /** Reserves an id, for a caller that needs it before submitting. */
  async newApplicationId(options: CallOptions = {}): Promise<string> {
    return this.#transport.json(this.#call("POST", "/new-application", options), "an application id", (body) => {
      const id = isRecord(body) ? body["application-id"] : undefined;
      return typeof id === "string" ? id : undefined;
    });
  }

  /** Returns the application's id. YARN takes some mistakes, such as an unknown queue, and then fails the application. */
  async submit(submission: YarnSubmission, options: CallOptions = {}): Promise<string> {
    const body = submissionBody(submission);
    const id = checkedId(submission.id ?? (await this.newApplicationId(options)));
    const call = { ...this.#call("POST", "", options), json: { "application-id": id, ...body } };
    const reply = await this.#transport.send(call);
    // A gateway's login page is a 200 too.
    if (reply.status !== 202 && reply.text !== "") throw unexpectedReply(call, reply, "202 Accepted");
    return id;
  }

  async get(id: string, options: CallOptions = {}): Promise<YarnApplication> {
    return this.#transport.json(this.#call("GET", `/${checkedId(id)}`, options), "an application", (body) =>
      isRecord(body) ? readApplication(body.app) : undefined,
    );
  }

  /** In the server's order, which Hadoop does not define. */
  async list(filter: YarnFilter = {}, options: CallOptions = {}): Promise<YarnApplication[]> {
    refuseUnknownKeys("a filter", filter, filterKeys);
    const call = this.#call("GET", "", options, { ...filter });
    return this.#transport.json(call, "a list of applications", readApplications);
  }

  /**
   * Returns the report once the application has ended, however it ended: read `finalStatus`.
   * After a first answer it rides out a restart or failover. For a deadline, pass `AbortSignal.timeout(ms)`.
   */
  async wait(id: string, options: YarnWaitOptions = {}): Promise<YarnApplication> {
    refuseUnknownKeys("wait's options", options, ["until", "pollMs", "maxOutageMs", "signal"]);
    const { signal, until } = options;
    if (until !== undefined && until !== "ACCEPTED" && until !== "RUNNING") {
      throw new CreelError("invalid", "until must be ACCEPTED or RUNNING; leave it out to wait for the end");
    }
    const goal = yarnStates.indexOf(until ?? "FINISHED");
    const pollMs = checkedDuration("pollMs", options.pollMs ?? 1000);
    const maxOutageMs = checkedDuration("maxOutageMs", options.maxOutageMs ?? 300_000);

    let application = await this.get(id, { signal });
    let lostAt: number | undefined;
    for (let pauseMs = 20; yarnStates.indexOf(application.state) < goal; pauseMs *= 1.5) {
      await sleep(Math.min(pauseMs, pollMs), undefined, { signal }).catch(() => signal?.throwIfAborted());
      try {
        application = await this.get(id, { signal });
        lostAt = undefined;
      } catch (error) {
        lostAt ??= performance.now();
        if (!isOutage(error) || performance.now() - lostAt >= maxOutageMs) throw error;
      }
    }
    return application;
  }

  /** Returns the report once it has ended. One that had ended already keeps its state. */
  async kill(id: string, options: CallOptions = {}): Promise<YarnApplication> {
    const call = { ...this.#call("PUT", `/${checkedId(id)}/state`, options), json: { state: "KILLED" } };
    const reply = await this.#transport.send(call);
    if (reply.status !== 202 && !reply.text.includes('"state"')) throw unexpectedReply(call, reply, "a state");
    return this.wait(id, { signal: options.signal });
  }

  #call(method: ApiRequest["method"], path: string, { signal }: CallOptions, query?: ApiRequest["query"]): ApiRequest {
    return {
      method,
      path: `ws/v1/cluster/apps${path}`,
      query: { ...query, ...this.#identity },
      // A gateway with CSRF protection wants one of these on every change, with any value.
      headers: { "x-xsrf-header": "creel", "x-requested-by": "creel" },
      // A spare id costs nothing, and YARN ignores a second submission of one id.
      repeatable: true,
      signal,
    };
  }
}

function checkedId(id: string): string {
  if (/^application_\d+_\d+$/.test(id)) return id;
  throw new CreelError("invalid", `${JSON.stringify(id)} is not an id of the form application_1700000000000_0001`);
}
