import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { performOneTask } from "../files/subprocess.ts";
import { type LayerMember, listIn } from "./layer-folder.ts";
import { MergedTree } from "./merge.ts";
import type { MergeTask } from "./trees.ts";
import { writeTree } from "./write-tree.ts";

performOneTask(async (task: MergeTask): Promise<number> => {
  const tree = new MergedTree();
  for (const [layer, folder] of task.layerFolders.entries()) {
    const members: LayerMember[] = [];
    for await (const line of createInterface(createReadStream(listIn(folder)))) members.push(JSON.parse(line));
    tree.apply(members, layer);
  }
  return writeTree(tree.root, task.layerFolders, task.root);
});
