import { type Command, Option } from "commander";
import { addConnectionFlags } from "../commands/flags.ts";
import { addAgentFlags, addCommonFlags, addServerFlags } from "./flags.ts";

// Each command loads its code only when it runs: clients start quickly, and the agent stays small.
export function addDaemonCommands(program: Command): void {
  addAgentFlags(addServerFlags(addCommonFlags(program.command("up"))))
    .description("start a server and one local agent, in the foreground")
    .addHelpText("after", "\nExample:\n  creel up --resources 'cpus:4;mem:8192'")
    .action(async (flags) => (await import("./up.ts")).up(flags));

  addServerFlags(addCommonFlags(program.command("server")))
    .description("start a server, in the foreground")
    .addHelpText(
      "after",
      "\nExample:\n  creel server --host 0.0.0.0 --auth token --tls-cert cert.pem --tls-key key.pem",
    )
    .action(async (flags) => (await import("./server.ts")).serve(flags));

  addConnectionFlags(addAgentFlags(addCommonFlags(program.command("agent"))), "an agent's token")
    .description("offer this machine to a server, in the foreground")
    .addHelpText("after", "\nExample:\n  creel agent --server https://creel.example:8088 --token-file agent.token")
    .action(async (flags) => (await import("./agent.ts")).join(flags));

  program
    .command("backup")
    .description("back up a cluster's SQLite state, files and logs; its server may be running")
    .argument("<dir>", "a new folder, or one with an earlier backup of this cluster, which is brought up to date")
    .option("--data <dir>", "the server's data folder (default: $XDG_STATE_HOME/creel)")
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  creel backup --data /var/lib/creel /mnt/backups/creel")
    .action(async (dir, flags) => (await import("./backup.ts")).backup(dir, flags));

  program
    .command("restore")
    .description("take a stopped cluster back to a backup")
    .argument("[dir]", "the backup's folder")
    .option("--data <dir>", "the server's data folder (default: $XDG_STATE_HOME/creel)")
    .option("--skip-damaged", "go on without the stored files and logs that are damaged or missing in the backup")
    .addOption(
      // The variable alone does not choose this, because a bare `creel restore` would then end a healthy cluster's jobs.
      new Option(
        "--database [url]",
        "instead, finish the restore of a PostgreSQL database, after pg_restore (default: $CREEL_DATABASE)",
      ).conflicts(["data", "skipDamaged"]),
    )
    .option("--json", "print JSON")
    .addHelpText(
      "after",
      "\nExamples:\n  creel restore --data /var/lib/creel /mnt/backups/creel\n  creel restore --database postgres://creel@db/creel",
    )
    .action(async (dir, flags) => (await import("./restore.ts")).restore(dir, flags));

  program
    .command("copy-cluster")
    .description("copy a stopped cluster's state to PostgreSQL, and its files and logs to S3")
    .option("--data <dir>", "the stopped server's data folder (default: $XDG_STATE_HOME/creel)")
    .addOption(
      new Option("--database <url>", "an empty postgres:// database").env("CREEL_DATABASE").makeOptionMandatory(),
    )
    .requiredOption("--blobs <url>", "an empty s3://bucket/prefix, or the one that the cluster has already")
    .option("--json", "print JSON")
    .addHelpText(
      "after",
      "\nExample:\n  creel copy-cluster --data /var/lib/creel --database postgres://creel@db/creel --blobs s3://bucket/creel",
    )
    .action(async (flags) => (await import("./copy-cluster.ts")).copy(flags));
}
