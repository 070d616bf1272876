// Limits, Esc and notices hold, whatever is stopped, locked or slow.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { EngineClient } from "../../extension/engine/client.ts";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { lacks } from "../support/programs.ts";
import { BINARY, LINUX_ONLY, signal, until, World } from "../support/world.ts";

const exists = (world, name) => existsSync(join(world.cwd, name));

test("a result waits for a suspended Pi, however long", async (t) => {
  const world = await World.for(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  const slowly = "for i in {1..40}; do seq -f %099g 100; sleep 0.11; done";
  const from = await pi.begin(bash(`touch started; ${gate.passed}; ${slowly}; echo last; touch ended; exit 3`));
  await until(() => exists(world, "started"));
  signal(pi.child.pid, "SIGSTOP");
  world.cleanups.push(() => signal(pi.child.pid, "SIGCONT"));
  gate.open();
  await until(() => exists(world, "ended"));
  // The suspension itself is the input: it is longer than any deadline of ours.
  await delay(32_000);
  signal(pi.child.pid, "SIGCONT");
  const [{ data }] = await pi.results(from);
  assert.deepEqual([data.exit_code, data.output.length], [3, 400_005]);
});

test("locks that another process holds delay neither a time limit, nor a handoff, nor a result", {
  skip: lacks("python3"),
}, async (t) => {
  const world = await World.for(t, { config: { windowSeconds: 0.5 } });
  const locks = ["last-id", "history.lock"].map((name) => world.write(`../agent/bg-handoff/${name}`, ""));
  const hold =
    "import fcntl, sys; held = [open(p) for p in sys.argv[1:]]; [fcntl.flock(f, fcntl.LOCK_EX) for f in held]; print(flush=True); input()";
  const holder = spawn("python3", ["-c", hold, ...locks], { env: world.env });
  world.cleanups.push(() => holder.stdin.end("\n"));
  await once(holder.stdout, "data");
  const pi = await world.pi();
  assert.equal((await pi.bash("sleep 600", { timeout: 1.5 })).data.job_id, "j1");
  assert.match((await pi.told())[0], /j1 killed: timed out/);
});

const spare = async (world) => {
  await world.settled();
  return until(() => world.processes(/keep$/)[0]?.pid);
};

for (const victim of ["spare keeper", "engine"]) {
  test(`with the ${victim} stopped, a command runs, and its limit and Esc hold`, async (t) => {
    const world = await World.for(t);
    const pi = await world.pi();
    const stop = async () => {
      await pi.bash("true");
      signal(await (victim === "engine" ? pi.engine() : spare(world)), "SIGSTOP");
    };
    await stop();
    assert.match(
      (await pi.bash("echo ran; sleep 600", { timeout: 1 })).text,
      /^ran\n\s+Command timed out after 1 seconds/,
    );
    await stop();
    const from = await pi.begin(bash("sleep 600"));
    await pi.event("tool_execution_update", from);
    await pi.send({ type: "abort" });
    assert.match((await pi.results(from))[0].text, /aborted/);
    await world.gone(/sleep 600/);
    await stop();
    await pi.quit("SIGKILL");
  });
}

test("a command whose abort is there before its start never starts", async (t) => {
  const world = await World.for(t);
  const engine = new EngineClient(
    BINARY,
    () => {},
    () => {},
  );
  const hello = { agentDir: world.agentDir, tempDir: world.dir, pid: process.pid, session: "s", cwd: world.cwd };
  await engine.request("hello", { ...hello, unattended: false, siblings: [], anchors: [], overrides: [] });
  const run = {
    command: "x",
    argv: ["/bin/sh", "-c", "echo $PPID >>runs"],
    cwd: world.cwd,
    env: [],
    caller: "model",
    steered: false,
  };
  const [pid] = (await world.run("pgrep", ["-P", String(process.pid), "-f", "bg-handoff serve"])).stdout
    .split("\n")
    .map(Number);
  await engine.request("run", run);
  signal(pid, "SIGSTOP");
  await assert.rejects(engine.request("run", run, { signal: AbortSignal.abort() }), /aborted/);
  engine.close();
  assert.equal(world.read("runs").trim().split("\n").length, 1);
});

test("a keeper that is stopped under a command or a job still keeps limits, obeys a stop and ends with Pi", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi({ args: world.extension("navigation", NAVIGATION) });
  assert.match((await pi.bash("kill -STOP $PPID; sleep 600", { timeout: 1 })).text, /timed out after 1 seconds/);
  await pi.turn(
    [1, 2, 3].map((id) => call("bg_run", { command: `sleep 60${id}`, timeoutSeconds: id === 1 ? 4 : 900 })),
  );
  // The new engine is no parent of these keepers, and so isn't told that they are stopped.
  await pi.command("/do-reload");
  for (const { pid } of world.processes(/keep$/)) signal(pid, "SIGSTOP");
  assert.equal((await pi.tool("bg_kill", { taskId: "j2" })).data.reason, "stopped_by_agent");
  assert.match((await pi.told())[0], /j1 killed: timed out/);
  await pi.quit("SIGKILL");
});

test("an ending is told though the engine was stopped while Pi was idle", async (t) => {
  const world = await World.for(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  await pi.tool("bg_run", { command: gate.passed });
  signal(await pi.engine(), "SIGSTOP");
  gate.open();
  assert.match((await pi.told())[0], /j1 completed/);
});

test("Esc ends a slow read, and the engine's work on it", LINUX_ONLY, async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  await pi.tool("bg_run", {
    command: "yes '✔ a test that passed, with a long and wordy title (3 ms)' | head -350000; sleep 600",
  });
  await until(async () => (await world.jobs())[0].lines === 350_000);
  const engine = await pi.engine();
  const isBusy = async () => (await world.run("ps", ["-L", "-o", "stat=", "-p", String(engine)])).stdout.includes("R");
  const slow = "(?:.{0,90}\\b){20}\\p{Lu}{2}";
  for (const step of [
    call("bg_wait_for_task", { taskId: "j1", until: slow }),
    call("bg_logs", { taskId: "j1", grep: slow }),
  ]) {
    const from = await pi.begin(step);
    await pi.event("tool_execution_start", from);
    await until(isBusy);
    await pi.send({ type: "abort" });
    assert.ok((await pi.results(from))[0].isError);
    await until(async () => !(await isBusy()));
  }
});

test("a log of far cursor moves gets its notice", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  await pi.tool("bg_run", { command: "yes $'\\e[999Cx' | head -c 60000000; echo 'error: boom'; exit 1" });
  assert.match((await pi.told())[0], /error: boom$/);
});

test("when the wall clock goes back an hour, an ending and a timer still wake the model", async (t) => {
  const world = await World.for(t);
  const clock = `globalThis.clock ??= { real: Date.now, ahead: 3_600_000 };
    Date.now = () => clock.real() + clock.ahead;
    pi.registerCommand("back", { handler: async () => { clock.ahead -= 3_600_000; } });`;
  const [pi, gate] = [await world.pi({ args: world.extension("clock", clock + NAVIGATION) }), world.gate()];
  await pi.turn(call("bg_run", { command: gate.passed }), call("bg_wait", { seconds: 3 }));
  await pi.command("/back");
  await pi.command("/do-reload");
  await until(() => /wait of 3s is over/.test(world.model.requests.at(-1).fresh));
  await pi.idle();
  await pi.command("/back");
  gate.open();
  await until(() => /j1 completed/.test(world.model.requests.at(-1).fresh));
});

test("commands that can't become jobs at once still run side by side", async (t) => {
  const world = await World.for(t, { config: { windowSeconds: 0 } });
  writeFileSync(world.store, "");
  const meet = "echo >>here; until [ $(wc -l <here) = 3 ]; do sleep 0.05; done; echo met";
  const results = await (await world.pi()).turn([bash(meet), bash(meet), bash(meet)]);
  assert.deepEqual(
    results.map((result) => result.text.split("\n")[0]),
    ["met", "met", "met"],
  );
});

test("a restart that could not start its job stops nothing", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const { pid } = (await pi.tool("bg_run", { command: "exec sleep 600" })).data;
  rmSync(world.store, { recursive: true });
  writeFileSync(world.store, "");
  const { text } = await pi.tool("bg_run", { command: "exec sleep 600", restart: true });
  assert.match(text, /^Nothing was stopped or started: the job store .* cannot be written/);
  assert.deepEqual(
    world.processes(/^sleep/).map((left) => left.pid),
    [pid],
  );
});
