import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { runProgram, unpackFromDebian } from "../../../test/compat/support/install.js";
import { inFolder, runToEnd, startDaemon, until, untilListening, write } from "../daemons.js";

const packages = [
  ...["slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins"],
  ...["munge", "libmunge2", "libhwloc15", "libnuma1"],
];

const settings = (cpus, memoryMiB) => `
ClusterName=bench
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=${inFolder("munge.socket")}
StateSaveLocation=${inFolder("state")}
SlurmdSpoolDir=${inFolder("spool")}
SlurmctldPidFile=${inFolder("slurmctld.pid")}
SlurmdPidFile=${inFolder("slurmd.pid")}
SlurmctldDebug=error
SlurmdDebug=error
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=${cpus} RealMemory=${memoryMiB}
PartitionName=all Nodes=localhost Default=YES State=UP
`;

const job = ["--quiet", "--cpus-per-task=1", "--mem=1024", "--output=output/%j"];

/** Slurm has the paths of its programs compiled in, so this session alone sees them laid over /usr. */
async function appearInstalled(programs) {
  mkdirSync("links/sbin", { recursive: true });
  for (const name of ["slurmctld", "slurmd", "slurmstepd"])
    if (existsSync(`${programs}/../sbin/${name}-wlm`)) symlinkSync(`${name}-wlm`, `links/sbin/${name}`);
  const layers = [inFolder("links"), dirname(programs), "/usr"];
  await runProgram("mount", ["-t", "overlay", "-o", `lowerdir=${layers.join(":")}`, "overlay", "/usr"]);
}

async function configure({ installed: programs, cpus, memoryMiB }) {
  await appearInstalled(programs);
  process.env.SLURM_CONF = write("slurm.conf", settings(cpus, memoryMiB));
  for (const folder of ["state", "spool", "output"]) mkdirSync(folder);
  await runProgram("/usr/sbin/mungekey", ["--keyfile", inFolder("munge.key")]);
  const mungeFiles = ["key", "pid", "seed"].map((kind) => `--${kind}-file=${inFolder(`munge.${kind}`)}`);
  return {
    startsOnTicks: true,
    async start() {
      // With --force it accepts a temporary folder.
      startDaemon("munged", [
        "/usr/sbin/munged",
        "-F",
        "--force",
        `--socket=${inFolder("munge.socket")}`,
        ...mungeFiles,
      ]);
      // In this order, and not at once: each would wait a second or more before it tried the other again.
      await until(() => existsSync("munge.socket"), 5);
      startDaemon("slurmctld", ["/usr/sbin/slurmctld", "-D"]);
      await untilListening(6817);
      startDaemon("slurmd", ["/usr/sbin/slurmd", "-D"]);
      await untilListening(6818);
    },
    submit: (command) => runToEnd("sbatch", ["sbatch", ...job, "--wrap", command]),
    untilIdle: () => until(async () => (await runProgram("squeue", ["--noheader"])) === "", 200),
    describe: async () => (await runProgram("sbatch", ["--version"])).trim(),
  };
}

export const slurm = { install: () => unpackFromDebian(packages), configure };

/** Not a submission, since the job ends with its caller. But it waits for no timer, so it is shown too. */
export const srun = {
  install: slurm.install,
  configure: async (options) => ({
    ...(await configure(options)),
    startsOnTicks: false,
    submit: (command) => runToEnd("srun", ["srun", ...job, "bash", "-c", command]),
  }),
};
