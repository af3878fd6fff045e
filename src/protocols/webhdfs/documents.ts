import type { FileRow, ListedRow, Totals } from "../../model/file-store.ts";
import { defaultBlockSize } from "../../model/file-store.ts";

export function fileStatus(row: ListedRow, pathSuffix: string) {
  return {
    accessTime: row.accessed_at,
    blockSize: row.block_size,
    childrenNum: row.children,
    fileId: row.id,
    group: row.group_name,
    length: row.size,
    modificationTime: row.modified_at,
    owner: row.owner,
    pathSuffix,
    permission: row.mode.toString(8),
    replication: row.replication,
    storagePolicy: 0,
    type: row.sha256 === null ? "DIRECTORY" : "FILE",
  };
}

export function fileStatuses(rows: ListedRow[], suffixOf: (name: string) => string) {
  return { FileStatuses: { FileStatus: rows.map((row) => fileStatus(row, suffixOf(row.name))) } };
}

interface Block {
  offset: number;
  length: number;
}

/** Blocks only tell a job where to split its input. */
function blocksOf({ size, block_size: step }: FileRow, offset: number, length: number): Block[] {
  const end = offset < size ? Math.min(size, offset + length) : 0;
  const blocks = [];
  for (let start = offset - (offset % step); start < end; start += step)
    blocks.push({ offset: start, length: Math.min(step, size - start) });
  return blocks;
}

/** To Spark, `localhost` means that no node is nearer than another. */
const dataNode = {
  ipAddr: "localhost",
  hostName: "localhost",
  storageID: "creel",
  xferPort: 9866,
  infoPort: 9864,
  ipcPort: 9867,
  networkLocation: "/default-rack",
  adminState: "NORMAL",
};

export function blockLocations(file: FileRow, offset: number, length: number) {
  const name = `${dataNode.ipAddr}:${dataNode.xferPort}`;
  const blocks = blocksOf(file, offset, length).map((block) => ({
    ...block,
    hosts: [dataNode.hostName],
    names: [name],
    topologyPaths: [`${dataNode.networkLocation}/${name}`],
    cachedHosts: [],
    storageTypes: ["DISK"],
    corrupt: false,
  }));
  return { BlockLocations: { BlockLocation: blocks } };
}

/** The same blocks in the NameNode's own form, which Hadoop's clients before 3.4 ask for. */
export function locatedBlocks(file: FileRow, offset: number, length: number) {
  const locate = (block: Block) => ({
    block: {
      blockPoolId: "creel",
      blockId: block.offset / file.block_size,
      numBytes: block.length,
      generationStamp: file.modified_at,
    },
    startOffset: block.offset,
    isCorrupt: false,
    // Four empty fields, as a NameNode without Kerberos sends.
    blockToken: { urlString: "AAAAAA" },
    locations: [dataNode],
    cachedLocations: [],
    storageTypes: ["DISK"],
  });
  const last = file.size === 0 ? undefined : blocksOf(file, file.size - 1, 1)[0];
  return {
    LocatedBlocks: {
      fileLength: file.size,
      isUnderConstruction: false,
      locatedBlocks: blocksOf(file, offset, length).map(locate),
      lastLocatedBlock: last ? locate(last) : null,
      isLastBlockComplete: true,
    },
  };
}

const quotas = (maxBytes = -1) => ({ quota: -1, spaceQuota: maxBytes, typeQuota: {} });

export function contentSummary({ files, folders, bytes, maxBytes }: Totals) {
  const counts = { directoryCount: folders, fileCount: files, length: bytes, spaceConsumed: bytes };
  return { ContentSummary: { ...counts, ...quotas(maxBytes), ecPolicy: "" } };
}

export function quotaUsage({ files, folders, bytes, maxBytes }: Totals) {
  return { QuotaUsage: { fileAndDirectoryCount: files + folders, spaceConsumed: bytes, ...quotas(maxBytes) } };
}

/** The client needs every member, though most are about HDFS's own protocol. */
export const serverDefaults = {
  FsServerDefaults: {
    blockSize: defaultBlockSize,
    replication: 1,
    trashInterval: 0,
    bytesPerChecksum: 512,
    checksumType: 2,
    writePacketSize: 65_536,
    fileBufferSize: 4096,
    encryptDataTransfer: false,
    keyProviderUri: "",
    defaultStoragePolicyId: 7,
  },
};
