/** Bounds on what callers may send. docs/reference/limits.md states each of them. */
export const limits = {
  bodyBytes: 4 * 1024 * 1024,
  rpcFrameBytes: 16 * 1024 * 1024,
  diagnosticsBytes: 64 * 1024,
  nesting: 32,
  yamlAliases: 100,
  /** Above what the most variables or words that fit in a launch need, and few enough for a heap of 512 MiB. */
  yamlTokens: 750_000,
  /** Of any one list in a file or a request. The most words that fit in a launch are fewer. */
  listItems: 120_000,
  hadoopIncludes: 100,
  hadoopSiblings: 5000,
  instances: 100_000,
  gangInstances: 10_000,
  retries: 1000,
  files: 5000,
  mounts: 100,
  /** Of one instance. */
  outputFiles: 100_000,
  outputPathBytes: 2048,
  notKeptListed: 100,
  declaredOutputs: 100,
  dependencies: 100,
  columns: 1000,
  /** As JSON. They have to fit in one request, beside the rest of their job. */
  rowsBytes: 3.5 * 1024 * 1024,
  /** Of a gang that is told its members' addresses, which have to fit in one variable. */
  gangPeers: 1000,
  /** A file's URL or path. A signed URL can be long. */
  sourceBytes: 16 * 1024,
  archiveMembers: 1_000_000,
  unpackedBytes: 256 * 1024 ** 3,
  /** An image's layers together are also held to the two limits above. */
  imageLayers: 256,
  /** Of all the paths and link targets in an image's layers, which are merged in memory. */
  imagePathBytes: 256 * 1024 * 1024,
  /** Of an image's index, its manifest and its config, each. */
  imageDocumentBytes: 4 * 1024 * 1024,
  /** Of one instance, in a row. Then the cause is more likely the job, such as files that fit on no disk. */
  falseStarts: 8,
  logFiles: 1000,
  uploadBytes: 64 * 1024 ** 3,
  /** Linux refuses a single argument or variable above 128 KiB. */
  wordBytes: 120 * 1024,
  /** Linux allows a command and its environment 2 MiB together, and Creel adds variables of its own. */
  launchBytes: 1024 * 1024,
  /** The time that bash takes to start a program grows with the square of this number, and is half a second here. */
  variables: 10_000,
  nameLength: 1024,
  tags: 100,
  tagLength: 256,
  userLength: 128,
  secretNameLength: 128,
  secretBytes: 64 * 1024,
  secretsOfUser: 100,
  /** Of one container. With `launchBytes`, it stays below what Linux allows a command and its environment. */
  jobSecretBytes: 512 * 1024,
  cacheEntries: 200_000,
  issuedIds: 100_000,
  jobs: 50_000,
  jobsOfUser: 10_000,
  /** Of one job: those that are kept, and those that wait for an earlier run. */
  jobVersions: 10,
  jobRuns: 50,
  queuedRuns: 10,
  /** Of the applications that wait or run, and of the versions that named jobs keep. */
  liveSpecBytes: 1024 ** 3,
  /** That wait or run. */
  liveApps: 100_000,
  /** Of one flow, which is one caller and kind of request: those that wait for their turn, and those that wait or are being answered. */
  waitingRequestsOfFlow: 1000,
  openRequests: 10_000,
  /** Of all callers. */
  waitingRequests: 10_000,
  requestWaitMs: 5000,
  /** New connections that have been taken from the kernel, and wait to be read. */
  waitingConnections: 4096,
  connectionWaitMs: 5000,
  /** Requests that the proxy has passed on to AMs, and whose answers are not complete. */
  proxied: 1000,
  proxiedOfUser: 200,
  /** Through all exposed ports together. */
  exposedConnections: 6000,
  /** For one instance to accept such a connection, and for any to. */
  exposedConnectMs: 2000,
  exposedWaitMs: 10_000,
  /** Commands that run inside containers, or whose ticket has not been used yet. */
  execs: 1000,
  execsOfNode: 128,
  execsOfUser: 32,
  /** Of one such command. Linux must also have room for the job's variables and secrets. */
  execBytes: 256 * 1024,
  listedApps: 10_000,
  fileNameBytes: 255,
  pathBytes: 4096,
  pathDepth: 256,
  pools: 100,
  /** Of one pool. */
  pods: 10_000,
  listedFiles: 100_000,
  /** Of one AM: its asks, the hosts and racks that they name together, and its blacklist. */
  asks: 10_000,
  askedPlaces: 50_000,
  blacklist: 10_000,
  /** Of one framework: tasks that are live, or whose end it has not acknowledged. */
  tasks: 100_000,
  /** Mesos' own, for the ids of tasks. */
  mesosIdLength: 255,
  taskPorts: 2000,
  /** That wait for a framework to read them. */
  unreadEvents: 300_000,
} as const;

/** YARN's default, for an application that asks for no number of its own. */
export const defaultAmAttempts = 2;
