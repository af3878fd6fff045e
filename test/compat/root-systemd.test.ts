import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { example, inline } from "./support/manual/examples.ts";
import { startVirtualMachine } from "./support/virtual-machine.ts";

const install = `(cd /mnt/creel\n${example.installForAll})`;
const [onServer, makeToken, onMachine] = example.systemd.split("\n\n");
const slowly = { timeout: 300_000, interval: 1000 };
const printLimits = "cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); echo $(id -un) $(cat memory.max cpu.max)";

describe.for([
  ["bookworm", 252],
  ["trixie", 257],
] as const)("on Debian %s, with systemd %i and cgroup v2", ([release, systemd]) => {
  let machine;
  const logOf = (unit: string) => machine.run(`journalctl --unit ${unit} --output cat`);
  const joins = async () => (await logOf("creel-agent")).match(/joined/g)?.length ?? 0;
  const status = async (id: string) => JSON.parse(await machine.run(`creel status ${id} --json`));

  beforeAll(async () => {
    machine = await startVirtualMachine(release);
    expect(await machine.run("systemctl --version")).toContain(`systemd ${systemd} `);
    await machine.run(`${install}
      cd; ln -s /mnt/creel/deploy
      openssl req -x509 -newkey ed25519 -nodes -subj /CN=creel.example -keyout key.pem -out cert.pem
      cp cert.pem /etc/site.pem; export NODE_EXTRA_CA_CERTS=/etc/site.pem; systemctl import-environment NODE_EXTRA_CA_CERTS
      ${onServer}`);
    await vi.waitUntil(async () => (await logOf("creel-server")).includes("listening on"), slowly);
    await machine.run(`${makeToken}\necho 'CREEL_FLAGS=--attributes disk:ssd' > /etc/creel/agent.env\n${onMachine}`);
    await vi.waitUntil(joins, slowly);
  });
  afterAll(() => machine?.close());

  /** Starts a job that runs `then` once it is let go, by the function returned. */
  async function startHeld(then: string) {
    const gate = (await machine.run("mktemp -u")).trim();
    const command = `echo held; until [ -e ${gate} ]; do sleep 0.2; done; ${then}`;
    const id = (await machine.run(`creel run --detach --mem 64M --cpus 0.5 -- sh -c '${command}'`)).trim();
    await expect.poll(() => machine.run(`creel logs ${id} || true`), slowly).toContain("held");
    return async (meanwhile = "") => {
      await machine.run(`touch ${gate}\n${meanwhile}`);
      await expect.poll(async () => (await status(id)).app.state, slowly).not.toBe("running");
      return { ...(await status(id)), log: await machine.run(`creel logs ${id}`) };
    };
  }

  async function afterRejoining(commands: string) {
    const before = await joins();
    await machine.run(commands);
    await expect.poll(joins, slowly).toBe(before + 1);
  }

  test("a job runs as its account, within its limits", async () => {
    const flags = "--require disk=ssd --mem 64M --cpus 0.5";
    expect(await machine.run(`creel run -q ${flags} -- sh -c '${printLimits}'`)).toBe("creel 67108864 50000 100000\n");
    expect(await machine.run("creel run --mem 64M -- tail /dev/zero || true")).toContain("ran out of memory");
  });

  test("a process that sheds its parent, session and environment is still ended", async () => {
    const pid = await machine.run("creel run -q -- sh -c '(env -i setsid sleep 1000 & echo $!)'");
    expect(await machine.run(`ps -o comm= -p ${Number(pid)} || echo gone`)).toBe("gone\n");
  });

  test("a job keeps its limits and its log through an upgrade, a reload of systemd and a crash of the agent", async () => {
    const finish = await startHeld(printLimits);
    await afterRejoining(`${install}; systemctl restart creel-server creel-agent`);
    await afterRejoining("systemctl daemon-reload; systemctl kill --signal KILL --kill-whom main creel-agent");
    expect(await finish()).toMatchObject({ app: { state: "succeeded" }, log: "held\ncreel 67108864 50000 100000\n" });
  });

  test("a job that an earlier agent started is known to have run out of memory", async () => {
    const finish = await startHeld("tail /dev/zero");
    await afterRejoining("systemctl restart creel-agent");
    expect((await finish()).containers).toMatchObject([{ exit: { cause: "outOfMemory" } }]);
  });

  test("so is one that ran out while there was no agent, and whose cgroup systemd has removed", async () => {
    const finish = await startHeld("tail /dev/zero");
    await machine.run("systemctl stop creel-agent");
    const untilRemoved = "while [[ $(find /sys/fs/cgroup -name 'creel-*-container_*' 2>&1) ]]; do sleep 0.2; done";
    const { containers } = await finish(`${untilRemoved}; systemctl start creel-agent`);
    expect(containers).toMatchObject([{ exit: { cause: "outOfMemory" } }]);
  });

  test("a stop with no jobs leaves no process or cgroup", async () => {
    await machine.run("systemctl stop creel-agent creel-server");
    const cgroups = () => machine.run("find /sys/fs/cgroup/system.slice -name '*creel*' -o -name 'run-*.scope'");
    await expect.poll(cgroups, slowly).toBe("");
    expect(await machine.run("systemctl show --value -p Result creel-agent creel-server")).toBe("success\n\nsuccess\n");
  });

  test("an ordinary user gets cgroups from a scope", async () => {
    await machine.run("useradd --create-home --uid 1000 ana; loginctl enable-linger ana; systemctl start user@1000");
    const scope = inline("docs/operations.md", "systemd-run");
    const asAna = "setpriv --reuid ana --regid ana --init-groups --reset-env env XDG_RUNTIME_DIR=/run/user/1000";
    await machine.run(`cd ~ana; unset CREEL_SERVER CREEL_TOKEN; touch up.log; ${asAna} ${scope} &> up.log &`);
    await expect.poll(() => machine.run("cat up.log"), slowly).toContain("joined");
    const printed = await machine.run(`creel run -q --mem 64M --cpus 0.5 -- sh -c '${printLimits}'`);
    expect(printed).toBe("ana 67108864 50000 100000\n");
  });
});
