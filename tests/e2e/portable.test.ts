// What the means of macOS must get right. `npm run test:portable` runs these on Linux that way too.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { ADOPTS, BINARY, LINUX_ONLY, refusing, until, World } from "../support/world.ts";

test("leftovers end with their own exit code, or with one that is said to be unknown", async (t) => {
  const world = await World.for(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  await pi.bash(`(${gate.passed}; exit 3) &`);
  gate.open();
  const isTold = ADOPTS || process.platform === "darwin";
  assert.match((await pi.told())[0], isTold ? /j1 failed.*the last with code 3/ : /exit code that is unknown/);
  assert.equal((await world.jobs())[0].exit_code, isTold ? 3 : undefined);
});

test("while leftovers run, their shell's pid can't pass to a stranger", { skip: ADOPTS }, async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  await pi.bash("setsid sleep 600 &");
  const stateOfShell = async () => (await world.run("ps", ["-o", "stat=", "-p", world.record("j1").shell.pid])).stdout;
  assert.match(await stateOfShell(), /^Z/);
  await pi.tool("bg_kill", { taskId: "j1" });
  assert.deepEqual(world.processes(/^sleep/), []);
});

test("a stop of `a; b` never starts b, whatever groups they have", async (t) => {
  const world = await World.for(t, { config: { graceSeconds: 0 } });
  const pi = await world.pi();
  const lines = Array.from({ length: 12 }, (_, at) => `set -m; sleep ${600 + at}; : >ran`);
  await pi.turn(lines.map((command) => call("bg_run", { command })));
  await pi.command("/kill all");
  const limited = await pi.turn(lines.map((line) => bash(line, { timeout: 0.3 })));
  for (const { data } of limited) if (data?.running) await world.ended(data.job_id);
  const reasons = (await world.jobs()).map((job) => job.reason).filter((reason) => reason !== "timeout");
  assert.deepEqual(reasons, Array(lines.length).fill("stopped_by_user"));
  for (const { text, data } of limited) assert.ok(data?.running || /timed out/.test(text), text);
  assert.ok(!existsSync(join(world.cwd, "ran")));
});

test("a keeper holds no socket that it inherited by accident", async (t) => {
  const world = await World.for(t);
  // Node's pipes are sockets.
  const cli = spawn(BINARY, ["run", "sleep 600"], { env: world.env, cwd: world.cwd, stdio: [0, "ignore", 2, "pipe"] });
  world.cleanups.push(() => world.cli("kill", "j1"));
  await once(cli.stdio[3].resume(), "close");
  assert.equal((await world.jobs())[0].status, "running");
});

test("an engine that fails its first trial leaves Pi's own bash, and points to the doctor", {
  skip: LINUX_ONLY.skip || lacks("python3"),
}, async (t) => {
  const world = await World.for(t);
  const pi = await world.pi({ wrapper: refusing("setsid") });
  assert.match(pi.said().join(), /^bg-handoff is off.*failed a trial on this machine.*\/bg-handoff doctor/);
  assert.ok(!existsSync(join(world.store, "passed")));
  assert.match(await pi.command("/bg-handoff doctor"), /command +FAILED/);
  await pi.turn("ok");
  assert.deepEqual(
    world.model.requests[0].body.tools.map((tool) => tool.function.name),
    ["read", "bash", "edit", "write"],
  );
});

test("once it has passed, Pi starts without waiting for it, and a prompt or a command finds it there", async (t) => {
  const world = await World.for(t);
  const first = await world.pi();
  await first.turn("ok");
  await first.quit();
  assert.match(readFileSync(join(world.store, "passed"), "utf8"), /^\d+\.\d+\.\d+ /);

  const prompted = world.spawnPi(["--mode", "rpc"]);
  await prompted.turn("ok");
  assert.deepEqual(world.model.requests[1].body, world.model.requests[0].body);
  assert.equal(await world.spawnPi(["--mode", "rpc"]).command("/bg sleep 600"), "j1 started");
  await (await world.pi()).engine();
  await (await world.pi()).quit();
  await until(() => world.processes(/serve$/).length === 3);
});

test("a later start gives the request and the warnings of the first, whatever the config file holds", async (t) => {
  const world = await World.for(t);
  const files = [
    '\ufeff{"wait": false, "windowSecs": 1}\r\n',
    '{"mode": "off"}',
    '{"profile": "bg"}',
    '{"profile": "bg-bash", "profile": 7}',
    "null",
    '{"profile": "bg",',
  ];
  const start = async () => {
    const pi = world.spawnPi(["--mode", "rpc"]);
    await pi.turn("ok");
    await pi.quit();
    return { request: world.model.requests.at(-1).body, said: pi.said() };
  };
  for (const file of files) {
    world.writeAgentFile("pi-bg-handoff.json", file);
    rmSync(join(world.store, "passed"), { force: true });
    assert.deepEqual(await start(), await start(), file);
  }
});

test("a late start leaves tools off that another extension has switched off", async (t) => {
  const world = await World.for(t);
  await (await world.pi()).quit();
  const args = world.extension("planner", `pi.on("resources_discover", () => void pi.setActiveTools(["read"]));`);
  await (await world.pi({ args })).turn("ok");
  assert.deepEqual(
    world.model.requests[0].body.tools.map((tool) => tool.function.name),
    ["read"],
  );
});
