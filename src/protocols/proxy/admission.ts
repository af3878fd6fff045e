import type { ServerResponse } from "node:http";
import { Overloaded } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { UserCounts } from "../../model/shared-limits.ts";
import { onReplyEnd } from "../../server/http-toolkit/reply-end.ts";
import type { AdmissionService } from "../../server/services.ts";

const full = (limit: number, whose: string): Overloaded =>
  new Overloaded(`the proxy has its limit of ${limit} open requests ${whose}; try again in a moment`);
const fullForUser = full(limits.proxiedOfUser, "for one user");
const fullForAll = full(limits.proxied, "for all users");

/** Keeps the proxy's clients from taking the server's time, or its sockets: a request holds two until the AM has answered. */
export class ProxyAdmission {
  readonly #admissionControl: AdmissionService;
  readonly #open = new UserCounts();

  constructor(admissionControl: AdmissionService) {
    this.#admissionControl = admissionControl;
  }

  async awaitTurn(user: string, response: ServerResponse): Promise<void> {
    const flow = `proxy ${user}`;
    onReplyEnd({ raw: response }, () => this.#admissionControl.leave(flow));
    await this.#admissionControl.enter(flow, true, user);
  }

  /** Counts the request as open until its reply has ended. The client must still be connected. */
  open(user: string, response: ServerResponse): void {
    if (this.#open.of(user) >= limits.proxiedOfUser) throw this.#admissionControl.refusal(fullForUser);
    if (!this.#open.allows(limits.proxied, user)) throw this.#admissionControl.refusal(fullForAll);
    this.#open.add(user, 1);
    onReplyEnd({ raw: response }, () => this.#open.add(user, -1));
  }
}
