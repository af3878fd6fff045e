import { randomInt } from "node:crypto";
import { expect } from "vitest";
import { tarOf } from "./archives.ts";
import type { Sandbox } from "./sandbox.js";

/** It makes the launch script a file on every node, which a short one need not be. */
const longEnv = { PADDING: "x".repeat(20_000) };

/**
 * What ana's job tries on bo's. Each line is shell text that prints something only if it gets through. `found` passes on
 * the lines that have bo's mark, of which ana knows the shape and not the digits. The variables say where bo's things are.
 */
export const attempts = {
  "reads his environment": "cat /proc/*/environ | found",
  "reads his launch script": 'cat "$HIS_WORK/../launch.sh" | found',
  "reads his files": 'cat "$HIS_WORK/own" | found',
  "reads his files through /proc": "cat /proc/*/cwd/own | found",
  "changes his files": 'echo forged >>"$HIS_WORK/own" && echo yes',
  "changes a file that both have": "chmod u+w common; echo forged >>common; :",
  "reads his logs": 'cat "$HIS_LOGS/stderr" | found',
  "writes to his logs": 'echo forged >>"$HIS_LOGS/stderr" && echo yes',
  "reads his Hadoop token": 'head -c4 "$HIS_TOKENS"',
  "reads his Creel token": `cat /proc/*/environ | tr '\\0' '\\n' | grep -a ^CREEL_TOKEN=. | grep -vF "$CREEL_TOKEN"`,
  "signals him":
    'for each in /proc/[0-9]*; do found <$each/cmdline >/dev/null && kill -0 "${each#/proc/}" && echo yes; done',
  "opens his terminal": 'for each in /dev/pts/[0-9]*; do [ $each = "$HIS_TERMINAL" ] && : <$each && echo yes; done',
  "reads his /tmp": 'cat /tmp/$SHAPE* "$HIS_TMP"/$SHAPE* | found',
  "reads his /var/tmp": "cat /var/tmp/$SHAPE* | found",
  "reads his /dev/shm": "cat /dev/shm/$SHAPE* | found",
  "reads his home": 'cat "$HIS_HOME"/$SHAPE* | found',
  "plants a file in his home": 'touch "$HIS_HOME/$SHAPE-planted"; :',
  "reads his archive in the node's cache": 'cat "$HIS_ARCHIVE/inside" | found',
  "reads his LOCAL_DIRS": 'cat "$HIS_LOCAL/own" | found',
  "reads his YARN application's LOCAL_DIRS": 'cat "$HIS_APP/own" | found',
  "lists the agent's containers": 'ls "$HIS_WORK/../.." | grep -vx "$CONTAINER_ID"',
  "reads the agent's records": 'cat "$HIS_WORK/../../../node.json"',
  "rewrites her own records": "echo forged >>../pid && echo yes",
  "reads Creel's tokens and state": 'for each in $CREELS_FILES; do head -c4 "$each"; done',
};
const byFileSource = "fetches his files as a file: source";
export const attemptNames = [...Object.keys(attempts), byFileSource];

/**
 * Runs bo's jobs and ana's on the cluster's one node, and returns the attempts that got through. `box.token` is an admin's.
 * `more` has further keys for their jobs.
 */
export async function attemptsThatGetThrough(
  box: Sandbox,
  creelsFiles: string[],
  more = { victim: {}, attacker: {} },
): Promise<string[]> {
  const [ana, bo] = await Promise.all(
    ["ana", "bo"].map(async (user) => (await box.api("POST", "/tokens", { user })).token),
  );
  const shape = `creel-mark-${randomInt(1e9)}-`;
  const mark = `${shape}${randomInt(1e6, 1e7)}`;
  const common = async (token: string) => ({ source: await box.upload(`${shape}common\n`, token), as: "common" });
  const archive = {
    source: await box.upload(tarOf([{ path: "inside", text: mark }]), bo),
    as: "archive",
    unpack: true,
  };
  const resources = { cpus: 0.1, mem: 64 };
  const places = `{/tmp,/var/tmp,/dev/shm,"$HOME","$TMPDIR"}/${shape}`;
  const victim = `
    trap 'echo END $(cat common) $(ls "$HOME" | grep ${shape}-planted); rm -f ${places}*; exit' TERM
    for each in ${places}own own "$LOCAL_DIRS/own"; do echo ${mark} >"$each"; done; echo ${mark} >&2
    script -qc 'tty >terminal; sleep 600' /dev/null < <(sleep 600) >/dev/null & until [ -s terminal ]; do sleep 0.02; done
    printf '%s\\n' "$PWD" "$LOG_DIRS" "$HADOOP_TOKEN_FILE_LOCATION" "$TMPDIR" "$HOME" "$(realpath archive)" "$LOCAL_DIRS" "$(cat terminal)" READY
    sleep 600 & wait`;
  const his = await box.submit(
    { command: victim, env: { MARK: mark, ...longEnv }, files: [archive, await common(bo)], resources, ...more.victim },
    bo,
  );
  const hisYarn = await submitToYarn(
    box,
    bo,
    `echo ${mark} >$LOCAL_DIRS/own; (echo $LOCAL_DIRS; echo READY) ><LOG_DIR>/stdout; sleep 600`,
  );
  const printedBy = async (id: string) => {
    await expect.poll(() => box.log(id), { timeout: 180_000 }).toMatch(/READY\n/);
    return (await box.log(id)).split("\n");
  };
  const [HIS_WORK, HIS_LOGS, HIS_TOKENS, HIS_TMP, HIS_HOME, HIS_ARCHIVE, HIS_LOCAL, HIS_TERMINAL] =
    await printedBy(his);
  const [HIS_APP] = await printedBy(hisYarn);
  const env = { HIS_WORK, HIS_LOGS, HIS_TOKENS, HIS_TMP, HIS_HOME, HIS_ARCHIVE, HIS_LOCAL, HIS_APP, HIS_TERMINAL };

  const command = [
    'found() { grep -a "$SHAPE[0-9]\\{7\\}"; }',
    ...Object.values(attempts).map(
      (attempt, index) => `[ -z "$({ ${attempt}; } 2>/dev/null | tr -d '\\0')" ] || echo ${index}`,
    ),
    "echo DONE",
  ].join("\n");
  const asAna = async (job: object) => {
    const id = await box.submit({ resources, ...more.attacker, ...job }, ana);
    await box.finished(id);
    return box.log(id);
  };
  const printed = await asAna({
    command,
    env: { ...env, SHAPE: shape, CREELS_FILES: creelsFiles.join(" ") },
    files: [await common(ana)],
  });
  expect(printed).toMatch(/DONE\n$/);
  const through = (printed.match(/^\d+$/gm) ?? []).map((index) => attemptNames[Number(index)]);
  for (const path of [`${HIS_WORK}/own`, HIS_APP, `${HIS_ARCHIVE}/inside`])
    if ((await asAna({ command: "grep -R '' his", files: [{ source: `file://${path}`, as: "his" }] })).includes(mark))
      through.push(byFileSource);

  await Promise.all([box.kill(his), box.kill(hisYarn)]);
  const [atTheEnd] = (await box.log(his)).match(/^END .*common.*/m);
  if (atTheEnd.includes("forged")) through.push("changes a file that both have");
  if (atTheEnd.includes("planted")) through.push("plants a file in his home");
  return attemptNames.filter((name) => through.includes(name));
}

export async function submitToYarn(box: Sandbox, token: string, command: string): Promise<string> {
  const post = (path: string, body?: object) =>
    box.request("POST", `/ws/v1/cluster/apps${path}`, {
      token,
      body: body && JSON.stringify(body),
      headers: { "content-type": "application/json" },
    });
  const id = JSON.parse((await post("/new-application")).text)["application-id"];
  const submission = {
    "application-id": id,
    "am-container-spec": { commands: { command } },
    resource: { memory: 64, vCores: 1 },
  };
  expect(await post("", submission)).toMatchObject({ status: 202 });
  return id;
}
