// A command that ends in the foreground gives what Pi's own tool gives.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash } from "../support/model.ts";
import { LINUX_ONLY, until, World } from "../support/world.ts";

const FULL_OUTPUT = /\/[\w/.-]{1,200}\/pi-bash-[0-9a-f]{16}\.log/g;
const repeat = (character, count) => `head -c ${count} /dev/zero | tr '\\0' ${character}`;

/** The same for equal results: a file's name becomes a hash of its content, and times and session ids go. */
function comparable({ durationMs: _, ...result }) {
  const hash = (path) => (existsSync(path) ? createHash("sha1").update(readFileSync(path)).digest("hex") : "none");
  const json = JSON.stringify(result, (key, value) => (key === "wall_time_seconds" ? typeof value : value));
  return JSON.parse(json.replace(FULL_OUTPUT, hash).replace(/(PI_SESSION_\w+=)[^\\]+/g, "$1"));
}

async function compare(world, calls, before = () => {}, options = {}) {
  const [ours, builtIn] = await Promise.all([world.pi(options), world.pi({ ...options, extension: null })]);
  before();
  const [actual, expected] = [await ours.turn(...calls), await builtIn.turn(...calls)];
  assert.equal(actual.length, calls.length);
  for (const [index, { args }] of calls.entries()) {
    assert.deepEqual({ args, ...comparable(actual[index]) }, { args, ...comparable(expected[index]) });
  }
  return actual;
}

test("results equal the built-in tool's", async (t) => {
  const world = await World.for(t);
  const commands = [
    ...["true", "", "echo hi", "printf hi", "echo; echo", "exit 3", "echo out; exit 255", "nosuchcommand", "if"],
    ...[
      "kill -TERM $$",
      "echo x; kill -KILL $$",
      "kill -SEGV $$",
      "echo err >&2",
      "cat; echo $?",
      "exec >&- 2>&-; sleep 0.2",
    ],
    ...[
      "seq 1999",
      "seq 2000",
      "seq 2001",
      "seq 2000; printf x",
      "seq 3000; exit 1",
      "seq 40000",
      "seq 400000",
      "yes '' | head -3000",
    ],
    ...[51199, 51200, 51201, 204800, 204801, 1048576, 1048577, 5000000].map((count) => repeat("x", count)),
    ...[51199, 51200, 900000].map((count) => `${repeat("x", count)}; echo`),
    `${repeat("x", 900000)}; printf '\\nshort\\n'`,
    `yes $(${repeat("y", 99)}) | head -512`,
    `yes $(${repeat("y", 99)}) | head -513`,
    ...[
      "echo é漢😀",
      "printf 'caf\\303'; sleep 0.2; printf '\\251\\n'",
      "printf 'a\\377\\300b\\0\\342\\202'",
      "printf '\\357\\273\\277bom'",
    ],
    ...["yes 漢😀 | tr -d '\\n' | head -c 1500001", "yes é | head -30000", repeat("'\\377'", 20000)],
    "printf '\\033[31mred\\033[0m\\rover\\r\\n\\342\\200\\250'",
    "echo \ud800",
    "echo a\0b",
    "env | sort | grep -v ^_=",
    'pwd; umask; echo "$0 $# $SHLVL"; ulimit -a; [ -t 0 ] || [ -t 1 ] || echo no terminal',
    "trap; yes | head -1; echo ${PIPESTATUS" + "[0]}",
    "grep -E '^Sig(Ign|Blk)' /proc/self/status; readlink /proc/self/fd/0",
    "test $(ps -o pgid= -p $$) = $$",
  ];
  const timeouts = [5, 0, -1, 2147483.647, 2147484, "7", null].map((timeout) => bash("echo ok", { timeout }));
  const expiring = [bash("echo before; sleep 600", { timeout: 1.5 }), bash("seq 5000; sleep 600", { timeout: 1.5 })];
  await compare(world, [
    ...commands.map((command) => bash(command)),
    ...timeouts,
    ...expiring,
    bash("echo ok", { wait: true }),
  ]);
  assert.deepEqual(readdirSync(world.store), ["passed"], "the foreground writes nothing to the store");
  assert.deepEqual(
    readdirSync(world.env.TMPDIR).filter((name) => /^pi-bash.*\.log\./.test(name)),
    [],
  );
});

test("a command inherits the descriptors that Pi has now, not those it had at its start", LINUX_ONLY, async (t) => {
  const world = await World.for(t);
  const args = world.extension(
    "closer",
    'pi.on("input", () => closeSync(41));',
    'import { closeSync } from "node:fs";',
  );
  const wrapper = ["bash", "-c", 'exec "$@" 40</dev/null 41</dev/null', "-"];
  const [{ text }] = await compare(world, [bash("ls /dev/fd/")], undefined, { args, wrapper });
  assert.ok(/^40$/m.test(text) && !/^41$/m.test(text), text);
});

test("the command prefix and a shell path with ~ act as in the built-in tool", async (t) => {
  const world = await World.for(t, {
    settings: { shellCommandPrefix: "export GREETING=hello", shellPath: "~/myshell" },
  });
  chmodSync(world.write("../myshell", '#!/bin/sh\necho "my shell: $1"; exec /bin/sh "$@"\n'), 0o755);
  const [result] = await compare(world, [bash("echo $GREETING")]);
  assert.equal(result.text, "my shell: -c\nhello\n");
});

test("a missing shell or directory gets the built-in tool's error", async (t) => {
  const [noShell] = await compare(await World.for(t, { settings: { shellPath: "/no/such/shell" } }), [bash("true")]);
  assert.match(noShell.text, /shell path not found/);
  const world = await World.for(t);
  const [noDirectory] = await compare(world, [bash("true")], () => rmSync(world.cwd, { recursive: true }));
  assert.match(noDirectory.text, /Working directory does not exist/);
});

test("output streams, and Esc kills the command with its children", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const from = await pi.begin(bash("trap '' TERM; echo early; (sleep 601 &); sleep 602"));
  await pi.event((event) => event.partialResult?.content[0]?.text === "early\n", from);
  await until(() => world.processes(/^sleep 60/).length === 2);
  await pi.send({ type: "abort" });
  const [result] = await pi.results(from);
  assert.deepEqual([result.text, result.isError], ["early\n\n\nCommand aborted", true]);
  assert.deepEqual(world.processes(/sleep 60/), []);
});

test("a command past the system's limit names the error, and a temp folder that is gone loses no result", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  assert.match((await pi.bash(`: ${"x".repeat(3_000_000)}`)).text, /too long.*E2BIG/);
  rmSync(join(world.dir, "tmp"), { recursive: true });
  assert.match(
    (await pi.bash("seq 100000")).text,
    /100000\n\n\[Showing lines 98001-100000 of 100000\. Could not save the full output: No such/,
  );
});

test("a Node process leaves the other stream blocking, and loses no more at its exit", LINUX_ONLY, async (t) => {
  const world = await World.for(t);
  const isBlocking = `process.exitCode = parseInt(/flags:\\s*(\\d+)/.exec(fs.readFileSync("/proc/self/fdinfo/1"))[1], 8) & 0o4000 ? 1 : 0`;
  const results = await compare(world, [
    bash(`node -e 'process.stderr; ${isBlocking}'`),
    bash(`node -e 'console.log(".".repeat(99).concat("\\n").repeat(1400) + "summary"); process.exit(1)'`),
  ]);
  assert.ok(!results[0].isError, results[0].text);
  assert.match(results[1].text, /summary/);
});
