import { expect, test } from "vitest";
import { newSandbox, runningContainers } from "../support/processes.ts";

async function scrape(box) {
  const { status, headers, text } = await box.request("GET", "/metrics");
  expect([status, headers["content-type"]]).toEqual([200, "text/plain; version=0.0.4; charset=utf-8"]);
  return Object.fromEntries(
    [...text.matchAll(/^([^#\n].*) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]),
  );
}

test("the figures follow the work, and a restart counts nothing twice", async () => {
  const box = newSandbox();
  const config = ["--config", box.write("creel.yaml", "queues: { org.etl: { guaranteed: 50% }, default: {} }")];
  const server = await box.startServer(config);
  await box.startAgent("ash", ["--attributes", 'rackid:r"1\\']);
  const source = await box.upload("12345");
  await box.run({ command: "true", instances: 3, files: [{ source, as: "five" }] });
  await box.run({ command: "false" });
  const gate = box.gate();
  const running = await box.submit({ command: gate.wait, queue: "etl", resources: { cpus: 1.5, mem: "1G" } });
  await runningContainers(box, running);
  await box.submit({ command: "true", queue: "etl", instances: 2, resources: { cpus: 3 } });

  const etl = '{queue="org.etl",leaf="true"}';
  const figures = await scrape(box);
  expect(figures).toMatchObject({
    creel_serving: 1,
    [`creel_queue_used_cpus${etl}`]: 1.5,
    'creel_queue_used_memory_bytes{queue="org",leaf="false"}': 2 ** 30,
    [`creel_queue_guaranteed_cpus${etl}`]: 2,
    [`creel_queue_wanted_cpus${etl}`]: 6,
    [`creel_queue_waiting_apps${etl}`]: 1,
    'creel_queue_longest_wait_seconds{queue="default",leaf="true"}': 0,
    'creel_apps_submitted_total{queue="org.etl"}': 2,
    'creel_apps_finished_total{queue="default",state="succeeded"}': 1,
    'creel_apps_finished_total{queue="default",state="failed"}': 1,
    'creel_apps_finished_total{queue="org.etl",state="killed"}': 0,
    'creel_app_wait_seconds_count{queue="default"}': 2,
    creel_containers_placed_total: 5,
    creel_container_start_seconds_count: 5,
    'creel_containers_ended_total{cause="exited"}': 4,
    creel_placement_duration_seconds_count: 3,
    'creel_nodes{state="active"}': 1,
    'creel_nodes{state="lost"}': 0,
    'creel_rack_capacity_cpus{rack="r\\"1\\\\"}': 4,
    creel_cache_size_bytes: 5,
  });
  expect(figures.creel_commit_duration_seconds_sum).toBeGreaterThan(0);
  await expect.poll(async () => (await scrape(box))[`creel_queue_longest_wait_seconds${etl}`]).toBeGreaterThan(0);

  await server.kill();
  await box.startServer(config);
  await box.kill(running);
  await expect
    .poll(() => scrape(box))
    .toMatchObject({
      'creel_apps_finished_total{queue="org.etl",state="killed"}': 1,
      'creel_apps_finished_total{queue="org.etl",state="succeeded"}': 1,
      'creel_app_wait_seconds_count{queue="org.etl"}': 1,
      creel_containers_placed_total: 2,
    });
});

test("no user can add a series, and a read is not counted as a commit", async () => {
  const box = newSandbox();
  await box.startServer();
  const submitTo = async (queue) => {
    const { id } = await box.api("POST", "/app-ids");
    const spec = { commands: { command: "true" } };
    const body = JSON.stringify({
      "application-id": id,
      queue,
      "am-container-spec": spec,
      resource: { memory: 64, vCores: 1 },
    });
    const headers = { "content-type": "application/json" };
    expect((await box.request("POST", `/ws/v1/cluster/apps?user.name=${queue}`, { body, headers })).status).toBe(202);
  };
  await submitTo("one");
  const before = await scrape(box);
  await submitTo("two");
  const after = await scrape(box);
  expect(Object.keys(after)).toEqual(Object.keys(before));
  expect(after['creel_apps_finished_total{queue="(unknown)",state="failed"}']).toBe(2);
  expect((await scrape(box)).creel_commit_duration_seconds_count).toBe(after.creel_commit_duration_seconds_count);
});
