import { z } from "zod";
import type { HdfsMap } from "../../model/hdfs.ts";
import { quote } from "../../util/wording.ts";
import { label, mapOf, rule } from "../reader/fields.ts";

const namePattern = /^(\w[\w.-]{0,252}|\[[\da-fA-F:.]+\])(:\d{1,5})?$/;

function problemWithName(name: string): string | undefined {
  return namePattern.test(name) ? undefined : "must be what follows hdfs:// in a URL, such as corp or nn1.example:8020";
}

/** The value is not repeated, since it may hold a password. */
function problemWithAddress(text: string): string | false {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const isOrigin = url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`;
  return !isOrigin && "must be a NameNode's web address with no path or login, such as http://nn1.example:9870";
}

const address = label().check(rule(problemWithAddress));
const addresses = z.union([address, z.array(address).min(1, "is an empty list; give each NameNode's web address")], {
  error: "must be a list of web addresses, such as [http://nn1.example:9870]",
});

export const hdfsSchema = mapOf(problemWithName, addresses, "{ corp: [http://nn1.example:9870] }", namePattern).check(
  rule((map) => {
    const names = Object.keys(map).map((name) => name.toLowerCase());
    const twice = names.find((name, index) => names.indexOf(name) !== index);
    return twice !== undefined && `has ${quote(twice)} twice, since capitals make no difference; remove one`;
  }),
);

export function toHdfsMap(written: z.input<typeof hdfsSchema> = {}): HdfsMap {
  return Object.fromEntries(
    Object.entries(written).map(([name, urls]) => [
      name.toLowerCase(),
      [urls].flat().map((url) => new URL(url).origin),
    ]),
  );
}
