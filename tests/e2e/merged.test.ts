// The logs of several jobs as one.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { BINARY, until, World } from "../support/world.ts";

/** Two jobs that take turns, many times within a second. */
const turns = (own, other, numbers) =>
  `for n in ${numbers}; do until [ -e ${own} ]; do sleep 0.01; done; rm ${own}; printf '\\033[1m${own} %s\\033[m\\n' $n; sleep 0.05; touch ${other}; done`;
const [PING, PONG] = [turns("ping", "pong", "1 3 5"), turns("pong", "ping", "2 4 6")];
const ALL = [1, 2, 3, 4, 5, 6].map((number) => (number % 2 ? `api    | ping ${number}` : `worker | pong ${number}`));

test("the command line merges history in its true order, and -n, --grep and --since apply to the whole", async (t) => {
  const world = await World.for(t);
  await world.cli("run", "--name", "api", PING);
  await world.cli("run", "--name", "worker", PONG);
  world.write("ping", "");
  await Promise.all(["j1", "j2"].map((id) => world.ended(id)));
  const lines = async (...args) => (await world.cli("logs", "api", "worker", ...args)).stdout.split("\n").slice(0, -1);
  assert.deepEqual(await lines(), ALL);
  assert.deepEqual(await lines("-f", "j1", "--since", "1h"), ALL);
  assert.deepEqual(await lines("-n", "3"), ALL.slice(3));
  assert.deepEqual(await lines("--grep", "[2-5]$", "-n", "2"), ["worker | 2: pong 4", "api    | 3: ping 5"]);
  assert.equal((await world.cli("logs", "api", "worker", "--grep", "absent")).code, 1);
  assert.equal((await world.cli("logs", "api", "absent")).code, 1);
  await until(async () => (await lines("--since", "1s")).length === 0);

  // A job's terminal serves as the person's.
  for (const [variable, hasColour] of [
    ["NO_COLOR=", true],
    ["NO_COLOR=1", false],
  ]) {
    const { stdout } = await world.cli("run", "--tty", "--", "env", variable, BINARY, "logs", "api", "worker");
    const raw = (await world.run("cat", [(await world.ended(stdout.trim())).log_path])).stdout;
    assert.deepEqual([raw.includes("\x1b[33mworker |\x1b[0m pong 2"), raw.includes("\x1b")], [hasColour, hasColour]);
  }
});

test("-f follows names through a restart and a crash, and ends with the last job", async (t) => {
  const world = await World.for(t);
  const [crash, end] = [world.gate("crash"), world.gate("end")];
  await world.cli("run", "--name", "api", `echo >>runs; echo run $(wc -l <runs); ${crash.passed}; rm crash; exit 3`);
  await world.cli("run", "--name", "db", `${end.passed}; printf last`);
  world.cleanups.push(() => Promise.all(["api", "db"].map((name) => world.cli("kill", name))));
  const follower = spawn(BINARY, ["logs", "-f", "api", "db"], { env: world.env, cwd: world.cwd });
  const [closed, seen] = [once(follower, "close"), { stdout: "", stderr: "" }];
  for (const stream of Object.keys(seen)) follower[stream].on("data", (chunk) => (seen[stream] += chunk));
  await until(() => seen.stdout === "api | run 1\n");
  await world.cli("restart", "api");
  await until(() => seen.stdout.endsWith("run 2\n"));
  crash.open();
  await until(() => /j3 \(api\).*code 3/.test(seen.stderr));
  await world.cli("restart", "api");
  await until(() => seen.stdout.endsWith("run 3\n"));
  await world.cli("kill", "api");
  end.open();
  assert.deepEqual([(await closed)[0], seen.stdout], [0, "api | run 1\napi | run 2\napi | run 3\ndb  | last\n"]);
});

test("/logs and Enter on marked jobs show merged logs, which follow, search and take in a restart", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t, { config: { policy: "silent" } });
  const [terminal, gate] = [await Terminal.open(world, { columns: 80, rows: 24 }), world.gate()];
  terminal.enter(`/bg -n api [ -e gate ] && echo again && exec sleep 601; ${PING}; sleep 601`);
  await terminal.sees(/j1 started/);
  terminal.enter(`/bg -n worker ${PONG}; ${gate.passed}; seq 100; sleep 602`);
  await terminal.sees(/j2 started/);
  world.write("ping", "");
  const merged = new RegExp(ALL.map((line) => `│ ${line.replace("|", "\\|")} +│`).join("\n"));
  terminal.enter("/logs api worker");
  await terminal.sees(merged);
  assert.ok(terminal.screen("-e").includes("\x1b[33mworker |"));
  terminal.press("Escape");
  await terminal.loses(/╭─/);

  terminal.press("M-j");
  await terminal.sees(/› ● j2/);
  terminal.press("Tab", "Tab", "Enter");
  await terminal.sees(merged);
  await terminal.sees(/╭─ ● api \w+ +● worker \w+ .* following/);
  gate.open();
  await terminal.sees(/worker \| 100/);
  await world.cli("restart", "api");
  await terminal.sees(/worker \| 100 .*\n│ api +\| again/);
  terminal.enter("/ping 3");
  await terminal.sees(/api +\| ping 3.*\n│ worker \| pong 4/);
});

test("/bg stop, list, ls and logs are actions, and what only looks like one is a command", async (t) => {
  const world = await World.for(t, { config: { policy: "silent" } });
  const pi = await world.pi();
  await pi.command("/bg -n api echo one; sleep 600");
  await until(async () => /1: one/.test(await pi.command("/bg logs api")));
  await pi.command("/bg -n 'my db' echo two; sleep 600");
  await until(async () => /1: two/.test(await pi.command("/bg logs my db")));
  assert.equal(await pi.command("/logs api j2"), "api   | one\nmy db | two");
  for (const word of ["list", "ls"]) assert.match(await pi.command(`/bg ${word}`), /^j2 running.*\n.*\nj1 running/);
  assert.match(await pi.command("/bg stop api"), /^j1 \(api\) killed/);
  assert.match(await pi.command("/bg stop"), /^Usage/);
  for (const line of ["ls -la", "-- stop x", "-- ls"]) await pi.command(`/bg ${line}`);
  assert.deepEqual((await world.jobs()).map((job) => job.command).slice(0, 3), ["ls", "stop x", "ls -la"]);
});
