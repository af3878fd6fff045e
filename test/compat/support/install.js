import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";

// Plain JavaScript, so that the benchmarks can use it without a loader.

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "creel-compat");

/** Runs a program to its end and returns its standard output. A failure shows all that it printed. */
export async function runProgram(program, args, cwd) {
  try {
    return (await promisify(execFile)(program, args, { cwd, maxBuffer: 64 * 1024 * 1024, timeout: 840_000 })).stdout;
  } catch (error) {
    if (error.code === "ENOENT") throw new Error(`This needs ${program} on the PATH`);
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

/** Fills a folder once for each list of packages. It gets its name last, so a broken install is never reused. */
export async function installOnce(name, packages, fill) {
  const folder = join(cache, `${name}-${createHash("sha256").update(packages.join()).digest("hex").slice(0, 12)}`);
  if (existsSync(folder)) return folder;
  await mkdir(cache, { recursive: true });
  const draft = await mkdtemp(`${folder}.draft-`);
  try {
    await chmod(draft, 0o755); // Some tests run the programs under another account.
    await fill(draft, folder);
    await rename(draft, folder);
  } catch (error) {
    if (!existsSync(folder)) throw error; // Otherwise another run got there first.
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return folder;
}

/** Installs `group:artifact:version` packages with all that they need, and returns a class path. */
export async function installFromMaven(name, packages) {
  const dependencies = packages.map((coordinates) => {
    const [group, artifact, version] = coordinates.split(":");
    return `<dependency><groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version></dependency>`;
  });
  const pom = `<project>
    <modelVersion>4.0.0</modelVersion><groupId>creel</groupId><artifactId>${name}</artifactId><version>0</version>
    <dependencies>${dependencies.join("")}</dependencies>
  </project>`;
  const folder = await installOnce(name, packages, async (draft) => {
    await writeFile(join(draft, "pom.xml"), pom);
    const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
    await runProgram("mvn", ["--batch-mode", "--quiet", goal, "-DoutputDirectory=lib"], draft);
  });
  // Sorted, because Java expands a wildcard in no fixed order, and the first jar to offer a service wins.
  const jars = (await readdir(join(folder, "lib"))).sort();
  return jars.map((jar) => join(folder, "lib", jar)).join(delimiter);
}

/** Installs packages into a virtual environment, and returns its Python. Run their scripts with `python -m`. */
export async function installFromPyPI(name, packages) {
  const python = (folder) => join(folder, "bin", "python");
  const folder = await installOnce(name, packages, async (draft) => {
    await runProgram("python3", ["-m", "venv", draft]);
    await runProgram(python(draft), ["-m", "pip", "install", "--quiet", ...packages]);
  });
  return python(folder);
}

/** Returns a folder from which pip can install these packages with no network. */
export function buildWheels(name, packages) {
  return installOnce(name, packages, async (draft) => {
    await runProgram(await installFromPyPI("pip", ["wheel"]), ["-m", "pip", "wheel", "--quiet", ...packages], draft);
  });
}

/** Where the Python that `installFromPyPI` has returned keeps a package's files. */
export async function packageFolder(python, name) {
  const packages = await runProgram(python, ["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]);
  return join(packages.trim(), name);
}

/** Installs packages such as `minio-server=2025.01.20.14.49.07`, and returns the folder that has their programs. */
export async function installFromCondaForge(name, packages) {
  const folder = await installOnce(name, packages, async (draft, folder) => {
    // Packages have their own path written into them, which must be the one that they will have after the rename.
    const place = ["--prefix", join(draft, "env"), "--relocate-prefix", join(folder, "env")];
    const source = ["--override-channels", "--channel", "conda-forge"];
    await runProgram("micromamba", ["create", "--yes", "--quiet", ...place, ...source, ...packages]);
  });
  return join(folder, "env", "bin");
}

/** Builds the Go program in this folder, without the optimiser, which takes minutes over generated code. Returns its path. */
export async function buildWithGo(name, source) {
  const files = await Promise.all(["go.sum", "main.go"].map((file) => readFile(join(source, file), "utf8")));
  const folder = await installOnce(name, files, async (draft) => {
    await runProgram(
      "go",
      ["build", "-buildvcs=false", "-gcflags=github.com/...=-N -l", "-o", join(draft, name)],
      source,
    );
  });
  return join(folder, name);
}

/** Unpacks a Debian package or a list of them. Installing could start a service. Returns the folder with the programs. */
export async function unpackFromDebian(names) {
  const packages = [names].flat();
  const folder = await installOnce(`${packages[0]}-deb`, packages, async (draft) => {
    await runProgram("apt-get", ["download", ...packages], draft);
    for (const file of await readdir(draft)) await runProgram("dpkg-deb", ["--extract", file, "."], draft);
  });
  return join(folder, "usr", "bin");
}
