import { type Command, Option } from "commander";
import { addConnectionFlags } from "../commands/flags.ts";
import { addAgentFlags, addCommonFlags, addServerFlags } from "./flags.ts";

// Each command loads its code only when it runs: clients start quickly, and the agent stays small.
export function addDaemonCommands(program: Command): void {
  addAgentFlags(addServerFlags(addCommonFlags(program.command("up"))))
    .description("Start a server and one agent on this machine. They run in the foreground.")
    .addHelpText("after", "\nExample:\n  creel up --resources 'cpus:4;mem:8192'")
    .action(async (flags) => (await import("./up.ts")).up(flags));

  addServerFlags(addCommonFlags(program.command("server")))
    .description("Start a server, which decides where work runs. It runs in the foreground.")
    .addHelpText(
      "after",
      "\nExample:\n  creel server --host 0.0.0.0 --auth token --tls-cert cert.pem --tls-key key.pem",
    )
    .action(async (flags) => (await import("./server.ts")).serve(flags));

  addConnectionFlags(addAgentFlags(addCommonFlags(program.command("agent"))), "an agent's token")
    .description("Start an agent, which runs a server's work on this machine. It runs in the foreground.")
    .addHelpText("after", "\nExample:\n  creel agent --server https://creel.example:8088 --token-file agent.token")
    .action(async (flags) => (await import("./agent.ts")).join(flags));

  program
    .command("backup")
    .description("Back up a cluster's SQLite state, files and logs. Its server may be running.")
    .argument("<dir>", "A new folder, or one with an earlier backup of this cluster, which is brought up to date.")
    .option("--data <dir>", "The server's data folder. Default: `$XDG_STATE_HOME/creel`.")
    .option("--json", "Print JSON.")
    .addHelpText("after", "\nExample:\n  creel backup --data /var/lib/creel /mnt/backups/creel")
    .action(async (dir, flags) => (await import("./backup.ts")).backup(dir, flags));

  program
    .command("restore")
    .description("Take a stopped cluster back to a backup.")
    .argument("[dir]", "The backup's folder.")
    .option("--data <dir>", "The server's data folder. Default: `$XDG_STATE_HOME/creel`.")
    .option("--skip-damaged", "Go on without the files and logs that are damaged or missing in the backup.")
    .addOption(
      // The variable alone does not choose this, because a bare `creel restore` would then end a healthy cluster's jobs.
      new Option(
        "--database [url]",
        "Finish the restore of a PostgreSQL database instead, after `pg_restore`. Without a URL, it takes `$CREEL_DATABASE`.",
      ).conflicts(["data", "skipDamaged"]),
    )
    .option("--json", "Print JSON.")
    .addHelpText(
      "after",
      "\nExamples:\n  creel restore --data /var/lib/creel /mnt/backups/creel\n  creel restore --database postgres://creel@db/creel",
    )
    .action(async (dir, flags) => (await import("./restore.ts")).restore(dir, flags));

  program
    .command("copy-cluster")
    .description(
      "Copy a stopped cluster to PostgreSQL and S3. The state goes to the database, and the files and logs to the bucket.",
    )
    .option("--data <dir>", "The server's data folder. Default: `$XDG_STATE_HOME/creel`.")
    .addOption(
      new Option("--database <url>", "The `postgres://` URL of an empty database.")
        .env("CREEL_DATABASE")
        .makeOptionMandatory(),
    )
    .requiredOption("--blobs <url>", "An empty `s3://bucket/prefix`, or the one that the cluster has already.")
    .option("--json", "Print JSON.")
    .addHelpText(
      "after",
      "\nExample:\n  creel copy-cluster --data /var/lib/creel --database postgres://creel@db/creel --blobs s3://bucket/creel",
    )
    .action(async (flags) => (await import("./copy-cluster.ts")).copy(flags));
}
