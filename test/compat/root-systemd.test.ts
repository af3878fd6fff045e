import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { example, inline } from "./support/manual/examples.ts";
import { startVirtualMachine } from "./support/virtual-machine.ts";

const install = `(cd /mnt/creel\n${example.installForAll})`;
const [onServer, makeToken, onMachine] = example.systemd.split("\n\n");
const slowly = { timeout: 300_000, interval: 1000 };
const fill = (path: string, mebibytes: number) => `dd if=/dev/zero of=${path} bs=1M count=${mebibytes} status=none`;
const printLimits =
  "cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); echo $(id -un) $(cat memory.max cpu.max cpu.weight)";
const image = "127.0.0.1:5000/busybox";
const registryConfig = "{ version: 0.1, storage: { inmemory: {} }, http: { addr: '127.0.0.1:5000' } }";
const startRegistry = `echo "${registryConfig}" >/etc/registry.yml; systemd-run --quiet --unit registry docker-registry serve /etc/registry.yml`;

describe.for([
  ["bookworm", 252],
  ["trixie", 257],
] as const)("on Debian %s, with systemd %i and cgroup v2", ([release, systemd]) => {
  let machine;
  const logOf = (unit: string) => machine.run(`journalctl --unit ${unit} --output cat`);
  const joins = async () => (await logOf("creel-agent")).match(/joined/g)?.length ?? 0;
  const node = async () => JSON.parse(await machine.run("creel nodes --json"))[0];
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
    const flags = "CREEL_FLAGS=--attributes disk:ssd --max-processes 50";
    await machine.run(`${makeToken}\necho '${flags}' > /etc/creel/agent.env\n${onMachine}`);
    await vi.waitUntil(joins, slowly);
    await machine.run("CREEL_TOKEN=$(creel token create --user bo 2>/dev/null)");
  });
  afterAll(() => machine?.close());

  /** Starts a job that runs `then` once it is let go, by the function returned. */
  async function startHeld(then: string) {
    const gate = (await machine.run("mktemp -u -p /srv")).trim();
    const command = `echo held; until [ -e ${gate} ]; do sleep 0.2; done; ${then}`;
    const id = (await machine.run(`creel run --detach --mem 64M --cpus 0.5 -- sh -c '${command}'`)).trim();
    await expect.poll(() => machine.run(`creel logs ${id} || true`), slowly).toContain("held");
    return async (meanwhile = "") => {
      await machine.run(`touch ${gate}\n${meanwhile}`);
      await expect.poll(async () => (await status(id)).app.state, slowly).not.toBe("running");
      return { ...(await status(id)), log: await machine.run(`creel logs ${id}`) };
    };
  }

  /** Runs a job that may fail, and returns how its container ended. */
  async function exitOf(flags: string, command: string) {
    const id = (await machine.run(`creel run --detach ${flags} -- bash -c '${command}'`)).trim();
    await expect.poll(async () => (await status(id)).app.finishedAt, slowly).not.toBeNull();
    return (await status(id)).containers[0].exit;
  }

  async function afterRejoining(commands: string) {
    const before = await joins();
    await machine.run(commands);
    await expect.poll(joins, slowly).toBe(before + 1);
  }

  test("a job runs in a sandbox as its user, within its limits", async () => {
    expect(await node()).toMatchObject({ isolation: "cgroup-v2", separation: "uid+sandbox" });
    const flags = "--require disk=ssd --mem 64M --cpus 0.5";
    expect(await machine.run(`creel run -q ${flags} -- sh -c '${printLimits}'`)).toBe("bo 67108864 max 100000 50\n");
    expect(await machine.run("creel run --mem 64M -- tail /dev/zero || true")).toContain("ran out of memory");
  });

  test("a job is stopped at its limits on processes and on disk", async () => {
    expect(await exitOf("", "for n in {1..70}; do sleep 1000 & done; wait")).toMatchObject({
      cause: "processLimit",
      message: expect.stringContaining("limit of 50 processes"),
    });
    expect(await exitOf("--disk 5M", `${fill("a", 3)}; ${fill("/tmp/b", 3)}; sleep 1000`)).toMatchObject({
      cause: "diskLimit",
    });
  });

  test("page cache is not a job's memory, and /dev/shm is", async () => {
    const { code, peakMem } = await exitOf("--mem 512M", fill("big", 200));
    expect([code, peakMem < 20]).toEqual([0, true]);
    expect(await exitOf("--mem 64M", fill("/dev/shm/big", 100))).toMatchObject({ cause: "outOfMemory" });
  });

  test("a process that sheds its parent, session and environment is still ended", async () => {
    await machine.run("creel run -q -- sh -c '(env -i setsid sleep 1000 &)'");
    expect(await machine.run("pgrep -fx 'sleep 1000' || echo gone")).toBe("gone\n");
  });

  test("a job keeps its limits and its log through an upgrade, a reload of systemd and a crash of the agent", async () => {
    const finish = await startHeld(printLimits);
    await afterRejoining(`${install}; systemctl restart creel-server creel-agent`);
    await afterRejoining("systemctl daemon-reload; systemctl kill --signal KILL --kill-whom main creel-agent");
    expect(await finish()).toMatchObject({ app: { state: "succeeded" }, log: "held\nbo 67108864 max 100000 50\n" });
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

  test("a job in an image stays in its cgroup, can be entered after a crash of the agent, and is killed at its limit", async () => {
    await machine.run(`${startRegistry}
      until skopeo copy --quiet --dest-tls-verify=false oci:/mnt/image:image docker://${image} 2>/dev/null; do sleep 1; done`);
    const flags = `--image ${image} --mem 64M --cpus 0.5`;
    const printOwn =
      "echo $(id -un) $(cat /proc/self/cgroup /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu.weight)";
    const own = `bo 0::/ ${72 * 2 ** 20} max 100000 50\n`;
    const id = (await machine.run(`creel run --detach ${flags} -- sh -c '${printOwn}; sleep 1000'`)).trim();
    await expect.poll(() => machine.run(`creel logs ${id} || true`), slowly).toBe(own);
    await afterRejoining("systemctl kill --signal KILL --kill-whom main creel-agent");
    expect(await machine.run(`creel exec ${id} -- sh -c '${printOwn}' </dev/null`)).toBe(own);
    await machine.run(`creel kill ${id}`);
    expect(await machine.run(`creel run ${flags} -- tail /dev/zero || true`)).toContain("ran out of memory");
  });

  test("the agent outweighs a container, and hardCpuLimits caps one", async () => {
    expect(await machine.run("find /sys/fs/cgroup -path '*/creel-daemons/cpu.weight' -exec cat {} +")).toBe("400\n");
    const reloadWith = (text: string) =>
      machine.run(
        `echo '${text}' >/etc/creel/creel.yaml; CREEL_TOKEN=$(cat /var/lib/creel-server/admin.token) creel config reload`,
      );
    const limits = () => machine.run(`creel run -q --mem 64M --cpus 0.5 -- sh -c '${printLimits}'`);
    await reloadWith("hardCpuLimits: true");
    await expect.poll(limits, slowly).toBe("bo 67108864 50000 100000 50\n");
    await reloadWith("hardCpuLimits: false");
  });

  test("the node offers no more than the unit's MemoryMax and CPUQuota", async () => {
    await afterRejoining(
      "systemctl set-property creel-agent MemoryMax=800M CPUQuota=150%; systemctl restart creel-agent",
    );
    expect((await node()).capacity).toMatchObject({ cpus: 1.5, mem: 400 });
  });

  test("a job that the unit's limit kills is told so", async () => {
    await afterRejoining(
      `echo 'CREEL_FLAGS=--resources mem:4096' >> /etc/creel/agent.env; systemctl restart creel-agent`,
    );
    expect(await exitOf("--mem 2G", "tail /dev/zero")).toMatchObject({
      cause: "nodeOutOfMemory",
      message: expect.stringContaining("within its own 2048 MB"),
    });
  });

  test("a stop with no jobs leaves no process or cgroup", async () => {
    await machine.run("systemctl stop creel-agent creel-server");
    const cgroups = () => machine.run("find /sys/fs/cgroup/system.slice -name '*creel*' -o -name 'run-*.scope'");
    await expect.poll(cgroups, slowly).toBe("");
    expect(await machine.run("systemctl show --value -p Result creel-agent creel-server")).toBe("success\n\nsuccess\n");
  });

  test("an ordinary user gets cgroups from a scope", async () => {
    await machine.run("useradd --create-home --uid 1000 ana; loginctl enable-linger ana; systemctl start user@1000");
    const scope = inline("docs/reference/operations.md", "systemd-run");
    const asAna = "setpriv --reuid ana --regid ana --init-groups --reset-env env XDG_RUNTIME_DIR=/run/user/1000";
    await machine.run(`cd ~ana; unset CREEL_SERVER CREEL_TOKEN; touch up.log; ${asAna} ${scope} &> up.log &`);
    await expect.poll(() => machine.run("cat up.log"), slowly).toContain("joined");
    const printed = await machine.run(`creel run -q --mem 64M --cpus 0.5 -- sh -c '${printLimits}'`);
    expect(printed).toBe("ana 67108864 max 100000 50\n");
    expect(await machine.run(`creel run --image ${image} --mem 64M -- tail /dev/zero || true`)).toContain(
      "ran out of memory",
    );
  });
});
