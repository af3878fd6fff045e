import { createHmac } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { hmacWithPrefix } from "../../src/util/hmac.ts";

test("signatures are those of Node's own HMAC, so a token from an earlier release is still good", () => {
  const secret = fc.nat(130).chain((length) => fc.string({ minLength: length, maxLength: length }));
  const messages = fc.array(fc.uint8Array({ maxLength: 300, size: "max" }), { minLength: 2, maxLength: 3 });
  fc.assert(
    fc.property(secret, fc.string({ unit: "binary" }), messages, (key, prefix, all) => {
      const expected = all.map((message) => createHmac("sha256", key).update(prefix).update(message).digest());
      expect(all.map(hmacWithPrefix(key, prefix))).toEqual(expected);
    }),
    { seed: 1, examples: [63, 64, 65].map((length) => ["k".repeat(length), "", [Uint8Array.of(1)]]) },
  );
});
