import { join } from "node:path";
import { expect, test } from "vitest";
import { describeMisuse } from "../../src/cli/misuse.ts";
import { createProgram } from "../../src/cli/program.ts";
import { readSettingsFile } from "../../src/config/cluster/settings-file.ts";
import { everyCommand } from "../support/commands.ts";
import { folderWith } from "../support/hadoop-conf.ts";
import { readJobFile } from "../support/job-file.ts";

function complaintAbout(line: string) {
  const program = createProgram();
  let chosen = program;
  for (const [, command] of everyCommand(program)) {
    command.exitOverride().hook("preSubcommand", (_, subcommand) => {
      chosen = subcommand;
    });
  }
  try {
    program.parse(line.split(" "), { from: "user" });
  } catch (error) {
    return describeMisuse(error, chosen);
  }
}

function refusalOf(read, text: string) {
  try {
    read(join(folderWith({ "file.yaml": text }), "file.yaml"));
  } catch (error) {
    return error.message;
  }
}

const inJob = (form: string) => (key) => refusalOf(readJobFile, `{ command: a, ${form.replace("KEY", key)} }`);
const inSettings = (form: string) => (key) => refusalOf(readSettingsFile, form.replace("KEY", key));

/** For each place, `typo>meant`, and then words that are other things, such as those of other schedulers. */
const places = {
  creel: [
    complaintAbout,
    "stauts>status statsu>status stats>status staus>status log>logs lgos>logs lss>ls sl>ls list>ls rnu>run runn>run Run>run kil>kill delpoy>deploy depoly>deploy eploy>deploy rolback>rollback roll-back>rollback restrat>restart resore>restore node>nodes queue>queues queus>queues job>jobs secrets>secret tokens>token conf>config execute>exec copycluster>copy-cluster completions>completion version>--version bakup>backup agnet>agent sever>server",
    "stop start submit cancel delete update upload ps top set put cp rm info show describe init login test build push pull watch apply rollout fallback runtime report service scan state re x sbatch squeue application",
  ],
  "creel nodes": [
    (word) => complaintAbout(`nodes ${word} ash`),
    "drian>drain freez>freeze activte>activate",
    "add delete cordon train",
  ],
  "creel jobs": [
    (word) => complaintAbout(`jobs ${word} web`),
    "pasue>pause resum>resume remove>rm",
    "stop kill restart",
  ],
  "creel secret": [(word) => complaintAbout(`secret ${word}`), "list>ls remove>rm ste>set", "get add create cat"],
  "creel run": [
    (word) => complaintAbout(`run ${word}`),
    "--cpu>--cpus --cpu=2>--cpus --gpu>--gpus --memory>--mem --retry>--retries --instance>--instances --timout>--timeout --time>--timeout --maxRunning>--max-running --stop_timeout>--stop-timeout --detatch>--detach --queeu>--queue --prio>--priority --tags>--tag --outputs>--output --environment>--env -json>--json",
    "--count --cores --ram --force --wait --user --host --rm --volume --array --nodes --verbose --health --max --namespace --tail --all -x -a",
  ],
  "creel server": [
    (word) => complaintAbout(`server ${word}`),
    "--prot>--port --tlscert>--tls-cert",
    "--bind --tls --cert --debug --dir",
  ],
  "job.yaml": [
    inJob("KEY: 1"),
    "comand>command commands>command retrys>retries retry>retries instance>instances intances>instances environment>env envs>env resource>resources ressources>resources file>files max_running>maxRunning Timeout>timeout work_dir>workdir schedual>schedule secret>secrets memory>mem cpu>cpus",
    "replicas count counts replacement args script labels volumes user description version kind metadata spec restart constraints namespace imagePullPolicy entrypoint ram stop id",
  ],
  resources: [
    inJob("resources: { KEY: 1 }"),
    "cpu>cpus gpu>gpus memory>mem port>ports dsik>disk",
    "cores ram tpus vcores limits requests storage",
  ],
  "creel.yaml": [
    inSettings("KEY: 1"),
    "queue>queues nodetimeout>nodeTimeout node_timeout>nodeTimeout retension>retention notification>notifications pool>pools kubernets>kubernetes",
    "port host auth tls database users nodes logLevel scheduler timeout tools",
  ],
  "a queue": [
    inSettings("queues: { a: { KEY: 1 } }"),
    "wieght>weight guarantee>guaranteed garanteed>guaranteed maximum>max admin>admins maxRunningApp>maxRunningApps",
    "capacity min users acl height maxApps priority limit",
  ],
} as const;

test.for(Object.entries(places))(
  "%s suggests what a typo stands for, and nothing for another word",
  ([, [refuse, typos, others]]) => {
    function answerTo(word: string) {
      const message = refuse(word);
      expect(message, word).toMatch(/unknown (command|option|key)|too many arguments|invalid for argument/);
      const meant = /did you mean "?([\w-]+)/.exec(message)?.[1];
      return meant ? `${word}>${meant}` : word;
    }
    const expected = `${typos} ${others}`.split(" ");
    expect(expected.map((each) => answerTo(each.split(">")[0]))).toEqual(expected);
  },
);

test("a key that is close to none gets the list, and one that is close to a deeper key is told where that is", () => {
  expect(inJob("resources: { KEY: 1 }")("ram")).toMatch(
    /unknown key; the keys here are cpus, mem, disk, gpus, ports, custom$/,
  );
  expect(inJob("KEY: 2G")("memory")).toMatch(/unknown key; did you mean "mem" under "resources"\?$/);
});

test("a wrong subcommand is called one, even where an argument could stand", () => {
  expect(complaintAbout("nodes drian ash")).toBe(
    "unknown command 'drian' (did you mean drain?); see `creel nodes --help`",
  );
  expect(complaintAbout("--json ls")).toMatch("flags go after the command");
});
