import { accessSync, constants, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { linkFiles } from "./links.ts";
import type { OwnFile } from "./own-files.ts";
import { envCommand, type HookSettings, shellWord, switchSparkUser } from "./proxy-user.ts";
import { standInMark as mark, StandIn } from "./stand-in.ts";

// Only as Spark starts is it known which Spark that is, and for whom. So its scripts get a hook, in the form of a spark-env.sh.

export const sparkStandIn = new StandIn("spark");

const hookName = "spark-env.sh";

export interface SparkSettings extends HookSettings {
  /** HADOOP_CONF_DIR. */
  conf: string;
  /** The file store's URL. Nothing if Spark stages elsewhere, and so would copy the jars from the store for each job. */
  store: string | undefined;
  hasTokens: boolean;
  isProxyUser: boolean;
}

export interface SparkFolder {
  path: string;
  source: string | undefined;
  hook: OwnFile;
}

/** The hook puts the user's own folder back, so Spark itself never reads this one. */
export function planSparkFolder(settings: SparkSettings): SparkFolder | undefined {
  const { folder, conf, store, isProxyUser } = settings;
  // Spark's scripts do not quote the hook's path.
  if (!isProxyUser && (!store || /[\s*?[]/.test(folder))) return undefined;
  const { SPARK_HOME } = process.env;
  const found = sparkStandIn.chosen ?? (SPARK_HOME ? join(SPARK_HOME, "conf") : undefined);
  const source = found && resolve(found);
  const path = sparkStandIn.pathFor(`${source ?? ""}\0${conf}`, folder);
  const parts = [
    mark,
    `export SPARK_CONF_DIR=\${CREEL_SPARK_CONF_DIR:-$SPARK_HOME/conf}`,
    `if [[ -f $SPARK_CONF_DIR/${hookName} ]]; then . "$SPARK_CONF_DIR/${hookName}"; fi`,
    store && decideOnJars(conf),
    isProxyUser && switchSparkUser(settings),
    store && pointAtJars(settings, store),
    isProxyUser && "# A job's settings can quote any variable, and this token acts for many users.\nunset CREEL_TOKEN",
  ];
  const content = `${parts.filter(Boolean).join("\n")}\n`;
  return { path, source, hook: { path: join(path, hookName), content, mode: 0o644, mark } };
}

/** It only spares needless uploads. Where it misses a setting of the user's, that still comes before Creel's. */
function decideOnJars(conf: string): string {
  return `creel_wants_jars() {
  [[ \${HADOOP_CONF_DIR-} == ${shellWord(conf)} && -d $SPARK_HOME/jars ]] || return
  [[ \${0##*/} != spark-class || \${1-} == *.SparkSubmit ]] || return
  # A notebook may start Spark days later, when the cache no longer has the jars.
  [[ \${0##*/} != pyspark || -z \${PYSPARK_DRIVER_PYTHON_OPTS-} ]] || return
  local words=" $* " file=$SPARK_CONF_DIR/spark-defaults.conf defaults= start=$'\\n''[[:blank:]]*'
  if [[ $words =~ \\ --properties-file[\\ =]([^ ]+) ]]; then file=\${BASH_REMATCH[1]}; fi
  if [[ -f $file && -r $file ]]; then defaults=$'\\n'$(<"$file"); fi
  local own='spark\\.yarn\\.(archive|jars|stagingDir)'
  [[ ! "$words\${SPARK_SUBMIT_OPTS-}" =~ $own && ! $defaults =~ $start$own ]] || return
  if [[ $words =~ (--master[\\ =]|spark\\.master=)([^ ]*) || $defaults =~ $start(spark\\.master)[[:blank:]=:]+([^[:space:]]*) ]]
  then [[ \${BASH_REMATCH[2]} == yarn* ]]
  else [[ \${MASTER-} == yarn* ]]
  fi
}
creel_jars=
if creel_wants_jars "$@"; then creel_jars=$SPARK_HOME/jars; fi
unset -f creel_wants_jars`;
}

/** With tokens on it names the user, so that a CREEL_TOKEN which is by now somebody else's is refused. */
function pointAtJars(settings: SparkSettings, store: string): string {
  const user = settings.hasTokens ? ' "--as=$HADOOP_USER_NAME"' : "";
  return `if [[ -n $creel_jars ]] && creel_jars=$(${envCommand(settings)}${user} "--spark-jars=$creel_jars" </dev/null) && [[ -n $creel_jars ]]; then
  export SPARK_SUBMIT_OPTS=-Dspark.yarn.jars=${shellWord(store)}"$creel_jars \${SPARK_SUBMIT_OPTS-}"
fi
unset creel_jars`;
}

/** For programs that read SPARK_CONF_DIR without Spark's scripts, as Livy does. */
export function linkSparkFiles({ path, source }: SparkFolder): void {
  if (source && isReadable(source)) linkFiles(source, readdirSync(source), path);
}

function isReadable(folder: string): boolean {
  try {
    accessSync(`${folder}/.`, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}
