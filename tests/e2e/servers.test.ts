// What a running server tells the model, and the jobs that a project shares.
import assert from "node:assert/strict";
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { BINARY, fakeTool, LISTENER, until, World } from "../support/world.ts";

const run = (command, rest) => call("bg_run", { command, ...rest });

async function start(t, config = {}) {
  const world = await World.for(t, { config: { graceSeconds: 0.2, ...config } });
  const path = world.write("app.log", "started\n");
  const pi = await world.pi({ args: world.extension("navigation", NAVIGATION) });
  /** Resolves once the follower of app.log, j1, has logged it. */
  const print = async (text) => {
    appendFileSync(path, `${text}\n`);
    await until(async () => (await world.cli("logs", "j1")).stdout === world.read("app.log"));
  };
  const nextRequest = async () => {
    await pi.turn("ok");
    return world.model.requests.at(-1).fresh;
  };
  return { world, pi, print, nextRequest };
}

const FOLLOW = "tail -n +1 -f app.log";

test("a new error joins the next request, starts none, and is never sent twice", async (t) => {
  const { world, pi, print, nextRequest } = await start(t);
  await pi.turn(run(FOLLOW, { name: "api" }));
  const before = world.model.requests.length;
  const error = "TypeError: user is undefined\n    at show (src/users.js:12:5)";
  await print(`GET / 200\n${error}\nGET / 500\n${error}\n${error}\n${"GET / 200\n".repeat(3000)}`);
  await pi.until(() => /! error in api/.test(pi.footer()));
  assert.equal(world.model.requests.length, before);
  const told = await nextRequest();
  assert.match(told, /j1 still runs, and printed a new error in line 3, 3 times[\s\S]*3: TypeError.*\n4: +at show/);
  assert.ok(told.length < 1000, told);

  await pi.command("/do-reload");
  await print(error);
  assert.equal(await nextRequest(), "go");
  await pi.turn(bash("echo 'Error: the pool is closed' >>app.log"), bash("sleep 0.5"), "ok");
  assert.equal(world.model.timesSent("printed a new error"), 2);
  await pi.command("/bg-clear");
  await pi.until(() => pi.footer() === "bg 1 running");
});

test("an error that a clean build has followed is not told, nor any with alerts off", async (t) => {
  const { pi, print, nextRequest } = await start(t);
  await pi.turn(run(FOLLOW));
  await print(
    "src/a.ts(1,7): error TS2322: Type 'string' is not assignable.\nFound 1 error. Watching for file changes.",
  );
  await print("File change detected. Starting incremental compilation...\nFound 0 errors. Watching for file changes.");
  assert.equal(await nextRequest(), "go");
  await pi.command("/bg-handoff alerts off");
  await print("Error: boom");
  assert.equal(await nextRequest(), "go");
});

test("a stream of different errors is told three times in half a minute", async (t) => {
  const { world, pi, print, nextRequest } = await start(t);
  await pi.turn(run(FOLLOW));
  for (const what of ["disk", "pool", "cache", "queue", "socket"]) {
    await print(`Error: the ${what} is gone`);
    await nextRequest();
  }
  assert.equal(world.model.timesSent("printed a new error"), 3);
});

test("watch wakes the model at each match, 10 s apart, and a match between joins a request", async (t) => {
  const { world, pi, print, nextRequest } = await start(t);
  assert.match((await pi.tool("bg_run", { command: "touch ran", watch: "(" })).text, /unclosed group/);
  await pi.turn(run(FOLLOW, { watch: "order \\d+" }));
  await print("noise\norder 1");
  assert.match((await pi.told())[0], /j1 printed 1 new match for \/order \\d\+\/:\n3: order 1$/);
  const first = world.model.requests.at(-1).at;
  await print("order 2");
  assert.match(await nextRequest(), /^go\n.*\nj1 printed 1 new match.*\n4: order 2$/);
  await print("order 3\norder 4");
  assert.match((await pi.told(2))[1], /2 new matches.*\n5: order 3\n6: order 4$/);
  assert.ok(world.model.requests.at(-1).at - first > 9000);
  assert.deepEqual([world.model.timesSent(": order "), existsSync(join(world.cwd, "ran"))], [4, false]);
});

test("after eight wakes with no word from the user, matches only join the next request", async (t) => {
  const { world, pi, print } = await start(t);
  await pi.turn(run(FOLLOW, { watch: "order" }));
  for (let count = 1; count <= 8; count++) {
    await print(`order ${count}`);
    await pi.told(count);
    // It ends the pause between two wakes.
    await pi.command("/do-reload");
  }
  await print("order 9");
  await pi.turn(run("true"), "ok");
  assert.match((await pi.told(9))[8], /j2 completed/);
  assert.equal(world.model.timesSent("order 9"), 1, "with the user's next message");
  await print("order 10");
  assert.match((await pi.told(10))[9], /11: order 10$/m, "that message allows wakes again");
});

test("only a limit that was asked for holds for a server", async (t) => {
  for (const [config, args, limits] of [
    [{}, {}, [null, 14_400_000]],
    [{}, { timeoutSeconds: 50 }, [50_000, 50_000]],
    [{ taskTimeoutSeconds: 70 }, {}, [70_000, 70_000]],
  ]) {
    const { world, pi } = await start(t, config);
    await pi.turn([run(FOLLOW, args), run("sleep 600", args)]);
    assert.deepEqual([world.record("j1").timeout_ms, world.record("j2").timeout_ms], limits);
  }
});

test("a second Pi lists and reads the project's jobs, starts no twin, and stops one only by its id", async (t) => {
  const { world, pi } = await start(t);
  fakeTool(world, "vite", `echo serving; exec ${LISTENER}`);
  await pi.turn(run("vite", { name: "web" }));
  const second = await world.pi();
  await world.cli("run", "--name", "db", "sleep 600");
  world.cleanups.push(() => world.cli("kill", "db"));
  await world.run(BINARY, ["run", "true"], { cwd: world.dir });
  const [list, log, twin, byName] = await second.turn(
    call("bg_status"),
    call("bg_logs", { taskId: "web" }),
    bash("vite"),
    call("bg_kill", { taskId: "web" }),
  );
  assert.match(list.text, /^j2 running.*command line.*\nj1 running.*another Pi.*\nLogs/);
  assert.match(log.text, /1: serving/);
  assert.match(twin.text, /already running here as job j1 \(another Pi\), listening on http/);
  assert.match(byName.text, /Nothing was done.*give its id/);
  assert.equal(await second.command("/kill all"), "No job is running.");
  assert.match(await second.command("/jobs"), /j2 running \(command line\)[\s\S]*j1 running \(another Pi\)/);
  await second.tool("bg_kill", { taskId: "j1" });
  assert.match((await pi.told())[0], /j1 killed: stopped from outside/);
  assert.deepEqual(await second.toldIds(), []);
});

test("a crash shows in whichever session is open, and its notice waits for its own", async (t) => {
  const { world, pi } = await start(t);
  const gate = world.gate();
  await pi.turn(run(`${gate.passed}; echo 'Error: port taken'; exit 1`, { name: "api" }));
  await pi.send({ type: "new_session" });
  gate.open();
  await pi.until(() => pi.said().includes("j1 exited with code 1 · api · Error: port taken"));
  assert.deepEqual(await pi.toldIds(), []);
});

test("a project's file sets routing, and nothing that is the user's to set", async (t) => {
  const world = await World.for(t, { config: { windowSeconds: 50, graceSeconds: 7 } });
  world.write(".pi/pi-bg-handoff.json", '\ufeff{"windowSeconds": 0.2,\r\n"policy": "silent"}');
  const pi = await world.pi();
  assert.match(pi.said().join(), /in \.pi\/pi-bg-handoff\.json: policy can be set only in your own file/);
  assert.match(await pi.command("/bg-handoff"), /policy wake\nwindow 0.2s, grace 7s/);
  assert.equal((await pi.bash("sleep 600")).data.job_id, "j1");
});

test("an error is told though thousands of lines follow it at once, and also of what a shell has left", async (t) => {
  const { world, pi, print, nextRequest } = await start(t);
  await pi.turn(run(FOLLOW));
  await print(`TypeError: boom\n${"GET / 200\n".repeat(60_000).trim()}`);
  assert.match(await nextRequest(), /j1 still runs.*\n2: TypeError: boom/);
  const gate = world.gate();
  await pi.turn(run(`(${gate.passed}; echo 'Error: late'; sleep 600) & sleep 0.3`), "ok");
  await world.ended("j2");
  await pi.idle();
  gate.open();
  await pi.until(() => /error in .*j2/.test(pi.footer()));
  assert.match(await nextRequest(), /j2 still runs.*\n1: Error: late/);
});

test("a match counts as told only if it was sent", async (t) => {
  const { world, pi } = await start(t);
  await pi.turn(run(FOLLOW, { watch: "order" }));
  const lines = "(echo order 1; seq 20) >>app.log";
  const logged = `until ${BINARY} logs j1 | grep -qx 20; do sleep 0.05; done`;
  await pi.turn([bash(`${lines}; ${logged}`), call("bg_logs", { taskId: "j1", tail: 3 })], "ok");
  assert.equal(world.model.timesSent("2: order 1"), 1);
});

test("no match is lost when many watched jobs end together", async (t) => {
  const { world, pi } = await start(t);
  const gate = world.gate();
  const noise = "seq -f 'error: noise %g' 300";
  const job = (at) => run(`${gate.passed}; ${noise}; echo found $((${at})).; ${noise}; exit 1`, { watch: "found" });
  await pi.turn(Array.from({ length: 25 }, (_, at) => job(at)));
  gate.open();
  await until(async () => (await pi.toldIds()).length === 25);
  for (let at = 0; at < 25; at++) assert.equal(world.model.timesSent(`301: found ${at}.`), 1, `${at}`);
});

test("a match and the prompt after it are both told", async (t) => {
  const { world, pi } = await start(t);
  const gate = world.gate();
  await pi.turn(run(`${gate.passed}; echo migrating; read -rp 'Drop table? [y/N] '`, { tty: true, watch: "migrat" }));
  gate.open();
  const told = (await pi.told(2)).join("\n");
  assert.match(told, /1 new match.*\n1: migrating[\s\S]*j1 is waiting for input[\s\S]*2: Drop table/);
});

test("a log that a notice has just named can be read, however many jobs ended with it", async (t) => {
  const { world, pi } = await start(t, { keepJobs: 3, policy: "notify" });
  const gate = world.gate();
  const others = [1, 2, 3, 4, 5].map((at) => `${BINARY} wait j${at}`);
  await pi.turn([run(`${gate.passed}; echo why; exit 1`), ...others.map((command) => run(`${command}; true`))]);
  await pi.turn(bash(`touch gate; ${BINARY} wait j6`, { wait: true }), bash("sleep 1"));
  assert.match((await pi.tool("bg_logs", { taskId: "j1", tail: 1 })).text, /1: why/);
});
