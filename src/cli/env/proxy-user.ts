import { join, resolve } from "node:path";
import type { OwnFile } from "./own-files.ts";
import { standInMark as mark } from "./stand-in.ts";

// Hadoop's client cannot both send a token and name a user to act for. With HADOOP_PROXY_USER it sends the token alone,
// and Spark's --proxy-user sends the names alone. So the scripts that start those programs get a hook, which takes the
// name and fetches tokens that carry both users.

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

/** Shell text that runs this `creel env` again. */
export function envCommand({ servers, tokenFile, from }: HookSettings): string {
  const flags = [
    `--server=${servers.join()}`,
    ...(tokenFile === undefined ? [] : [`--token-file=${resolve(tokenFile)}`]),
    ...(from === undefined ? [] : [`--from=${resolve(from)}`]),
  ];
  return [process.execPath, ...process.argv.slice(1, 2), "env", ...flags].map(shellWord).join(" ");
}

/** Shell text that makes the present shell act for the user in `$creel_user`, or ends it. */
function switchUser(settings: HookSettings): string {
  const { folder, user } = settings;
  return `if [[ -n $creel_user && $creel_user != ${shellWord(user)} ]]; then
  creel_settings=$(XDG_STATE_HOME=${shellWord(folder)} ${envCommand(settings)} "--as=$creel_user") || exit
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

/** For a proxy user's spark-env.sh. The other user's `creel env` names a folder for Spark, which has found its own by then. */
export function switchSparkUser(settings: HookSettings): string {
  return `${takeProxyUser}
creel_spark_conf=$SPARK_CONF_DIR
${switchUser(settings)}
SPARK_CONF_DIR=$creel_spark_conf
unset creel_spark_conf`;
}
