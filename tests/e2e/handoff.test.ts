import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { ADOPTS, signal, until, World } from "../support/world.ts";

const QUICK_WINDOW = { config: { mode: "window", windowSeconds: 0.5 } };
const daemon = (seconds) =>
  `(setsid sleep ${seconds} >/dev/null 2>&1 &); until pgrep -fx 'sleep ${seconds}' >/dev/null; do :; done`;

test("a slow command goes on as the same process, and its ending wakes the model once", async (t) => {
  const world = await World.for(t, QUICK_WINDOW);
  const [pi, gate] = [await world.pi(), world.gate()];
  const command = `echo $$ >>runs; seq 5000; printf 'caf\\303'; ${gate.passed}; printf '\\251 \\377\\0 ok\\n'; echo $$ >>runs; exit 3`;
  const [handoff, other] = await pi.turn(bash(command), bash("echo meanwhile"));
  const { job_id, running, log_path, pid, exit_code, output } = handoff.data;
  assert.deepEqual(
    [handoff.isError, job_id, running, exit_code, other.text],
    [false, "j1", true, undefined, "meanwhile\n"],
  );
  assert.equal(output.split("\n").length, 40);
  for (const fact of ["\n5000\n", "job j1", `pid ${pid}`, "window", log_path, "notice", "don't poll"]) {
    assert.ok(handoff.text.includes(fact), `${fact} in ${handoff.text}`);
  }

  const requests = world.model.requests.length;
  gate.open();
  const [notice] = await pi.told();
  assert.match(notice, /^\[Automatic notice from bg-handoff, not from the user\./);
  assert.match(notice, /j1 failed: exited with code 3 after [\d.]+s · `echo \$\$ >>runs/);
  assert.ok(notice.includes(log_path) && notice.endsWith("5001: café \ufffd ok"), notice);
  assert.deepEqual(
    world.model.requests.slice(requests).map((request) => request.fresh),
    [notice],
  );
  assert.equal(world.read("runs"), `${pid}\n${pid}\n`);
  const numbers = Array.from({ length: 5000 }, (_, at) => `${at + 1}\n`).join("");
  assert.equal(readFileSync(log_path, "latin1"), `${numbers}caf\xc3\xa9 \xff\0 ok\n`);
  assert.deepEqual(await pi.toldIds(), ["j1"]);
});

test("a command that exits just at the handoff is told once, one way or the other", async (t) => {
  const world = await World.for(t, { config: { mode: "window", windowSeconds: 0.2 } });
  const pi = await world.pi();
  const delays = Array.from({ length: 40 }, (_, at) => (0.1 + at * 0.003).toFixed(3));
  const results = await pi.turn(
    ...Object.values(Object.groupBy(delays, (_, at) => at % 8)).map((batch) =>
      batch.map((seconds) => bash(`sleep ${seconds}; echo slept`)),
    ),
  );
  const jobs = results.flatMap((result) => result.data.job_id ?? []);
  for (const result of results) assert.ok(result.data.running || result.text === "slept\n", result.text);
  for (const id of jobs) await world.ended(id);
  assert.deepEqual((await pi.toldIds()).sort(), jobs.sort());
  assert.equal((await world.jobs()).length, jobs.length);
});

test("30 jobs that end together cost at most 4 requests, and each is named once", async (t) => {
  const world = await World.for(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  const started = await pi.turn(
    Array.from({ length: 30 }, (_, at) =>
      call("bg_run", { command: `${gate.passed}; seq -f 'error: %g' 900; exit ${at}` }),
    ),
  );
  const requests = world.model.requests.length;
  gate.open();
  await until(async () => (await pi.notices()).flatMap((notice) => notice.details.jobs).length >= 30);
  const notices = await pi.told();
  assert.ok(world.model.requests.length - requests <= 4);
  for (const notice of notices) assert.ok(Buffer.byteLength(notice) <= 16384);
  assert.deepEqual(notices.join("\n").match(/^j\d+/gm).sort(), started.map((result) => result.data.job_id).sort());
});

test("a timeout counts from the start, outlasts the handoff, and wins a tie with it", async (t) => {
  const world = await World.for(t, { config: { mode: "window", windowSeconds: 0.5, taskTimeoutSeconds: 1 } });
  const pi = await world.pi();
  assert.equal((await pi.bash("sleep 600", { timeout: 0.5 })).text, "Command timed out after 0.5 seconds");
  assert.match((await pi.bash("sleep 601; touch late", { timeout: 2 })).text, /timeout, 2s after its start/);
  await pi.bash("sleep 602");
  const [own, task] = [await world.ended("j1"), await world.ended("j2")];
  assert.ok(own.reason === "timeout" && own.runtime_seconds >= 2 && task.reason === "timeout");
  assert.deepEqual((await pi.toldIds()).sort(), ["j1", "j2"]);
  assert.match((await pi.told()).join(), /j1 killed: timed out after/);
});

test("a stop ends scattered children that ignore SIGTERM, and touches nothing else", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const scattered =
    "setsid sleep 301 & (trap '' TERM; sleep 302 &); setsid sleep 303 >/dev/null 2>&1 & (trap '' TERM; setsid sleep 304 &); sleep 305";
  await pi.turn(call("bg_run", { command: scattered }), call("bg_run", { command: "sleep 202" }));
  await until(() => world.processes(/^sleep 30/).length === 5);
  const stop = await pi.tool("bg_kill", { taskId: "j1" });
  assert.deepEqual(
    world.processes(/^sleep/).map((left) => left.command),
    ["sleep 202"],
  );
  assert.deepEqual([stop.data.status, stop.data.reason], ["killed", "stopped_by_agent"]);
  const again = await pi.tool("bg_kill", { taskId: "J1" });
  assert.ok(!again.isError && /already ended/.test(again.text));
  assert.equal(world.processes(/^sleep 202/).length, 1);
  assert.deepEqual(await pi.toldIds(), []);
});

test("a stop lets a job clean up, reaches a paused one, and warns of containers", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  await pi.tool("bg_run", { command: ": docker; trap 'echo bye >farewell; exit' TERM; kill -STOP $$" });
  await until(() => world.processes(/farewell/)[0]?.state.startsWith("T"));
  assert.match((await pi.tool("bg_kill", { taskId: 1 })).text, /container or remote command may outlive/);
  assert.equal(world.read("farewell"), "bye\n");
});

test("a daemon is never adopted, and a stop spares it and names it", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  assert.equal((await pi.bash(`${daemon(401)}; echo up`)).text, "up\n");
  await pi.tool("bg_run", { command: `${daemon(402)}; sleep 403` });
  await until(() => world.processes(/^sleep 403/).length);
  const stop = await pi.tool("bg_kill", { taskId: "j1" });
  await pi.quit();
  const daemons = world.processes(/^sleep/);
  for (const { pid } of daemons) signal(pid, "SIGKILL");
  assert.deepEqual(daemons.map((left) => left.command).sort(), ["sleep 401", "sleep 402"]);
  if (!ADOPTS) return;
  assert.match(
    stop.text,
    new RegExp(`Spared.*sleep \\(pid ${daemons.find((left) => left.command === "sleep 402").pid}\\)`),
  );
});

test("quick commands share a keeper, and none meets what another has left", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const keeperOf = async (command, rest) => Number.parseInt((await pi.bash(`echo $PPID; ${command}`, rest)).text, 10);
  const descriptors = (pid) => (process.platform === "linux" ? readdirSync(`/proc/${pid}/fd`).length : 0);
  const keeper = await until(async () => {
    const first = await keeperOf("true");
    return first === (await keeperOf("true")) && first;
  });
  const before = descriptors(keeper);
  const fresh = (await pi.bash("pwd; umask")).text;
  for (const command of ["cd /; umask 0; exit 3", "seq 5000", "seq 9 | tail -1", "kill $$"]) await keeperOf(command);
  assert.equal((await pi.bash("pwd; umask")).text, fresh);
  await world.settled();
  await until(() => descriptors(world.processes(/keep$/)[0].pid) <= before);

  await keeperOf(daemon(401));
  await keeperOf("sleep 402 &");
  assert.equal((await pi.bash("echo alone")).text, "alone\n");
  await keeperOf("sleep 403", { timeout: 0.2 });
  const left = world.processes(/^sleep/);
  for (const { pid } of left) signal(pid, "SIGKILL");
  assert.deepEqual(left.map(({ command }) => command).sort(), ["sleep 401", "sleep 402"]);
});

test("leftovers become a job that can be read and stopped", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const result = await pi.bash("(while :; do echo tick; sleep 0.05; done) & echo launched; exit 4");
  assert.deepEqual([result.isError, result.data.exit_code], [true, 4]);
  assert.match(result.text, /launched\n[\s\S]*It left \d process(es)? running.*now job j1[\s\S]*exited with code 4$/);
  assert.match((await pi.tool("bg_logs", { taskId: "j1" })).text, /j1 running[\s\S]*: tick/);
  await pi.tool("bg_kill", { taskId: "j1" });
  assert.deepEqual(world.processes(/tick/), []);
});

test("a job's notice comes when its shell exits and counts what it left, which lifts the duplicate guard", async (t) => {
  const world = await World.for(t, QUICK_WINDOW);
  const [pi, gate] = [await world.pi(), world.gate()];
  const command = `sleep 600 & ${gate.passed}`;
  await pi.bash(command);
  gate.open();
  assert.match((await pi.told())[0], /j1 completed[\s\S]*It left 1 process running/);
  assert.equal((await pi.tool("bg_status", { taskId: "j1" })).data.jobs[0].leftovers, 1);
  const stop = await pi.tool("bg_kill", { taskId: "j1" });
  assert.deepEqual([stop.data.status, world.processes(/^sleep 600/)], ["completed", []]);
  assert.equal((await pi.tool("bg_run", { command })).data.job_id, "j2");
});

test("a running twin is not started again, unless it is restarted", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const command = "echo $$ >>runs; sleep 600";
  const twins = await pi.turn([call("bg_run", { command }), call("bg_run", { command })]);
  assert.deepEqual(twins.map((result) => result.isError).sort(), [false, true]);
  const refused = await pi.bash(command);
  assert.ok(refused.isError);
  assert.match(refused.text, /job j1, for [\d.]+s.*predates any edit.*bg_run with restart: true/);
  const restarted = await pi.tool("bg_run", { command, restart: "true" });
  await until(() => world.read("runs").endsWith(`${restarted.data.pid}\n`));
  assert.equal(world.read("runs").trim().split("\n").length, 2);
  assert.deepEqual(
    (await world.jobs()).map((job) => job.status),
    ["running", "killed"],
  );
  assert.deepEqual(await pi.toldIds(), []);
});

test("a restart stops what a twin left, and a twin of another session is named as that", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  await pi.bash("sleep 601 &");
  assert.match((await pi.tool("bg_run", { command: "sleep 601 &", restart: true })).text, /^j1 killed/);
  await pi.told();
  assert.equal(world.processes(/^sleep 601/).length, 1);
  const watch = await pi.tool("bg_wait_for_task", { taskId: "j2", until: "ready" });
  assert.match(watch.text, /start the command without &/);
  await pi.tool("bg_run", { command: "sleep 602" });
  await pi.send({ type: "new_session" });
  assert.match((await pi.bash("sleep 602")).text, /job j3.*Another session started it/);
});

test("a job has the directory, shell, prefix and variables of an ordinary call", async (t) => {
  const world = await World.for(t, { settings: { shellCommandPrefix: "umask 027" } });
  const pi = await world.pi();
  const probe = (file) => `(pwd; umask; echo "$0"; env | grep -v -e ^_= -e ^PYTHONUNB | sort) >${file}`;
  await pi.turn(bash(probe("plain")), call("bg_run", { command: probe("job") }));
  await pi.command(`/bg ${probe("user")}`);
  await Promise.all([world.ended("j1"), world.ended("j2")]);
  assert.match(world.read("plain"), /0027[\s\S]*PI_SESSION_ID=/);
  const ofPerson = world
    .read("plain")
    .replace(/^(AI_AGENT|PI_(CODING_AGENT|MODEL|PROVIDER|REASONING_LEVEL|SESSION_\w+))=.*\n/gm, "");
  assert.deepEqual([world.read("job"), world.read("user")], [world.read("plain"), ofPerson]);
});

test("bad ids and arguments get errors that say what would be right", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  assert.match((await pi.tool("bg_logs", { taskId: "j1" })).text, /There are no jobs/);
  await pi.tool("bg_run", { command: "sleep 600", name: null, timeoutSeconds: "600", detach: "False", tty: 0 });
  const cases = [
    [call("bg_status", { taskId: "j9" }), /no job "j9". The jobs are: j1\./],
    [call("bg_kill", { taskId: "../j1" }), /The jobs are: j1\./],
    [call("bg_kill", {}), /taskId/],
    [call("bg_run", { command: " " }), /command is missing/],
    [call("bg_run", { command: "true", timeoutSeconds: -5 }), /timeoutSeconds must be from 0 to/],
    [call("bg_logs", { taskId: "1", offset: 0 }), /offset must be 1 or more, not 0/],
    [call("bg_logs", { taskId: "1", tail: "many" }), /tail.*number/],
    [call("bg_logs", { taskId: "1", grep: "(a" }), /Bad regular expression `\(a`: unclosed group/],
    [call("bg_wait", { seconds: 301 }), /seconds must be from 1 to 300/],
    [call("bg_wait_for_task", { taskId: "1", timeoutSeconds: 901 }), /from 1 to 900/],
    [call("bg_wait_for_task", { taskId: "1", until: "(\\w{999}){999}" }), /size limit/],
    [call("bg_input", { taskId: "1", text: "y" }), /no terminal.*bg_run and tty: true/],
  ];
  const results = await pi.turn(cases.map(([step]) => step));
  for (const [at, [, expected]] of cases.entries()) {
    assert.match(results[at].text, expected);
    assert.ok(results[at].isError && results[at].text.length < 400);
  }
  assert.deepEqual(
    (await world.jobs()).map((job) => [job.status, job.detached]),
    [["running", false]],
  );
});
