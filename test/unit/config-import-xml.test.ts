import { describe, expect, test } from "vitest";
import { configuration, imported, properties, property } from "../support/hadoop-conf.ts";

const memory = "yarn.nodemanager.resource.memory-mb";
const site = (...lines) => imported({ "yarn-site.xml": configuration(...lines) });
const refusal = (pattern) => expect.objectContaining({ code: "invalid", message: expect.stringMatching(pattern) });
const mem = (amount) => `--resources 'mem:${amount}'`;

describe("Hadoop's XML", () => {
  const messy = `\ufeff${configuration(
    `<!-- ${property("yarn.nodemanager.resource.cpu-vcores", 99)} -->`,
    property("yarn.resourcemanager.hostname", "${env.RM_HOST:-localhost}"),
    property("yarn.resourcemanager.webapp.address", "${yarn.resourcemanager.hostname}:18088"),
    property(memory, 2048),
    `<property><value>\n   4096 </value><name> ${memory} </name></property>`,
  ).replaceAll("\n", "\r\n")}`;

  test.each([{}, { RM_HOST: "" }])(
    "survives a mark, CRLF, comments, variables and a repeated key, in %o",
    (environment) => {
      expect(imported({ "yarn-site.xml": messy }, { environment })).toMatchObject({
        flags: `--host localhost --port 18088 ${mem(4096)}`,
        warnings: [`yarn-site.xml line 6: ${memory}: replaces the value at yarn-site.xml line 5`],
        leftOut: [],
      });
    },
  );

  test("a host from the environment that is not loopback brings tokens with it", () => {
    const { flags, warnings } = imported({ "yarn-site.xml": messy }, { environment: { RM_HOST: "rm.example" } });
    expect([flags, warnings.at(-1)]).toEqual([expect.stringMatching(/ --plain-http$/), expect.stringMatching(/clear/)]);
    expect(flags).toContain("--host rm.example --port 18088 --auth token");
  });

  test.each([
    ["attributes", `<property name="${memory}" value="12"/>`],
    ["CDATA", property(memory, "<![CDATA[1]]>2")],
    ["a comment in a value", property(memory, "1<!-- <!x -->2")],
    ["character references", property(memory, "&#49;&#x32;")],
    ["hexadecimal", property(memory, "0xC")],
    ["a nested configuration", configuration(property(memory, 12))],
    ["a later empty value", property(memory, 12) + property(memory, "")],
    ["a final value", property(memory, 12, "<final>true</final>") + property(memory, 1)],
    ["a final with white space, which is none", property(memory, 1, "<final> true </final>") + property(memory, 12)],
    ["a variable in a variable's name", property(memory, "${a${b}}") + property("b", "x") + property("ax", 12)],
    ["a fallback for a missing variable", property(memory, "${env.constructor-12}")],
  ])("reads %s", (_, xml) => {
    expect(site(xml).flags).toBe(mem(12));
  });

  test("a final value beats later files", () => {
    const result = imported({
      "core-site.xml": configuration(property(memory, 12, "<final>true</final>")),
      "yarn-site.xml": properties({ [memory]: 1 }),
    });
    expect(result.flags).toBe(mem(12));
    expect(result.warnings).toEqual([
      `yarn-site.xml line 2: ${memory}: loses to the final one at core-site.xml line 2`,
    ]);
  });

  test("follows the encoding that the file declares", () => {
    const xml = properties({ "yarn.scheduler.capacity.root.acl_submit_applications": "jörg" });
    for (const content of [
      Buffer.from(`<?xml version="1.0" encoding="ISO-8859-1"?>\n${xml}`, "latin1"),
      Buffer.from(`<?xml version="1.0" encoding="US-ASCII"?>\n${xml}`),
      Buffer.from(`\ufeff<?xml version="1.0" encoding="UTF-16"?>\n${xml}`, "utf16le"),
    ])
      expect(imported({ "yarn-site.xml": content }).queues.default.submit).toEqual(["jörg"]);
  });

  test("includes take effect where they stand, and a fallback only when the file is missing", () => {
    const include = (href, fallback) =>
      `<xi:include href="${href}"><xi:fallback>${fallback}</xi:fallback></xi:include>`;
    const { flags, warnings } = imported({
      "yarn-site.xml": configuration(
        property(memory, 1),
        include("parts/a.xml", property(memory, 2)),
        include("missing.xml", property("yarn.nodemanager.resource.cpu-vcores", 3)),
      ),
      "parts/a.xml": configuration('<xi:include href="b.xml"/>'),
      "parts/b.xml": properties({ [memory]: 12 }),
    });
    expect(flags).toBe("--resources 'cpus:3;mem:12'");
    expect(warnings).toContainEqual(expect.stringMatching(/line 4: the include "missing.xml" .* fallback is used/));
  });

  test("includes that multiply are stopped", () => {
    const twice = (next) => configuration(`<xi:include href="${next}.xml"/>`.repeat(2));
    const files = Object.fromEntries(Array.from({ length: 30 }, (_, level) => [`${level}.xml`, twice(level + 1)]));
    const all = { ...files, "yarn-site.xml": twice(0), "30.xml": configuration() };
    expect(() => imported(all)).toThrow(refusal(/limit of 100 includes/));
  });

  test("entities of plain text are expanded, up to a limit", () => {
    const withEntities = (declarations) =>
      imported({
        "yarn-site.xml": `<!DOCTYPE configuration [\n${declarations}\n]>\n${properties({ [memory]: "&e0;" })}`,
      });
    expect(withEntities(`<!-- ] --><!ENTITY e0 "1&e1;"><!ENTITY e1 '2'>`).flags).toBe(mem(12));
    const bomb = Array.from({ length: 12 }, (_, level) => `<!ENTITY e${level} "${`&e${level + 1};`.repeat(10)}">`);
    for (const declarations of [`${bomb.join("")}<!ENTITY e12 "">`, '<!ENTITY e0 "&e0;">'])
      expect(() => withEntities(declarations)).toThrow(refusal(/^yarn-site.xml line 5: entities loop, or expand/));
    expect(() => withEntities('<!ENTITY e0 SYSTEM "other.xml">')).toThrow(refusal(/line 2: .* use <xi:include/));
  });

  test.each([
    ["<property><name>a</name><value>1</property>", /not valid XML: Expected closing tag 'value'/],
    [property("a", "x & y"), /not valid XML: char '&'/],
    [property("a", "&nbsp;"), /the entity "&nbsp;" is not declared/],
    [`${property("a", "x && y")}\n${property("b", "&lt;")}`, /char '&' starts no entity/],
    ["<!-- a ---><property/><!-- b -->", /a comment may not hold "--"/],
    ["<![CDATA[ never closed", /<!\[CDATA\[ is never closed/],
    ["<a>".repeat(100), /nested more than 64 deep/],
    ['<!DOCTYPE a [<!ENTITY x "1">]>', /doctype/],
    [`<property\nname="${memory}" value="8G"/>`, /must be a whole number/],
    ["<!-- never closed", /<!-- is never closed/],
    [property(memory, "8G"), /memory-mb: "8G" must be a whole number/],
    [property(memory, "${size}"), /memory-mb: "\$\{size}" has no value/],
    [property(memory, `\${${memory}}`), /memory-mb: .* refers to itself/],
    [property("a", "${b}") + property("b", "x${a}"), /a: its variables form a loop/],
    [property("a", "${b}${b}") + property("b", "x".repeat(100_000)), /a: its variables expand beyond/],
    [property("yarn.resourcemanager.hostname", "a; rm -r b"), /must be a host/],
    ['<xi:include href="missing.xml"/>', /"missing.xml" is not a file here, and has no fallback/],
    ['<xi:include href="yarn-site.xml"/>', /includes itself/],
    ['<xi:include href="http://conf.invalid/a.xml"><xi:fallback/></xi:include>', /is not fetched/],
    ['<xi:include href="file://conf.invalid/a.xml"/>', /is not fetched/],
  ])("a mistake is reported with its file and line (%#)", (xml, message) => {
    expect(() => site("", xml)).toThrow(refusal(new RegExp(`^yarn-site.xml line 3: .*${message.source}`)));
  });

  test("a file that is cut short is reported at its end", () => {
    expect(() => imported({ "yarn-site.xml": "<configuration>\n<property>\n<name>a</name>\n" })).toThrow(
      refusal(/^yarn-site.xml line 3: .* ends before/),
    );
  });

  test("what is left out is listed without its value, and with no escape for the terminal", () => {
    const { leftOut } = site(property("a.password", "hunter2"), property("b&#x9b;2J\u202e", "${b} ${user.name}"));
    expect(leftOut).toEqual(["yarn-site.xml line 2: a.password", "yarn-site.xml line 3: b\\u{9b}2J\\u{202e}"]);
  });
});

describe("yarn-site.xml", () => {
  test("says what takes the place of the settings for Docker", () => {
    const { leftOut } = site(property("yarn.nodemanager.runtime.linux.docker.image-name", "debian"));
    expect(leftOut).toEqual([expect.stringMatching(/image-name.*--allow-mount/)]);
  });

  test("gives the periods, and the flags of creel up", () => {
    const values = {
      "resourcemanager.ha.enabled": true,
      "resourcemanager.ha.rm-ids": "rm1, rm2",
      "resourcemanager.hostname.rm1": "rm1.example",
      "resourcemanager.hostname.rm2": "rm2.example",
      "resourcemanager.bind-host": "0.0.0.0",
      "resourcemanager.address.rm1": "rm1.example:8050",
      "http.policy": "HTTPS_ONLY",
      "web-proxy.address": "rm1.example:9046",
      "nm.liveness-monitor.expiry-interval-ms": 90_000,
      "nodemanager.sleep-delay-before-sigkill.ms": 20_000,
      "nodemanager.linux-container-executor.cgroups.strict-resource-usage": true,
      "log-aggregation-enable": "True",
      "log-aggregation.retain-seconds": 604_800,
      "sharedcache.store.in-memory.staleness-period-mins": 120,
      "nodemanager.localizer.cache.target-size-mb": 2048,
      "nodemanager.resource.cpu-vcores": -1,
      "nodemanager.resource-type.yarn.io/gpu": 2,
      "nodemanager.container-executor.class": "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
    };
    const result = imported({ "yarn-site.xml": properties(values, "yarn.") });
    expect(result).toMatchObject({ nodeTimeout: "90s", retention: { logs: "7d" }, cache: { staleAfter: "2h" } });
    expect(result).toMatchObject({ stopTimeout: "20s", hardCpuLimits: true });
    expect(result.flags).toBe(
      "--host 0.0.0.0 --advertise rm1.example --port 8090 --rpc-ports 8050,8030,8045 --proxy-port 9046 --auth token " +
        "--tls-cert cert.pem --tls-key key.pem --resources 'gpus:2' --cache-size 2048M --run-as nobody",
    );
    expect(result.leftOut.map((line) => line.split(": ")[1])).toEqual([
      "yarn.resourcemanager.ha.rm-ids",
      "yarn.resourcemanager.hostname.rm2",
      "yarn.nodemanager.resource.cpu-vcores",
      "yarn.nodemanager.container-executor.class",
    ]);
  });

  test("keeps logs for as long as YARN did, or says that it does not", () => {
    const keeping = (seconds) =>
      site(property("yarn.log-aggregation-enable", true), property("yarn.log-aggregation.retain-seconds", seconds));
    expect(keeping(180 * 86_400)).toMatchObject({ retention: { apps: "180d", logs: "180d" }, warnings: [] });
    expect(keeping(-1).warnings).toEqual([expect.stringMatching(/kept logs for ever/)]);
  });

  test("says so when ACLs were on, and the file that had them is not in the folder", () => {
    expect(site(property("yarn.acl.enable", true)).warnings).toEqual([expect.stringMatching(/everyone may use/)]);
  });

  test("says so when who may submit was decided elsewhere", () => {
    const { flags, warnings } = site(property("yarn.authorization-provider", "example.PolicyAuthorizer"));
    expect(flags).toBe("--auth token");
    expect(warnings).toEqual([expect.stringMatching(/policies are not read/)]);
  });
});
