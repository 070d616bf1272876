import assert from "node:assert/strict";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { LINUX_ONLY, LISTENER, signal, until, World } from "../support/world.ts";

async function start(t, options = {}) {
  const world = await World.for(t, options);
  return [world, await world.pi({ args: world.extension("navigation", NAVIGATION) }), world.gate()];
}

test("jobs outlast a reload, and an ending in its midst wakes the model once", async (t) => {
  const world = await World.for(t);
  const gate = world.gate();
  const endMidway = `pi.on("session_shutdown", ({ reason }) => { if (reason === "reload") execSync("touch gate; ${join(import.meta.dirname, "../../target/release/bg-handoff")} wait j1"); });`;
  const pi = await world.pi({
    args: world.extension("navigation", NAVIGATION + endMidway, 'import { execSync } from "node:child_process";'),
  });
  await pi.turn(
    call("bg_run", { command: `${gate.passed}; echo over` }),
    call("bg_run", { command: "echo seen; sleep 600" }),
  );
  await until(async () => (await pi.tool("bg_logs", { taskId: "j2" })).text.includes("1: seen"));
  await pi.command("/do-reload");
  await pi.told();
  assert.match(world.model.requests.at(-1).fresh, /j1 completed[\s\S]*1: over/);
  assert.match((await pi.tool("bg_logs", { taskId: "j2" })).text, /j2 running.*no new output/);
  assert.deepEqual(await pi.toldIds(), ["j1"]);
});

test("an ending is told to its own session on the return to it, without a turn, and to no other", async (t) => {
  const [world, pi, gate] = await start(t);
  await pi.tool("bg_run", { command: gate.passed });
  const sessionPath = await pi.sessionFile();
  await pi.send({ type: "new_session" });
  assert.match((await pi.tool("bg_status", {})).text, /j1 running for \S+ \(another session\)/);
  gate.open();
  await world.ended("j1");
  assert.deepEqual(await pi.toldIds(), []);
  assert.equal((await pi.tool("bg_status", {})).text, "There are no jobs.");
  const requests = world.model.requests.length;
  await pi.send({ type: "switch_session", sessionPath });
  await pi.told();
  assert.equal(world.model.requests.length, requests);
  assert.deepEqual(await pi.toldIds(), ["j1"]);
});

test("each fork and branch that holds a job's start is told once, and no other", async (t) => {
  const [world, pi, gate] = await start(t);
  await pi.turn("before");
  const before = (await pi.entries()).at(-1).id;
  await pi.tool("bg_run", { command: gate.passed });
  const [after, sessionPath] = [(await pi.entries()).at(-1).id, await pi.sessionFile()];
  await pi.send({ type: "clone" });
  gate.open();
  await pi.told();
  assert.deepEqual(await pi.toldIds(), ["j1"]);

  await pi.send({ type: "switch_session", sessionPath });
  const timesTold = async () => {
    await pi.turn("ok");
    await pi.turn("ok");
    return JSON.stringify(world.model.requests.at(-1).body.messages).split("j1 completed").length - 1;
  };
  assert.equal(await timesTold(), 1);
  await pi.command(`/do-tree ${before}`);
  assert.equal(await timesTold(), 0);
  await pi.command(`/do-tree ${after}`);
  assert.equal(await timesTold(), 1);
});

test("onSessionChange: stop ends jobs before the next session starts", async (t) => {
  const [world, pi] = await start(t, { config: { onSessionChange: "stop" } });
  await pi.tool("bg_run", { command: "sleep 600" });
  await pi.send({ type: "new_session" });
  assert.deepEqual([world.processes(/sleep/), (await world.jobs())[0].reason], [[], "stopped_with_session"]);
});

test("after a compaction the model is reminded of running jobs, and not told again of ended ones", async (t) => {
  const [world, pi] = await start(t, { settings: { compaction: { keepRecentTokens: 1 } } });
  await pi.turn(call("bg_run", { command: "true" }), call("bg_run", { command: "sleep 180" }));
  await pi.told();
  await pi.turn("more");
  await pi.send({ type: "compact" });
  await pi.command("/do-reload");
  assert.match((await pi.tool("bg_status", { taskId: "j2" })).text, /j2 running/);
  const context = JSON.stringify(world.model.requests.at(-1).body.messages);
  assert.match(context, /These jobs were running[^"]*j2 `sleep 180`/);
  assert.doesNotMatch(context, /j1/);
  assert.deepEqual(await pi.toldIds(), ["j1"]);
});

for (const how of ["SIGTERM", "SIGHUP", "SIGKILL"]) {
  test(`${how} to Pi stops every job and foreground command, and a resumed session is told`, async (t) => {
    const [world, pi] = await start(t);
    const stubborn = "echo beat; trap '' TERM; setsid sleep 601 & (sleep 602 &); sleep 603";
    await pi.begin(call("bg_run", { command: stubborn }), bash("sleep 604 &"), bash("sleep 605"));
    await until(() => world.processes(/^sleep 60/).length === 5);
    const session = await pi.sessionFile();
    await pi.quit(how);
    await world.gone(/./);
    const requests = world.model.requests.length;
    const resumed = await world.pi({ args: ["--session", session] });
    assert.match((await resumed.told())[0], /j1 killed: stopped with Pi[\s\S]*1: beat/);
    assert.equal(world.model.requests.length, requests);
    assert.deepEqual(await resumed.toldIds(), ["j1", "j2"]);
  });
}

test("detached jobs and nohup leftovers outlive Pi, and only a dead owner's are adopted", async (t) => {
  const [world, pi, gate] = await start(t);
  const [, left] = await pi.turn(
    call("bg_run", { command: `${gate.passed}; echo done`, detach: true }),
    bash("nohup sleep 600 >/dev/null 2>&1 &"),
  );
  assert.match(left.text, /job j2; it is detached/);
  const args = ["--session", await pi.sessionFile()];
  const second = await world.pi({ args });
  assert.match((await second.tool("bg_status", { taskId: "j1" })).text, /j1 running/);
  assert.equal(world.record("j1").owner.pid, pi.child.pid);
  await Promise.all([pi.quit("SIGKILL"), second.quit()]);

  const heir = await world.pi({ args });
  await until(() => world.record("j1").owner.pid === heir.child.pid);
  gate.open();
  assert.match((await heir.told())[0], /j1 completed/);
  await heir.quit();
  assert.equal(world.processes(/^sleep 600/).length, 1);
  assert.equal((await world.cli("kill", "j2")).code, 0);
});

test("of two Pis on one session, only the owner tells", async (t) => {
  const [world, pi, gate] = await start(t);
  await pi.tool("bg_run", { command: gate.passed });
  const second = await world.pi({ args: ["--session", await pi.sessionFile()] });
  gate.open();
  await pi.told();
  await second.until(() => second.footer() === "bg ✓1");
  assert.deepEqual(await second.toldIds(), []);
});

for (const mode of [["-p"], ["--mode", "json"]]) {
  test(`pi ${mode.join(" ")} stays for a job and a wait, but not for a server or a leftover`, async (t) => {
    const world = await World.for(t);
    const gate = world.gate();
    const leaveEarly = () => {
      setImmediate(gate.open);
      return "early answer";
    };
    const servers = [
      call("bg_run", { command: LISTENER }),
      call("bg_run", { command: "tail -f /dev/null" }),
      bash("sleep 600 &"),
    ];
    world.model.script.push(
      call("bg_run", { command: `${gate.passed}; echo finished` }),
      servers,
      leaveEarly,
      call("bg_wait", { seconds: 1 }),
      "whole answer",
    );
    const pi = world.spawnPi([...mode, "go"]);
    pi.child.stdin.end();
    assert.equal(await pi.exited, 0);
    assert.match(pi.stdout, mode[0] === "-p" ? /^whole answer\n$/ : /whole answer/);
    assert.match(world.model.requests[1].fresh, /will wake you/);
    assert.match(world.model.requests[2].fresh, /Your answer ends this run and stops it\. bg_wait_for_task waits/);
    assert.match(world.model.requests[3].fresh, /1: finished\n\n.*give your whole answer/);
    assert.match(world.model.requests[4].fresh, /wait of 1s is over/);
    assert.equal(world.model.requests.length, 5);
  });
}

test("in print mode a late notify does not hide the answer, and Ctrl+C leaves nothing", async (t) => {
  const world = await World.for(t, { config: { policy: "notify" } });
  const answerLate = async () => {
    world.gate().open();
    await world.ended("j1");
    return "the answer";
  };
  world.model.script.push(call("bg_run", { command: world.gate().passed }), answerLate);
  const pi = world.spawnPi(["-p", "go"]);
  pi.child.stdin.end();
  assert.deepEqual([await pi.exited, pi.stdout], [0, "the answer\n"]);

  world.model.script.push(call("bg_run", { command: "sleep 600" }), call("bg_wait_for_task", { taskId: "j2" }));
  const held = world.spawnPi(["-p", "go"]);
  held.child.stdin.end();
  await until(() => world.model.script.length === 0);
  signal(held.child.pid, "SIGINT");
  await world.gone(/./);
});

test("in print mode the commands answer in plain text, with no model request", async (t) => {
  const world = await World.for(t);
  const pi = world.spawnPi(["-p", "/bg sleep 600", "/jobs", "/tasks", "/logs j1", "/bg-wait status", "/kill all"]);
  pi.child.stdin.end();
  assert.deepEqual([await pi.exited, world.model.requests.length], [0, 0]);
  assert.match(pi.stderr, /^j1 started\n(j1 running · .*\n.*\n){2}j1 running for[\s\S]*No wait is armed\.\nj1 killed/);
});

test("the store is private whatever the umask, and keeps the newest logs and every running job", async (t) => {
  const world = await World.for(t, { config: { keepJobs: 2, policy: "notify" } });
  const pi = await world.pi({ wrapper: ["sh", "-c", 'umask 000; exec "$@"', "sh"] });
  await pi.tool("bg_run", { command: "seq 200000; sleep 600" });
  for (const id of ["j2", "j3", "j4", "j5"]) {
    await pi.tool("bg_run", { command: "make --version" });
    await world.ended(id);
  }
  await until(async () => (await world.jobs()).length === 3);
  assert.deepEqual(
    (await world.jobs()).map((job) => job.id),
    ["j5", "j4", "j1"],
  );
  for (const name of ["", ...readdirSync(world.store, { recursive: true })]) {
    const stat = statSync(join(world.store, name));
    assert.equal(stat.mode & 0o777, stat.isDirectory() ? 0o700 : 0o600, name);
  }
  assert.equal((await pi.tool("bg_run", { command: "true" })).data.job_id, "j6");
  assert.ok(!existsSync(join(world.store, "jobs/j2")));
});

test("past 512 jobs, bg_run refuses and bash stays in the foreground", async (t) => {
  const [, pi] = await start(t, { config: { mode: "window", windowSeconds: 0.1 } });
  const started = await pi.turn(
    Array.from({ length: 513 }, (_, at) => call("bg_run", { command: `exec sleep ${1000 + at}` })),
  );
  assert.deepEqual(
    started.filter((result) => result.isError).map((result) => result.text),
    ["Nothing was started: 512 jobs are running, which is the limit."],
  );
  assert.match(
    (await pi.bash("sleep 0.5; echo whole")).text,
    /^whole\n[\s\S]*could not become a background job: 512 jobs/,
  );
  assert.ok((await pi.tool("bg_status", {})).text.length < 20_000);
});

test("in print mode a process substitution finishes its file after Pi has gone", async (t) => {
  const world = await World.for(t);
  const gate = world.gate();
  world.write("pack.sh", `echo data > >(${gate.passed}; cat > copy)`);
  world.model.script.push(bash("bash pack.sh"), "done");
  const pi = world.spawnPi(["-p", "go"]);
  pi.child.stdin.end();
  assert.equal(await pi.exited, 0);
  gate.open();
  await world.ended("j1");
  assert.equal(world.read("copy"), "data\n");
});

test(
  "what a script or a program starts with nohup outlives Pi, and other leftovers say that they don't",
  LINUX_ONLY,
  async (t) => {
    const world = await World.for(t);
    const gate = world.gate();
    const pi = await world.pi();
    // Its children come and go while they are counted.
    world.write("wait.sh", gate.passed.replace("0.05", "0"));
    world.write("start.sh", `nohup node -e 'child_process.execSync("sh wait.sh")' >log 2>&1 &`);
    world.write("hook.js", `require("child_process").execSync("nohup sh wait.sh >log 2>&1 &")`);
    const results = await pi.turn(bash("sh start.sh"), bash("node hook.js"), bash("sh wait.sh &"));
    const fates = results.map(({ text }) => /outlives Pi|stops when Pi quits/.exec(text)?.[0]);
    assert.deepEqual(fates, ["outlives Pi", "outlives Pi", "stops when Pi quits"]);
    await pi.quit();
    gate.open();
    for (const id of ["j1", "j2", "j3"]) await world.ended(id);
    const stopped = (await world.jobs()).filter((job) => job.reason === "stopped_with_pi");
    assert.deepEqual(
      stopped.map((job) => job.id),
      ["j3"],
    );
  },
);
