import { expect, test } from "vitest";
import { withoutUiTls, withSparkDefaults } from "../../src/cli/env/spark.ts";

test("Java's user is Creel's, as one word for Spark's launcher, and takes the place of any earlier one", () => {
  const first = withSparkDefaults('-Duser.name="lap top" -Xmx1g', String.raw`CORP\Di O'Neil "D"`, false);
  expect(first.split(" -Dspark")[0]).toBe(String.raw`-Duser.name=CORP\\Di\ O\'Neil\ \"D\"`);
  expect(withSparkDefaults(first, "ana", false)).toBe(withSparkDefaults("-Xmx1g", "ana", false));
  expect(withoutUiTls(first)).not.toMatch(/user\.name|Neil\\/);
  expect(withoutUiTls("-Duser.name=mine")).toBe("-Duser.name=mine");
});
