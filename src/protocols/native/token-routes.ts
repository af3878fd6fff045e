import { z } from "zod";
import { duration, section, text } from "../../config/reader/fields.ts";
import { parseDurationMs } from "../../config/reader/units.ts";
import { Rejection } from "../../model/errors.ts";
import type { Api } from "./api.ts";
import { idInPath } from "./parameters.ts";
import * as schemas from "./schemas.ts";
import type { Services } from "./services.ts";
import { showToken } from "./views.ts";

export function addTokenRoutes(api: Api, { tokens, info }: Services): void {
  // With authentication off anyone could make a token, and that token would stay valid once authentication was on.
  const requireTokensOn = (): void => {
    if (info.auth === "none")
      throw new Rejection("invalid", "this server does not use tokens; start it with --auth token");
  };

  api.get(
    "/tokens",
    {
      config: { requiredRole: "admin" },
      schema: {
        operationId: "listTokens",
        summary: "List the tokens, without their secrets.",
        response: { 200: z.object({ tokens: z.array(schemas.token) }) },
      },
    },
    async () => {
      requireTokensOn();
      return { tokens: tokens.list().map(showToken) };
    },
  );

  api.post(
    "/tokens",
    {
      config: { requiredRole: "admin" },
      schema: {
        operationId: "createToken",
        summary: "Make a token.",
        body: section(
          {
            user: text(),
            role: z.enum(["user", "admin", "agent"], { error: "must be user, admin or agent" }).optional(),
            expires: duration(1000, "1s").optional().describe("How long it lasts, such as 90d. Default: for ever."),
          },
          '{ "user": "ana" }',
        ),
        response: { 200: schemas.newToken },
      },
    },
    async ({ caller, body }) => {
      requireTokensOn();
      const lifetimeMs = body.expires === undefined ? undefined : parseDurationMs(body.expires);
      const made = await tokens.create(body.user, body.role ?? "user", caller, lifetimeMs);
      return { ...showToken(made), token: made.token };
    },
  );

  api.delete(
    "/tokens/:id",
    {
      config: { requiredRole: "admin" },
      schema: {
        operationId: "revokeToken",
        summary: "Revoke a token.",
        params: idInPath,
        response: { 200: z.object({ id: z.string() }) },
      },
    },
    async ({ caller, params }) => {
      requireTokensOn();
      await tokens.revoke(params.id, caller);
      return { id: params.id };
    },
  );
}
