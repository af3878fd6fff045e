import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import type { TokenService } from "../../server/services.ts";

const lifeMs = 24 * 3_600_000;

/**
 * A sandboxed page has no use of the browser's credentials. It gets a pass in their place, which gives its visitor's
 * rights on that one application's page, and on nothing else. None is stored, and none outlasts this process.
 */
export class Passes {
  readonly #key = randomBytes(32);
  readonly #tokens: Pick<TokenService, "refusalOf" | "refresh">;

  constructor(tokens: Pick<TokenService, "refusalOf" | "refresh">) {
    this.#tokens = tokens;
  }

  issue({ groups: _, adminOf: __, ...caller }: Caller, appId: string): string {
    const claims = Buffer.from(JSON.stringify([caller, Math.round(performance.now()) + lifeMs])).toString("base64url");
    return `${claims}.${this.#sign(claims, appId)}`;
  }

  holderOf(pass: string, appId: string): Caller {
    const [claims = "", signature = ""] = pass.split(".");
    const [given, expected] = [Buffer.from(signature), Buffer.from(this.#sign(claims, appId))];
    if (given.length === expected.length && timingSafeEqual(given, expected)) {
      const [caller, endsAt]: [Caller, number] = JSON.parse(Buffer.from(claims, "base64url").toString());
      if (performance.now() < endsAt && !this.#tokens.refusalOf(caller)) return this.#tokens.refresh(caller);
    }
    throw new Rejection("forbidden", "this page's pass has run out, or is for another application; reload the page");
  }

  #sign(claims: string, appId: string): string {
    return createHmac("sha256", this.#key).update(`${appId} ${claims}`).digest("base64url");
  }
}
