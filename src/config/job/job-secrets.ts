import { z } from "zod";
import { limits } from "../../model/limits.ts";
import { isSecretName, type SecretUse, secretNameRule } from "../../model/secrets.ts";
import { label, rule, section, text } from "../reader/fields.ts";

export const secretName = text().check(rule((value) => !isSecretName(value) && secretNameRule));

const asFile = section(
  {
    name: secretName,
    as: label(),
  },
  "{ name: TLS_KEY, as: key.pem }",
);

export const secretsSchema = z
  .array(z.union([secretName, asFile], { error: "must be a secret's name, or a map with name and as" }), {
    error: "must be a list, such as [DB_PASSWORD]",
  })
  .max(limits.secretsOfUser, `has more than ${limits.secretsOfUser} entries; remove some`);

export type JobSecret = z.input<typeof secretsSchema>[number];

export function toSecretUse(written: JobSecret): SecretUse {
  return typeof written === "string" ? { name: written } : { name: written.name, path: written.as };
}
