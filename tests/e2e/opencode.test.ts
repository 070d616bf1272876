// The same job in real OpenCode.
import assert from "node:assert/strict";
import { chmodSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { call } from "../support/model.ts";
import { configure, OPENCODE, plugin, shell } from "../support/opencode.ts";
import { run, start } from "../support/opencode-project.ts";
import { BINARY, copyOfPackage, fakeTool, LISTENER, ROOT, signal, until, World } from "../support/world.ts";

test("a quick command gives what the host's own shell gives", async (t) => {
  const calls = [
    shell("echo hi"),
    shell("true"),
    shell("echo a; echo b >&2; exit 3"),
    shell("printf 'no newline é\\377'"),
    shell("seq 300000"),
    shell("kill -KILL $$"),
    shell("if"),
    shell(`cat; echo $0 $AGENT $TERM \${OPENCODE_SESSION_ID:0:4} \${PWD##*/}; env | grep -c BG_HANDOFF`, {
      workdir: "sub",
    }),
    shell("pwd", { workdir: "missing" }),
    shell("echo before; sleep 600", { timeout: 1500 }),
  ];
  const results = [];
  for (const plugins of [[ROOT], []]) {
    const { world, session } = await start(t, () => ({ plugins }));
    world.write("sub/.keep", "");
    const plain = (text) => text.replaceAll(world.dir, "").replace(/saved to \S+/, "saved");
    results.push((await session.results(...calls)).map(plain));
    const hasWait = JSON.stringify(world.model.requests[0].body.tools).includes('"wait":');
    assert.equal(hasWait, plugins.length > 0);
    await world.gone(/sleep 600/);
  }
  assert.equal(results[0].length, calls.length);
  assert.deepEqual(results[0], results[1]);
});

test("a command that times out cleans up, as in the host's own shell", async (t) => {
  for (const plugins of [[ROOT], []]) {
    const { world, session } = await start(t, () => ({ plugins }));
    const command = "trap 'touch cleaned' EXIT; sleep 600";
    // A busy machine can use up the limit before the trap is set.
    await until(async () => {
      await session.results(shell(`bash -c "${command}"`, { timeout: 1000 }));
      return readdirSync(world.cwd).includes("cleaned");
    });
  }
});

test("what a failed command has left in its group is ended, as in the host's own shell", async (t) => {
  for (const plugins of [[ROOT], []]) {
    const { world, session } = await start(t, () => ({ plugins }));
    const leftover = "(trap 'touch ended; exit' TERM; touch trapped; sleep 600 & wait) >/dev/null 2>&1 &";
    const [result] = await session.results(shell(`${leftover} until [ -e trapped ]; do sleep 0.05; done; exit 3`));
    assert.match(result, /Exited with code 3/);
    await until(() => readdirSync(world.cwd).includes("ended") && world.processes(/^sleep 600/).length === 0);
  }
});

test("what a command has left is ended too if it fails as a job", async (t) => {
  const { world, session, gate } = await start(t);
  await session.results(shell("sleep 600 >/dev/null 2>&1 & pytest"));
  const told = session.hears(/j1 failed/);
  gate.open();
  await told;
  await until(() => world.processes(/^sleep 600/).length === 0);
});

test("what a failed command has left in another group goes on as a job", async (t) => {
  const { world, session } = await start(t);
  const [result] = await session.results(shell("bash -c 'set -m; sleep 600 >/dev/null 2>&1 &'; exit 3"));
  assert.match(result, /j1/);
  assert.equal(world.processes(/^sleep 600/).length, 1);
});

test("a call waits a moment for what holds its output after the shell, as the host's own does", async (t) => {
  for (const plugins of [[ROOT], []]) {
    const { session } = await start(t, () => ({ plugins }));
    // The host waits one second, which a busy machine can miss.
    await until(async () => (await session.results(shell("(sleep 0.4; echo late) &")))[0] === "late\n");
  }
});

test("a slow command goes on as the same process, and one notice wakes the session's own agent and model", async (t) => {
  const { world, server, gate } = await start(t);
  const session = await server.session({ model: { providerID: "local", id: "other" } });
  assert.match(
    (await session.results(shell("pytest")))[0],
    /^collecting\n\n\[Still running, now in the background as job j1/,
  );
  assert.match((await world.cli("ls")).stdout, /j1 +running/);
  const told = session.hears(/j1 failed/);
  gate.open();
  assert.match(await told, /E {3}assert 3 == 4/);
  await session.idle();
  assert.deepEqual([world.model.requests.length, world.model.requests.at(-1).body.model], [3, "other"]);
  await session.begin("ok");
  assert.deepEqual([world.model.timesSent("j1 failed"), world.read("runs").split("\n").length], [1, 2]);

  const [waited] = await session.results(shell("sleep 0.6; pytest", { wait: true }));
  assert.match(waited, /1 failed\n[\s\S]*code 1/);
});

test("one message starts a server, queues a job behind it, reads and stops it, and a wait costs no request", async (t) => {
  const { world, session, gate } = await start(t);
  world.write("Procfile", "web: uvicorn web");
  const calls = [
    run("uvicorn app", { name: "api" }),
    run("echo next", { after: "api" }),
    call("bg_logs", { taskId: "api", tail: "1" }),
    call("bg_kill", { taskId: "api" }),
  ];
  const [started, , logs, stopped] = await session.results(...calls);
  assert.match(started, /Listening on http:[\s\S]*It stops when OpenCode quits/);
  assert.match(logs + stopped, /1: serving[\s\S]*stopped by the agent/);
  assert.match((await session.results(call("bg_run", { name: "web" })))[0], /^web +j3 +ready +http/);
  assert.match((await world.cli("up")).stdout, /^web +j3 +ready/);
  assert.equal(world.model.timesSent("j2 completed"), 1);

  await session.idle();
  await session.begin([
    run(`${gate.passed}; echo found it; sleep 600`),
    call("bg_wait_for_task", { taskId: "j4", until: "found" }),
  ]);
  const requests = world.model.requests.length;
  await until(async () => (await world.jobs()).length === 4);
  const told = session.hears(/j4 printed a match/);
  gate.open();
  await told;
  assert.equal(world.model.requests.length, requests + 1);
});

test("an edit comes back with its verdict, and a detached job's ending wakes an idle session", async (t) => {
  const { world, session } = await start(t);
  world.write("tsconfig.json", '{"compilerOptions": {"types": [], "noEmit": true}}');
  world.write("a.ts", "export {};\n");
  await session.results(shell("tsc --watch"));
  await session.idle();
  // The compiler never notices a change that is made during its first build.
  await world.logged("j1", "Found 0 errors");
  await session.begin(call("write", { path: "a.ts", content: 'export const a: number = "";' }), "ok");
  assert.match(world.model.requests.at(-1).fresh, /j1 reports errors after your edit[\s\S]*TS2322/);
  await session.idle();
  await session.results(run("sleep 600", { timeoutSeconds: 2, detach: true }));
  await session.hears(/j2 killed: timed out/, 0);
});

test("Esc kills a foreground command and no notice undoes it, and the person's message hands one off", async (t) => {
  const { world, session, gate } = await start(t);
  await session.begin([shell("pytest"), shell("touch began; sleep 600")]);
  await until(async () => world.processes(/^sleep 600/).length === 1 && (await world.jobs()).length === 1);
  await session.post("interrupt");
  await world.gone(/sleep 600/);
  await session.idle();
  gate.open();
  await world.ended("j1");
  await until(async () =>
    JSON.stringify(await session.server.api(`/session/${session.id}/inbox`)).includes("j1 failed"),
  );
  assert.equal(world.model.requests.length, 1);

  await session.begin(shell("sleep 601"));
  assert.equal(world.model.timesSent("j1 failed"), 1);
  await until(() => world.processes(/^sleep 601/).length === 1);
  await session.begin("ok");
  assert.match(world.model.requests.at(-1).fresh, /as job j2.*the user sent a message/);
  // The run is held for that job now, and the next message gets through.
  await session.begin("ok");
});

test("the host's own background argument and key still work, and nothing is told twice", async (t) => {
  const { world, session, gate } = await start(t, undefined, { graceSeconds: 3 });
  assert.match(
    (await session.results(shell(`${gate.passed}; echo own`, { background: true })))[0],
    /moved to the background/,
  );
  await session.begin(shell("pytest"));
  await until(() => world.read("runs"));
  await session.post("background");
  await session.hears(/moved to the background/, 3);
  await until(async () => (await world.jobs()).length === 1);
  gate.open();
  await Promise.all([session.hears(/assert 3 == 4/, 0), session.hears(/\bown\n/, 0)]);
  await session.idle();
  await session.begin("ok");
  assert.equal(world.model.timesSent("assert 3 == 4"), 1);
});

test("a run that the host's own notice has woken can use the host's background argument", async (t) => {
  const { world, session, gate } = await start(t, undefined, { graceSeconds: 3 });
  await session.begin(shell("pytest"));
  await until(() => world.read("runs"));
  const moved = session.hears(/moved to the background/);
  await session.post("background");
  await moved;
  world.model.script.push(shell("echo ran >woken", { background: true }));
  gate.open();
  await until(() => world.read("woken") === "ran\n");
});

test("a job starts in its workdir, and restarts where it ran", async (t) => {
  const { world, session } = await start(t);
  fakeTool(world, "vite", `basename "$PWD" >>${world.cwd}/places; exec ${LISTENER}`);
  world.write("api/file", "");
  world.write("web/file", "");
  // The commands or starts of one message begin together, so each has a message of its own.
  await session.results(shell("vite", { workdir: "api" }));
  const [twin] = await session.results(shell("vite", { workdir: "api" }));
  assert.match(twin, /restart/);
  await session.results(run("vite", { restart: true }));
  await session.results(run("vite", { workdir: "web" }));
  assert.equal(world.read("places"), "api\napi\nweb\n");
  const running = (await world.jobs()).filter((job) => job.state !== "ended");
  assert.deepEqual(running.map((job) => job.id).sort(), ["j2", "j3"]);
});

test("jobs go on through a reload, are no twin of a Pi's, and end with a killed server", async (t) => {
  const { world, server, session, gate } = await start(t);
  await session.results(run("uvicorn app"), run(`${gate.passed}; exit 2`, { detach: true }));
  await session.idle();
  const pi = await world.pi();
  assert.match((await pi.bash("uvicorn app")).text, /already running here as job j1 \(another agent\)/);
  await pi.quit();
  const engines = world.processes(/bg-handoff serve$/).map(({ pid }) => pid);
  assert.equal((await world.run(OPENCODE, ["reload", "--server", server.url])).code, 0);
  await until(() => world.processes(/bg-handoff serve$/).every(({ pid }) => !engines.includes(pid)));
  const told = session.hears(/j2 failed/);
  gate.open();
  await told;
  await server.quit("SIGKILL");
  assert.equal((await world.ended("j1")).reason, "stopped_with_pi");
});

test("a job outlives the eviction of its idle project, and its ending is told once at the next use", async (t) => {
  const { world, session, gate } = await start(t, () => ({ experimental: { location_idle_timeout: "5 seconds" } }));
  await session.results(run(`${gate.passed}; exit 2`, { detach: true }));
  await session.idle();
  await until(() => world.processes(/bg-handoff serve$/).length === 0, undefined, 150_000);
  gate.open();
  assert.equal((await world.ended("j1")).exit_code, 2);
  const told = session.hears(/j1 failed/);
  await session.begin("ok");
  await told;
  await session.idle();
  assert.equal(world.model.timesSent("j1 failed"), 1);
});

test("opencode run and a sub-agent stay for a job that ends, and not for a server", async (t) => {
  const world = await World.for(t, { config: { graceSeconds: 0.3 } });
  configure(world);
  const stays = (name) => {
    const gate = world.gate(name);
    const starts = [run(`${gate.passed}; echo ${name} result`), run(`tail -f /dev/null ${name}.log`)];
    return [starts, () => gate.open() && "Waiting.", ({ fresh }) => `Got: ${/\w+ result$/m.exec(fresh)}`];
  };
  const task = call("subagent", { agent: "general", description: "work", prompt: "Do it." });
  world.model.script.push(task, ...stays("child"), ...stays("parent"));
  const { code, stdout, stderr } = await world.run(OPENCODE, ["run", "--standalone", "--title", "x", "go"], {
    timeout: 60_000,
  });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /Got: parent result/);
  assert.equal(world.model.timesSent("Got: child result"), 1);
  await world.gone(/tail -/);
});

test("a server's error joins the next request, and a watched line wakes the model", async (t) => {
  const { world, session, gate } = await start(t);
  const later = world.gate("later");
  fakeTool(
    world,
    "uvicorn",
    `${LISTENER} & ${gate.passed}; echo 'TypeError: no cart'; ${later.passed}; echo deployed; wait`,
  );
  await session.results(run("uvicorn app", { watch: "deployed" }));
  await session.idle();
  gate.open();
  await world.logged("j1", "TypeError");
  await session.results(shell("true"));
  await session.idle();
  assert.equal(world.model.timesSent("TypeError: no cart"), 1);
  const told = session.hears(/\d+: deployed/);
  later.open();
  await told;
});

test("the host's default limit holds for just the commands that the engine doesn't run", async (t) => {
  const NOTING = `await ctx.shell.hook("create.before", (event) => {
    if (/wrapped/.test(event.command)) event.shell = "/bin/sh";
    event.env.LIMIT = String(event.timeout);
  });`;
  const BUILT = "../copy/target/release/bg-handoff";
  const { world, session } = await start(t, (world) => {
    const copy = copyOfPackage(world);
    const script = `#!/bin/sh\n[ "$1" = serve ] && [ -e ${world.cwd}/broken ] && exit 1\nexec ${BINARY} "$@"\n`;
    chmodSync(world.write(BUILT, script), 0o755);
    return { plugins: [copy, plugin(world, "noting", NOTING)] };
  });
  const limit = (word, rest) => shell(`echo $LIMIT; echo ${word} >>runs`, rest);
  const limits = await session.results(limit("ours"), limit("asked", { timeout: 9000 }), limit("wrapped"));
  assert.deepEqual(limits, ["0\n", "9000\n", "120000\n"]);
  await session.idle();
  for (const name of readdirSync(world.env.TMPDIR).filter((name) => name.startsWith("bg-handoff-")))
    rmSync(join(world.env.TMPDIR, name), { recursive: true });
  const [cleaned, refused] = await session.results(limit("cleaned"), run("echo wrapped job >>runs"));
  assert.equal(cleaned, "0\n");
  assert.match(refused, /Nothing was started, since bg-handoff can't run jobs in this shell/);
  await session.idle();
  world.write("broken", "");
  for (const { pid } of world.processes(/bg-handoff serve$/)) signal(pid, "SIGKILL");
  await world.gone(/bg-handoff serve$/);
  assert.deepEqual(await session.results(limit("failed")), ["120000\n"]);
  await session.idle();
  rmSync(join(world.cwd, BUILT));
  assert.deepEqual(await session.results(limit("removed")), ["120000\n"]);
  assert.deepEqual(world.read("runs").trim().split("\n").sort(), [
    "asked",
    "cleaned",
    "failed",
    "ours",
    "removed",
    "wrapped",
  ]);
});

test("with no engine, the host's own shell stays, with one warning", async (t) => {
  const { world, server, session } = await start(t, (world) => ({ plugins: [copyOfPackage(world)] }));
  assert.deepEqual(await session.results(shell("echo hi")), ["hi\n"]);
  assert.doesNotMatch(JSON.stringify(world.model.requests[0].body.tools), /bg_run/);
  assert.equal(server.output.split("bg-handoff is off and OpenCode's own shell stays").length, 2, server.output);
});

test("with no other plugin, a read needs none of its optional arguments", async (t) => {
  const { session } = await start(t);
  await session.results(run("seq 3; tail -f /dev/null"));
  const reads = [{}, { offset: 2 }, { grep: "2" }, { tail: null, limit: 2 }];
  const results = await session.results(...reads.map((how) => call("bg_logs", { taskId: "j1", ...how })));
  for (const text of results) assert.match(text, /^\[j1 running/);
});
