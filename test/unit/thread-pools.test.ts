import { expect, test } from "vitest";
import { withJvmSize } from "../../src/agent/containers/thread-pools.ts";

const option = "-XX:ActiveProcessorCount=1";

function sized(command, { env = {}, image = undefined, variables = {}, ...more } = {}) {
  const order = { resources: { milliCpu: 500 }, launch: { command, env }, ...more };
  const result = withJvmSize(order, image, [variables]);
  return { ...result.order.launch.command, ...result.image };
}

// The option belongs at each @.
test.for([
  "java@ -jar app.jar",
  'cd "my app" && A="b c" exec "$JAVA_HOME/bin/java"@ -cp $(hadoop classpath) Main',
  "# it's a script\nset -e\njava@ One 2>&1 | tee log\njava@ \\\n  Two",
  "{{JAVA_HOME}}/bin/java@ -server -Xmx1024m 'a; java b' 1><LOG_DIR>/stdout",
  'LD_LIBRARY_PATH=\\"/a b:$LD_LIBRARY_PATH\\" $JAVA_HOME/bin/java@ Main',
  "echo java is \\\n java here; javac A.java; myjava x",
  'echo "a; java b" \\"c; java d\\"',
  'A="x java y" run',
  "cat <<END\njava is data\nEND",
  "languages=(\njava go\n)",
  'echo "$(echo "a; java b")"',
  "case $1 in\njava | go) run ;; esac",
  "[[ -n $a &&\njava == $b ]]",
])("only a java that the shell runs is told its size: %j", (marked) => {
  expect(sized({ kind: "shell", text: marked.replaceAll("@", "") }).text).toBe(marked.replaceAll("@", ` ${option}`));
});

test("so is one in a list of words, or in an image's own command", () => {
  const argv = (...argv) => sized({ kind: "argv", argv }).argv;
  expect(argv("/usr/bin/java", "Main")).toEqual(["/usr/bin/java", option, "Main"]);
  expect(argv("sh", "-c", "java Main")).toEqual(["sh", "-c", `java ${option} Main`]);
  expect(argv("echo", "java", "Main")).toEqual(["echo", "java", "Main"]);
  const own = (entrypoint, cmd) => sized({ kind: "entrypoint", args: [] }, { image: { entrypoint, cmd } });
  expect(own(["java", "-jar"], ["a.jar"])).toMatchObject({ entrypoint: ["java", option, "-jar"], cmd: ["a.jar"] });
  expect(own(["/entrypoint.sh"], ["java", "Main"]).cmd).toEqual(["java", option, "Main"]);
  expect(own(["generate"], ["java", "client"]).cmd).toEqual(["java", "client"]);
});

test("a size in a variable stands, and so does a quota", () => {
  const own = { JAVA_TOOL_OPTIONS: "-XX:ActiveProcessorCount=8" };
  for (const setting of [{ env: own }, { variables: own }, { hardCpuLimit: true }])
    expect(sized({ kind: "shell", text: "java Main" }, setting).text).toBe("java Main");
});
