import { join } from "node:path";
import type { OwnFile } from "./own-files.ts";

export const logSettingsName = "log4j.properties";
const mark = "# Creel writes this file. To keep a change to it, remove this line.";

/**
 * Hadoop's jars have no log settings, and `hadoop jar` shows a job's id, progress and errors only in its log. Hadoop's scripts
 * choose the level and the appender in hadoop.root.logger, and name RFA for a daemon such as the history server.
 */
export function logSettings(conf: string): OwnFile {
  const appender = (name: string, kind: string, ...settings: string[]): string[] => [
    `log4j.appender.${name}=org.apache.log4j.${kind}`,
    ...[...settings, "layout=org.apache.log4j.PatternLayout", "layout.ConversionPattern=%d %p %c{2}: %m%n"].map(
      (setting) => `log4j.appender.${name}.${setting}`,
    ),
  ];
  const lines = [
    mark,
    "hadoop.root.logger=INFO,console",
    `log4j.rootLogger=\${hadoop.root.logger}`,
    ...appender("console", "ConsoleAppender", "target=System.err"),
    ...appender("RFA", "RollingFileAppender", `File=\${hadoop.log.dir}/\${hadoop.log.file}`),
  ];
  return { path: join(conf, logSettingsName), content: `${lines.join("\n")}\n`, mode: 0o644, mark };
}
