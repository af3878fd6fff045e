import type { Api } from "./api.ts";
import type { Services } from "./services.ts";
import * as schemas from "./space-schemas.ts";

export function addSpaceRoutes(api: Api, { space }: Services): void {
  api.get(
    "/space",
    {
      schema: {
        operationId: "getSpace",
        summary: "Say how much you keep on the server, and how much more you may.",
        response: { 200: schemas.space },
      },
    },
    async ({ caller }) => {
      const report = await space.report(caller);
      return { ...report, users: report.users.map(({ items: _, ...shown }) => shown) };
    },
  );
}
