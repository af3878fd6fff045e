import { describe, expect, test } from "vitest";
import { capacity, containing, fair, properties, siblings } from "../support/hadoop-conf.ts";

const closedRoot = { "root.acl_submit_applications": " ", "root.acl_administer_queue": " " };
const forData = { ...closedRoot, ...siblings({ default: 100 }), "root.default.acl_submit_applications": " data" };
const withFile = (text, files = {}) => capacity(forData, {}, {}, { "groups.txt": text, ...files });
const coreSite = (values) => ({ "core-site.xml": properties(values, "hadoop.") });
const mapping = (value) => coreSite({ "user.group.static.mapping.overrides": value });

describe("a group's members", () => {
  test("come from getent, by their primary group too, and only the groups that are used are written", () => {
    const passwd = "ana:x:1000:50:Ana,,,:/home/ana:/bin/sh\nbo:x:1001:60::/:\ncy:x:1002:60::/:\n";
    expect(withFile(`${passwd}data:x:50:bo\r\n\n# others\nstaff:x:60:\n`)).toMatchObject({
      groups: { data: ["ana", "bo"] },
      warnings: [],
    });
    expect(withFile(`${passwd}data:x:50:bo\nstaff:x:60:`).groups).not.toHaveProperty("staff");
    expect(withFile("data:x:50:bo").warnings).toEqual([expect.stringMatching(/no lines of getent passwd/)]);
  });

  test("come from hdfs groups, and the static mapping takes their place for its users", () => {
    const { groups, admits } = withFile("ana : staff data\nbo : data\ncy :\n", mapping("dr.who=;bo=ops;di=data,ops"));
    expect(groups).toEqual({ data: ["ana", "di"], ops: ["bo", "di"] });
    expect(["ana", "bo", "cy", "di"].filter((user) => admits("default", user))).toEqual(["ana", "di"]);
  });

  test.each([
    [
      {},
      [],
      /Hadoop's files have no members of data, so their jobs will fail.* --groups <\(getent passwd; getent group\)/,
    ],
    [{ "groups.txt": "ana : staff" }, [], /the file of --groups has no members of data/],
    [mapping("ana=data"), ["ana"], /members of data are only those of core-site.xml/],
    [mapping("ana=data; bo=data;cy=staff, data"), ["ana"], /keeps the white space around bo, data/],
    [mapping("@data=data;*=data"), [], /no members of data/],
  ])("that may be missing get a warning, and nobody is guessed (%#)", (files, data, warning) => {
    expect(capacity(forData, {}, {}, files)).toMatchObject({ groups: { data }, warnings: containing(warning) });
  });

  test.each([
    ["ana : data\ndata: ana,bo", /groups.txt line 2: must be a line of getent group/],
    ["\x1b[1mana\x1b[0m : data", /groups.txt line 1: has a control character/],
    ["", /groups.txt: has no groups/],
  ])("in a file of another kind are refused (%#)", (text, message) => {
    expect(() => withFile(text)).toThrow(message);
  });
});

test("admins come from each queue's ACL, root's and the cluster's, but never from a *", () => {
  const { queues, leftOut, admits } = capacity(
    {
      ...closedRoot,
      ...siblings({ default: 50, org: 50 }),
      ...siblings({ etl: 100 }, "root.org"),
      "root.acl_administer_queue": "ops",
      "root.default.acl_administer_queue": "*",
      "root.org.etl.acl_administer_queue": "ana leads",
    },
    { "admin.acl": "yarn" },
  );
  expect(Object.values(queues).map(({ admins }) => admins)).toEqual([
    ["yarn", "ops"],
    ["yarn", "ops"],
    ["ana", "@leads"],
  ]);
  expect(leftOut).toEqual(containing(/root.default.acl_administer_queue: its \* let everyone kill/));
  expect([admits("org.etl", "ops"), admits("org.etl", "yarn")]).toEqual([true, false]);
  expect(fair('<queue name="a"><aclAdministerApps>bo</aclAdministerApps></queue>').queues.a.admins).toEqual(["bo"]);
});

test("a proxy user needs hosts, as in Hadoop, and the ResourceManager's keys come first", () => {
  const proxies = coreSite({
    "proxyuser.livy.users": "ana, bo",
    "proxyuser.livy.groups": "data",
    "proxyuser.livy.hosts": "*",
    "proxyuser.hue.groups": "*",
    "proxyuser.hue.hosts": "gate.example",
    "proxyuser.oozie.users": "*",
    "proxyuser.knox.users": "*",
    "proxyuser.knox.hosts": "*",
  });
  const { proxyUsers, groups, warnings, leftOut } = capacity(
    {},
    { "resourcemanager.proxyuser.knox.users": "cy" },
    {},
    proxies,
  );
  expect(proxyUsers).toEqual({ livy: ["ana", "bo", "@data"], hue: ["*"], knox: ["cy"] });
  expect(groups).toEqual({ data: [] });
  expect(warnings).toEqual(containing(/hue.hosts: Creel checks no hosts/));
  expect(leftOut).toEqual(containing(/oozie.users: it had no effect/));
});
