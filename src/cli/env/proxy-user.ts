import { existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { linkFiles } from "./links.ts";
import type { OwnFile } from "./own-files.ts";
import { standInMark as mark, StandIn } from "./stand-in.ts";

// Hadoop's client cannot both send a token and name a user to act for. With HADOOP_PROXY_USER it sends the token alone,
// and Spark's --proxy-user sends the names alone. So the scripts that start those programs get a hook, which takes the
// name and fetches tokens that carry both users.

export const sparkStandIn = new StandIn("spark");

export const shellWord = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

export interface HookSettings {
  /** The folder of this `creel env`. Each user's gets made below it. */
  folder: string;
  /** Whose the present tokens are. */
  user: string;
  servers: string[];
  tokenFile?: string;
  from?: string;
}

/** Shell text that makes the present shell act for the user in `$creel_user`, or ends it. */
function switchUser({ folder, user, servers, tokenFile, from }: HookSettings): string {
  const flags = [
    `--server=${servers.join()}`,
    ...(tokenFile === undefined ? [] : [`--token-file=${resolve(tokenFile)}`]),
    ...(from === undefined ? [] : [`--from=${resolve(from)}`]),
  ];
  const command = [process.execPath, ...process.argv.slice(1, 2), "env", ...flags].map(shellWord).join(" ");
  return `if [[ -n $creel_user && $creel_user != ${shellWord(user)} ]]; then
  creel_settings=$(XDG_STATE_HOME=${shellWord(folder)} ${command} "--as=$creel_user") || exit
  eval "$creel_settings"
  unset HADOOP_PROXY_USER
fi
unset creel_user creel_settings`;
}

/** The commands `hadoop`, `yarn` and `mapred` read it. */
export function hadoopHook(conf: string, settings: HookSettings): OwnFile {
  const content = `${mark}\ncreel_user=\${HADOOP_PROXY_USER-}\n${switchUser(settings)}\n`;
  return { path: join(conf, "shellprofile.d", "creel.sh"), content, mode: 0o644, mark };
}

const sparkHookName = "spark-env.sh";

/** Spark's scripts read spark-env.sh with their own arguments in force. Its options end at the application's file. */
const takeProxyUser = `creel_user=\${HADOOP_PROXY_USER-}
creel_kept=()
while (($#)); do
  case $1 in
    --proxy-user) [[ -n \${2-} ]] || break; creel_user=$2; shift 2 ;;
    --proxy-user=?*) creel_user=\${1#*=}; shift ;;
    org.apache.spark.deploy.SparkSubmit | *-shell-main | -*=* | -[hv] | --help | --verbose | --version | --supervise | \\
      --usage-error | --load-spark-defaults) creel_kept+=("$1"); shift ;;
    -*) (($# > 1)) || break; creel_kept+=("$1" "$2"); shift 2 ;;
    *) break ;;
  esac
done
set -- "\${creel_kept[@]}" "$@"
unset creel_kept`;

export interface SparkFolder {
  path: string;
  source: string | undefined;
  hook: OwnFile;
}

/** The hook puts the user's own folder back, so Spark itself never reads this one. */
export function planSparkFolder(settings: HookSettings): SparkFolder {
  const { SPARK_HOME } = process.env;
  const found = sparkStandIn.chosen ?? (SPARK_HOME ? join(SPARK_HOME, "conf") : undefined);
  const source = found && resolve(found);
  const path = sparkStandIn.pathFor(source ?? "", settings.folder);
  const content = `${mark}
export SPARK_CONF_DIR=\${CREEL_SPARK_CONF_DIR:-$SPARK_HOME/conf}
if [[ -f $SPARK_CONF_DIR/${sparkHookName} ]]; then . "$SPARK_CONF_DIR/${sparkHookName}"; fi
${takeProxyUser}
${switchUser(settings)}
# A job's settings can quote any variable, and this token acts for many users.
unset CREEL_TOKEN
`;
  return { path, source, hook: { path: join(path, sparkHookName), content, mode: 0o644, mark } };
}

/** For programs that read SPARK_CONF_DIR without Spark's scripts, as Livy does. */
export function linkSparkFiles({ path, source }: SparkFolder): void {
  if (source && existsSync(source)) linkFiles(source, readdirSync(source), path);
}
