import { chmodSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadSite } from "../../src/agent/hadoop/site.ts";
import { readSettingsFile } from "../../src/config/cluster/settings-file.ts";
import { Configuration } from "../../src/config/hadoop-import/configuration.ts";
import { PropertyFiles } from "../../src/config/hadoop-import/property-files.ts";
import { ImportReport } from "../../src/config/hadoop-import/setting.ts";
import { readSiteFolder } from "../../src/config/hadoop-import/site-folder.ts";
import { siteFiles } from "../../src/hadoop/files/site-files.ts";
import { configuration, folderWith, imported, properties, property } from "../support/hadoop-conf.ts";

test.each([
  ["{ corp: nn1:9870 }", /hdfs.corp: must be a NameNode's web address/],
  ["{ corp: [hdfs://nn1:8020] }", /hdfs.corp\[0\]: must be a NameNode's web address/],
  ["{ corp: [http://ana:secret@nn1:9870] }", /no path or login/],
  ["{ corp: [] }", /is an empty list/],
  ["{ 'hdfs://corp': [http://nn1:9870] }", /what follows hdfs:/],
  ["{ corp: http://a, CORP: http://b }", /"corp" twice/],
])("creel.yaml refuses hdfs: %s", (map, message) => {
  expect(() => readSettingsFile(join(folderWith({ "c.yaml": `hdfs: ${map}` }), "c.yaml"))).toThrow(message);
});

describe("creel config import", () => {
  const site = (defaultFs: string, dfs = {}, core = {}) =>
    imported({
      "yarn-site.xml": configuration(),
      "core-site.xml": properties({ "fs.defaultFS": defaultFs, ...core }),
      "hdfs-site.xml": properties(dfs, "dfs."),
    });
  const pair = {
    "ha.namenodes.corp": "a,\n b",
    "namenode.rpc-address.corp.a": "nn1:8020",
    "namenode.rpc-address.corp.b": "nn2:8020",
    "namenode.http-address.corp.a": "web1:50070",
    "namenode.http-address.corp.b": "0.0.0.0:50070",
  };

  test.each([
    ["no HDFS", "file:///", {}, undefined],
    ["one NameNode", "hdfs://NN1/", {}, { "nn1:8020": ["http://NN1:9870"] }],
    ["its own ports", "hdfs://nn1:9000", { "namenode.http-address": "0.0.0.0:1" }, { "nn1:9000": ["http://nn1:1"] }],
    ["HA", "hdfs://corp:8020", { nameservices: "corp", ...pair }, { corp: ["http://web1:50070", "http://nn2:50070"] }],
    [
      "HTTPS",
      "hdfs://corp",
      { nameservices: "corp", ...pair, "http.policy": "HTTPS_ONLY", "namenode.https-address.corp.a": "nn1:50470" },
      { corp: ["https://nn1:50470", "https://nn2:9871"] },
    ],
    [
      "federation",
      "hdfs://nn3:8021",
      {
        nameservices: "corp, logs",
        ...pair,
        "namenode.rpc-address.logs": "nn3:8021",
        "namenode.http-address.logs": "nn3:2",
      },
      { corp: ["http://web1:50070", "http://nn2:50070"], logs: ["http://nn3:2"], "nn3:8021": ["http://nn3:2"] },
    ],
  ])("maps %s", (_, defaultFs, dfs, hdfs) => {
    const result = site(defaultFs, dfs);
    expect([result.hdfs, result.warnings]).toEqual([hdfs, []]);
  });

  test("warns of what nodes could not read", () => {
    const dfs = { nameservices: "corp,bare", ...pair, "webhdfs.enabled": false };
    expect(site("hdfs://corp", dfs, { "hadoop.security.authentication": "kerberos" }).warnings.join("\n")).toMatch(
      /bare has no address.*\n.*over WebHDFS.*\n.*does not support Kerberos/,
    );
  });
});

describe("--from", () => {
  const server = (host: string, secure = false) => ({ host, secure, httpPort: 1, proxyPort: 2, rpcPorts: [3] });

  /** What a client that reads all the files gets. */
  function merged(files, servers = [server("oak")], hasTrustStore = false) {
    const written = siteFiles(servers, [], hasTrustStore, readSiteFolder(folderWith(files), {}).settings);
    const folder = folderWith(written);
    const conf = new Configuration({ HADOOP_CONF_DIR: "/conf" }, new ImportReport());
    for (const name of Object.keys(written).sort())
      conf.add(new PropertyFiles(folder, new ImportReport()).read(join(folder, name)));
    return (key: string) => conf.peek(key)?.value;
  }

  test("keeps the site's settings, and Creel's addresses win even over final ones in another file", () => {
    const final = "<final>true</final>";
    const get = merged(
      {
        "core-site.xml": configuration(
          property("fs.default.name", "hdfs://corp"),
          property("yarn.resourcemanager.address.s1", "old:1", final),
          property("io.fixed", " a &amp; <![CDATA[<b>]]> ", final),
          '<xi:include href="more/included.xml"/>',
        ),
        "more/included.xml": properties({ "io.included": "${io.fixed}" }),
        "hdfs-site.xml": properties({ "dfs.nameservices": "corp\n", "io.fixed": "changed" }),
        "yarn-site.xml": properties(
          {
            "resourcemanager.ha.rm-ids": "rm1",
            "timeline-service.enabled": true,
            "application.classpath": "/jars/*",
            "app.mapreduce.am.scheduler.heartbeat.interval-ms": 3000,
          },
          "yarn.",
        ),
        "mapred-site.xml": properties(
          { "framework.name": "local", "job.sharedcache.mode": "jobjar,libjars" },
          "mapreduce.",
        ),
      },
      [server("oak"), server("elm")],
    );
    const expected = {
      "fs.defaultFS": undefined,
      "fs.default.name": "hdfs://corp",
      "io.included": " a & <b> ",
      "dfs.nameservices": "corp,creel",
      "dfs.namenode.http-address.creel.s2": "elm:1",
      "tez.staging-dir": undefined,
      "yarn.resourcemanager.ha.rm-ids": "s1,s2",
      "yarn.resourcemanager.address.s1": "oak:3",
      "yarn.nodemanager.remote-app-log-dir": "webhdfs://creel/app-logs",
      "yarn.timeline-service.enabled": undefined,
      "yarn.application.classpath": "/jars/*",
      "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "3000",
      "mapreduce.framework.name": "yarn",
      "mapreduce.job.sharedcache.mode": "jobjar,",
    };
    expect(Object.fromEntries(Object.keys(expected).map((key) => [key, get(key)]))).toEqual(expected);
  });

  test("drops an old pair of ResourceManagers, and gives a site with no default file system the store", () => {
    const get = merged({
      "yarn-site.xml": properties({ "ha.enabled": true, "address.a": "x" }, "yarn.resourcemanager."),
    });
    expect(["ha.enabled", "address.a", "address"].map((key) => get(`yarn.resourcemanager.${key}`))).toEqual([
      undefined,
      undefined,
      "oak:3",
    ]);
    expect(get("fs.defaultFS")).toBe("webhdfs://oak:1");
    expect(get("yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms")).toBe("250");
  });

  test("replaces the site's trust store only with one that knows Creel's authority", () => {
    const files = {
      "core-site.xml": configuration(),
      "ssl-client.xml": properties({ location: "/site.jks", password: "p" }, "ssl.client.truststore."),
    };
    const trust = (get) => ["location", "password"].map((key) => get(`ssl.client.truststore.${key}`));
    expect(trust(merged(files, [server("oak", true)]))).toEqual(["/site.jks", "p"]);
    expect(trust(merged(files, [server("oak", true)], true))).toEqual(["/conf/creel-trust.jks", undefined]);
  });

  test("gives jobs under other accounts nothing that the site has closed to them", async () => {
    const folder = folderWith({
      "core-site.xml": configuration('<xi:include href="keys.xml"/>'),
      "keys.xml": properties({ "fs.s3a.secret.key": "hush" }),
      "nm.keytab": "hush",
    });
    const setMode = (name: string, mode: number) => chmodSync(join(folder, name), mode);
    const warnings = [];
    const load = (areOthers: boolean) => loadSite(folder, areOthers, { warn: (text) => warnings.push(text) });
    setMode(".", 0o755);
    setMode("core-site.xml", 0o644);
    for (const name of ["keys.xml", "nm.keytab"]) setMode(name, 0o640);
    await expect(load(true)).rejects.toThrow(/every job would read the settings in .*keys.xml/);
    expect(await load(false)).toMatchObject({ mode: 0o600, otherFiles: { "nm.keytab": { mode: 0o600 } } });
    setMode("keys.xml", 0o644);
    expect(Object.keys((await load(true)).otherFiles)).toEqual(["keys.xml"]);
    expect(warnings).toEqual([expect.stringMatching(/jobs do not get .*nm.keytab/)]);
  });

  test("gives them no file that only its folder guards", async () => {
    const top = folderWith({ "conf/core-site.xml": configuration(), "keys/nm.keytab": "hush" });
    const setMode = (name: string, mode: number) => chmodSync(join(top, name), mode);
    const load = () => loadSite(join(top, "conf"), true, { warn() {} });
    symlinkSync("../keys/nm.keytab", join(top, "conf/nm.keytab"));
    for (const name of ["conf", "conf/core-site.xml", "keys/nm.keytab"]) setMode(name, 0o755);
    for (const name of [".", "keys"]) setMode(name, 0o750);
    await expect(load()).rejects.toThrow(/core-site.xml; if they may, run chmod o\+x \S+creel-conf-\w+$/);
    setMode(".", 0o755);
    expect((await load()).otherFiles).toEqual({});
    setMode("keys", 0o711);
    expect(Object.keys((await load()).otherFiles)).toEqual(["nm.keytab"]);
  });

  test.each([
    [{ "core-site.xml": properties({ "hadoop.security.authentication": "Kerberos" }) }, /line 2: .*no Kerberos/],
    [{ "mapred-site.xml": properties({ "mapreduce.shuffle.ssl.enabled": "TRUE" }) }, /encrypted-intermediate-data/],
    [{ "hdfs-site.xml": properties({ "dfs.nameservices": "a,creel" }) }, /name of Creel's own store/],
    [{ "core-site.xml": "<configuration>" }, /core-site.xml line 1: not valid XML/],
    [{ "log4j.properties": "" }, /has no core-site.xml/],
    [siteFiles([server("oak")]), /Creel wrote it/],
  ])("refuses a folder that it cannot merge (%#)", (files, message) => {
    expect(() => merged(files)).toThrow(message);
  });
});
