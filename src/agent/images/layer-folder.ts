import { join } from "node:path";
import { quote } from "../../util/wording.ts";
import type { TarMember } from "../files/tar-members.ts";
import type { Amounts } from "./unpacked-size.ts";

// An unpacked layer has its files under numbers, and a list that says where they go. So until the layers are merged, no
// name or link that an image chose is on the disk, where it could lead anywhere.

/** A line of the list. Its paths have one character for each byte, since they need not be UTF-8. */
export interface LayerMember extends Pick<TarMember, "kind" | "name" | "target" | "mode" | "uid" | "gid"> {
  /** In seconds. */
  modified: number;
  /** Of a file or a FIFO: its name among the layer's files. */
  number: number;
}

export interface LayerSummary {
  /** As the registry sent it. */
  size: number;
  diffId: string;
  amounts: Amounts;
}

export const filesIn = (layerFolder: string): string => join(layerFolder, "files");
export const listIn = (layerFolder: string): string => join(layerFolder, "members.jsonl");
export const summaryIn = (layerFolder: string): string => join(layerFolder, "layer.json");

export const bytesOfPath = (path: string): Buffer => Buffer.from(path, "latin1");

export const badLayerMember = (name: string, problem: string): Error =>
  new Error(`a layer's member ${quote(bytesOfPath(name).toString())} ${problem}`);
