import { invalid } from "../../../../model/errors.ts";
import { meantBy } from "../../../../util/spelling.ts";
import { quote } from "../../../../util/wording.ts";
import { parametersOfService } from "./login-files.ts";
import { parametersInUrl } from "./url.ts";

/** The values that Creel can honour, and how a refusal describes them. */
type Rule = readonly [pattern: RegExp, expected: string];

const anyText: Rule = [/^/, "text"];
const oneOf = (...values: string[]): Rule => [new RegExp(`^(${values.join("|")})$`), values.join(", ")];
const wholeNumber: Rule = [/^\s*[+-]?\d{1,9}\s*$/, "a whole number"];
const tlsVersion: Rule = [/^TLSv1(\.[123])?$/i, "TLSv1, TLSv1.1, TLSv1.2, TLSv1.3"];
const unsupported: Rule = [/^$/, "no value for it"];
const method = "(password|md5|gss|sspi|scram-sha-256|oauth|none)";

/** Every connection parameter of libpq 18, with the variable that sets it. */
const known = {
  service: ["PGSERVICE", anyText],
  host: ["PGHOST", anyText],
  hostaddr: ["PGHOSTADDR", anyText],
  port: ["PGPORT", [/^\d{0,5}(,\d{0,5})*$/, "a port, or one for each host"]],
  dbname: ["PGDATABASE", anyText],
  user: ["PGUSER", anyText],
  password: ["PGPASSWORD", anyText],
  passfile: ["PGPASSFILE", anyText],
  options: ["PGOPTIONS", anyText],
  application_name: ["PGAPPNAME", anyText],
  fallback_application_name: [undefined, anyText],
  client_encoding: ["PGCLIENTENCODING", [/^(utf-?8|unicode|auto)$/i, "UTF8"]],
  connect_timeout: ["PGCONNECT_TIMEOUT", wholeNumber],
  keepalives: [undefined, wholeNumber],
  keepalives_idle: [undefined, wholeNumber],
  keepalives_interval: [undefined, oneOf("0")],
  keepalives_count: [undefined, oneOf("0")],
  tcp_user_timeout: [undefined, oneOf("0")],
  target_session_attrs: ["PGTARGETSESSIONATTRS", oneOf("any", "read-write", "primary")],
  load_balance_hosts: ["PGLOADBALANCEHOSTS", oneOf("disable", "random")],
  require_auth: [
    "PGREQUIREAUTH",
    [new RegExp(`^(!?)${method}(,\\1${method})*$`), 'a list such as scram-sha-256,md5, with "!" before all or none'],
  ],
  channel_binding: ["PGCHANNELBINDING", oneOf("disable", "prefer", "require")],
  sslmode: ["PGSSLMODE", oneOf("disable", "allow", "prefer", "require", "verify-ca", "verify-full")],
  sslnegotiation: ["PGSSLNEGOTIATION", oneOf("postgres", "direct")],
  sslrootcert: ["PGSSLROOTCERT", anyText],
  sslcrl: ["PGSSLCRL", anyText],
  sslcrldir: ["PGSSLCRLDIR", anyText],
  sslcert: ["PGSSLCERT", anyText],
  sslkey: ["PGSSLKEY", anyText],
  sslpassword: [undefined, anyText],
  sslcertmode: ["PGSSLCERTMODE", oneOf("disable", "allow")],
  sslsni: ["PGSSLSNI", oneOf("0", "1")],
  sslcompression: ["PGSSLCOMPRESSION", oneOf("0")],
  ssl_min_protocol_version: ["PGSSLMINPROTOCOLVERSION", tlsVersion],
  ssl_max_protocol_version: ["PGSSLMAXPROTOCOLVERSION", tlsVersion],
  min_protocol_version: ["PGMINPROTOCOLVERSION", oneOf("3.0")],
  max_protocol_version: ["PGMAXPROTOCOLVERSION", oneOf("3.0", "3.2", "latest")],
  replication: [undefined, oneOf("0", "false", "off", "no")],
  gssencmode: ["PGGSSENCMODE", oneOf("disable", "prefer")],
  gssdelegation: ["PGGSSDELEGATION", oneOf("0")],
  krbsrvname: ["PGKRBSRVNAME", unsupported],
  gsslib: ["PGGSSLIB", unsupported],
  requirepeer: ["PGREQUIREPEER", unsupported],
  sslkeylogfile: [undefined, unsupported],
  scram_client_key: [undefined, unsupported],
  scram_server_key: [undefined, unsupported],
  oauth_issuer: [undefined, unsupported],
  oauth_client_id: [undefined, unsupported],
  oauth_client_secret: [undefined, unsupported],
  oauth_scope: [undefined, unsupported],
} as const satisfies Record<string, readonly [variable: string | undefined, rule: Rule]>;

type Name = keyof typeof known;

/** One that is empty is left out, and has its default. */
export type Parameters = Partial<Record<Name, string>>;

/** As in libpq, the URL comes before its service, and that before the PG variables. */
export function readParameters(url: string): Parameters {
  const inUrl = parametersInUrl(url);
  const service = inUrl.get("service") ?? process.env.PGSERVICE;
  const written = new Map([...(service ? parametersOfService(service) : []), ...inUrl]);
  for (const name of written.keys()) {
    if (Object.hasOwn(known, name)) continue;
    const meant = meantBy(name, Object.keys(known));
    const fix = meant ? `remove it, or write ${meant}` : "remove it";
    throw invalid(`has the parameter ${quote(name)}, which psql does not know either; ${fix}`);
  }
  const parameters: Parameters = {};
  for (const [name, [variable, rule]] of Object.entries(known)) {
    const value = written.get(name) ?? (variable && process.env[variable]);
    if (!value) continue;
    const origin = written.has(name) ? "" : ` from ${variable}`;
    if (rule === unsupported) throw invalid(`has ${name}${origin}, which Creel does not support; remove it`);
    if (!rule[0].test(value)) throw invalid(`has ${name}=${quote(value)}${origin}, and Creel takes only ${rule[1]}`);
    parameters[name as Name] = value;
  }
  if (process.env.PGREQUIRESSL?.startsWith("1")) parameters.sslmode ??= "require";
  return parameters;
}
