import { mkdirSync, readdirSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { AppFolders } from "../../src/agent/containers/app-folders.ts";
import { removeTree } from "../../src/system/remove-tree.ts";
import { newSandbox } from "../support/processes.ts";

// Only root could give a folder away.
vi.mock("node:fs", async (original) => ({ ...(await original()), chownSync() {} }));

test("an application whose account has changed gets a second folder, and both go when it ends", async () => {
  const box = newSandbox();
  const [id, uid] = ["application_1_0001", process.getuid()];
  mkdirSync(box.path("apps"));
  const disks = { all: [box.path("apps")], usable: [box.path("apps")] };
  const first = new AppFolders(disks, { remove: removeTree });
  const paths = [uid, uid, uid + 1].flatMap((each) => first.open(id, { uid: each, gid: 0 }));
  expect(paths).toEqual([id, id, `${id}.${uid + 1}`].map((name) => box.path("apps", name)));

  const next = new AppFolders(disks, { remove: removeTree });
  expect(next.appIds).toEqual([id]);
  await next.remove(id);
  expect(readdirSync(box.path("apps"))).toEqual([]);
});
