import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { BINARY, until, World } from "../support/world.ts";

test("run, ls, logs and wait work with no Pi", async (t) => {
  const world = await World.for(t);
  assert.equal((await world.cli("ls", "--json")).stdout, "[]\n");
  assert.equal((await world.cli("run", "--", "printf", "\\033[1m%s\\n", "a b", "$HOME; c")).stdout, "j1\n");
  await world.cli("run", "seq 100000; exit 7");
  await world.cli("run", "kill -SEGV $$");
  const codes = await Promise.all(["j1", "J2", "3"].map(async (id) => (await world.cli("wait", id)).code));
  assert.deepEqual(codes, [0, 7, 139]);
  assert.match(
    (await world.cli("ls")).stdout,
    /^ID +STATUS.*\nj3 +failed +exit 139.*\nj2 +failed +exit 7 .* seq 100000; exit 7\nj1 +completed/,
  );
  assert.equal((await world.cli("logs", "j1")).stdout, "a b\n$HOME; c\n");
  assert.equal((await world.cli("logs", "j2", "-n", "2")).stdout, "99999\n100000\n");
  assert.equal((await world.cli("logs", "j2", "--grep", "^5+$", "-n", "2")).stdout, "5555: 5555\n55555: 55555\n");
  assert.equal((await world.cli("logs", "j2", "--grep", "x")).code, 1);
  const closedPipe = await world.run("bash", ["-o", "pipefail", "-c", '"$0" logs j2 | head -1', BINARY]);
  assert.deepEqual(closedPipe, { code: 0, stdout: "1\n", stderr: "" });
});

test("a second terminal follows and stops a job of a running Pi", async (t) => {
  const world = await World.for(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  await pi.tool("bg_run", { command: `echo one; printf 1/2; ${gate.passed}; printf '\\r2/2\\nend'; sleep 600` });
  const follower = spawn(BINARY, ["logs", "-f", "j1"], { env: world.env });
  const [closed, chunks] = [once(follower, "close"), []];
  follower.stdout.on("data", (chunk) => chunks.push(chunk));
  await until(() => chunks.join("") === "one\n");
  gate.open();
  await until(() => chunks.join("") === "one\n2/2\n");
  const [waited, killed] = await Promise.all([world.cli("wait", "j1"), world.cli("kill", "j1")]);
  assert.deepEqual([waited.code, killed.code, (await closed)[0], chunks.join("")], [143, 0, 0, "one\n2/2\nend\n"]);
  assert.match((await pi.told())[0], /stopped by the user/);
});

test("explain, completions, help and errors", async (t) => {
  const world = await World.for(t);
  const { kind, patience_seconds, reason } = JSON.parse(
    (await world.cli("explain", "--json", "cd web && CI=1 npx vite")).stdout,
  );
  assert.deepEqual([kind, patience_seconds, reason], ["endless", 10, "it is a known server or watcher"]);
  assert.match((await world.cli("explain", "cargo", "build", "--release")).stdout, /kind: +slow.*\npatience: 2s\n/);
  assert.match((await world.cli("completions", "zsh")).stdout, /#compdef bg-handoff/);
  assert.match((await world.cli("wait", "--help")).stdout, /124 if it timed out/);
  assert.deepEqual(await world.cli("logs", "j7"), {
    code: 1,
    stdout: "",
    stderr: 'bg-handoff: There is no job "j7". There are no jobs.\n',
  });
  assert.equal((await world.cli("logs")).code, 2);
});

test("names, restart, send, attach, --running, --since and search", async (t) => {
  const world = await World.for(t);
  const logs = async (...args) => (await world.cli("logs", ...args)).stdout;
  await world.cli("run", "echo Error: old");
  await world.cli("wait", "j1");
  await world.cli("run", "--name", "ask", "--tty", 'echo Error: new; while read -r line; do echo "got $line"; done');
  world.cleanups.push(() => world.cli("kill", "ask"));
  assert.equal((await world.cli("restart", "ask")).stdout, "j3\n");
  await until(async () => (await logs("ask")) === "Error: new\n");
  const [header, row, ...rest] = (await world.cli("ls", "--running")).stdout.trimEnd().split("\n");
  assert.match(header, /NAME.*STARTED.*DIRECTORY/);
  assert.deepEqual([/^j3 +running.* ask .*project/.test(row), rest], [true, []]);

  await world.run("bash", ["-c", 'echo one | "$0" send ask', BINARY]);
  await until(async () => /got one/.test(await logs("ask")));
  assert.match((await world.cli("search", "^Error")).stdout, /j1.*1: Error: old/);
  assert.equal((await world.cli("search", "absent")).code, 1);
  assert.match(await logs("ask", "--since", "10m"), /Error: new[\s\S]*got one/);
  await until(async () => (await logs("ask", "--since", "1s")) === "");
  assert.equal((await world.cli("logs", "ask", "--since", "soon")).code, 2);

  // One job's terminal serves as the person's.
  await world.cli("run", "--name", "viewer", "--tty", "--", BINARY, "attach", "ask");
  await until(async () => /got one/.test(await logs("viewer")));
  await world.run("bash", ["-c", 'echo two | "$0" send viewer', BINARY]);
  await until(async () => /got two/.test(await logs("viewer")));
  await world.run("bash", ["-c", 'printf "\\035" | "$0" send viewer', BINARY]);
  assert.equal((await world.cli("wait", "viewer")).code, 0);
  assert.equal((await world.jobs()).find((job) => job.id === "j3").status, "running");
});
