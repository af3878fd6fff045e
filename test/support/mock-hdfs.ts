import { posix } from "node:path";
import { scriptedServer } from "./scripted-server.ts";

const thrown = (status: number, exception: string) => ({ status, body: { RemoteException: { exception } } });

/**
 * Two NameNodes of one file system, for one test. Every file is ana's, and a path that has "private" in it is closed to
 * others. A listing comes two entries at a time. `onOpen` may answer in a file's place.
 */
export async function mockHdfs(files: Record<string, string>) {
  const hdfs = { files, active: 1, opened: [], onOpen: (_path, _response): unknown => undefined };
  const namesIn = (folder: string) => {
    const below = Object.keys(files).filter((path) => path.startsWith(posix.join(folder, "/")));
    return [...new Set(below.map((path) => posix.relative(folder, path).split("/")[0]))].sort();
  };
  const statusOf = (path: string) => ({
    type: path in files ? "FILE" : "DIRECTORY",
    length: Buffer.byteLength(files[path] ?? ""),
    modificationTime: 1000,
    permission: posix.basename(path).includes("private") ? "700" : "755",
  });
  const nameNode = (index: number) =>
    scriptedServer((request, response) => {
      if (hdfs.active !== index) return thrown(403, "StandbyException");
      const { pathname, searchParams: query } = new URL(request.url, "http://localhost");
      const path = posix.resolve(decodeURIComponent(pathname).replace("/webhdfs/v1", ""));
      if (!(path in files) && namesIn(path).length === 0) return thrown(404, "FileNotFoundException");
      if (query.get("op") === "GETFILESTATUS") return { body: { FileStatus: statusOf(path) } };
      if (path.includes("private") && query.get("user.name") !== "ana") return thrown(403, "AccessControlException");
      if (query.get("op") === "OPEN") {
        hdfs.opened.push(path);
        return hdfs.onOpen(path, response) ?? { body: files[path].slice(Number(query.get("offset"))) };
      }
      const names = namesIn(path).filter((name) => name > (query.get("startAfter") ?? ""));
      const FileStatus = names.slice(0, 2).map((name) => ({ ...statusOf(posix.join(path, name)), pathSuffix: name }));
      const remainingEntries = names.length - FileStatus.length;
      return { body: { DirectoryListing: { partialListing: { FileStatuses: { FileStatus } }, remainingEntries } } };
    });
  const nameNodes = [await nameNode(0), await nameNode(1)];
  return Object.assign(hdfs, { nameNodes, urls: nameNodes.map(({ url }) => url) });
}
