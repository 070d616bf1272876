// After each fault: a truthful status, a clear message, a working bash, and (checked for every test) no stray process.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { BINARY, PI_CLI, ROOT, signal, until, World } from "../support/world.ts";

const bashWorks = async (pi) => assert.equal((await pi.bash("echo works")).text, "works\n");

test("SIGKILL of the engine under a job and a watch loses neither", async (t) => {
  const world = await World.for(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  const starts = [`${gate.passed}; echo over`, `${world.gate("later").passed}; echo up; sleep 600`].map((command) =>
    call("bg_run", { command }),
  );
  await pi.turn(...starts, call("bg_wait_for_task", { taskId: "j2", until: "up" }));
  signal(await pi.engine(), "SIGKILL");
  gate.open();
  assert.match((await pi.told())[0], /j1 completed[\s\S]*1: over/);
  world.gate("later").open();
  assert.match((await pi.told(2))[1], /j2 printed a match/);
  await bashWorks(pi);
  assert.deepEqual(await pi.toldIds(), ["j1"]);
});

for (const victim of ["engine", "keeper"]) {
  test(`SIGKILL of the ${victim} under a foreground command is an error, never a second run`, async (t) => {
    const world = await World.for(t);
    const pi = await world.pi();
    const from = await pi.begin(bash("echo $PPID >>runs; (sleep 601 &); echo started; sleep 602"));
    await pi.event((event) => event.partialResult?.content[0], from);
    signal(victim === "engine" ? await pi.engine() : Number(world.read("runs")), "SIGKILL");
    const [result] = await pi.results(from);
    assert.ok(result.isError);
    assert.match(
      result.text,
      victim === "engine"
        ? /^started\n[\s\S]*engine stopped.*not been run again/
        : /^started\n[\s\S]*keeper process died/,
    );
    await world.gone(/sleep/);
    await bashWorks(pi);
    assert.equal(world.read("runs").trim().split("\n").length, 1);
  });
}

test("the death of the keeper that waits for the next command costs nothing", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  for (const how of ["SIGKILL", "SIGTERM"]) {
    const keeper = Number((await pi.bash("echo $PPID")).text);
    signal(keeper, how);
    await until(() => world.processes(/keep$/).every(({ pid }) => pid !== keeper));
    await bashWorks(pi);
  }
});

test("SIGKILL of a keeper makes its job lost, and ends its processes", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  await pi.turn(
    call("bg_run", { command: "echo hi; (setsid sleep 601 &); (sleep 602 >/dev/null 2>&1 &); sleep 603" }),
    bash("sleep 604 >/dev/null 2>&1 &"),
  );
  await until(() => world.processes(/^sleep/).length === 4);
  signal(world.record("j1").keeper.pid, "SIGKILL");
  assert.match((await pi.told())[0], /j1 failed: lost \(its keeper process died\)[\s\S]*1: hi/);
  signal(world.record("j2").keeper.pid, "SIGKILL");
  await pi.told(2);
  assert.deepEqual([world.processes(/sleep/), (await world.jobs()).map((job) => job.reason)], [[], ["lost", "lost"]]);
  await bashWorks(pi);
});

test("a keeper that died with nobody watching is cleaned up after, but a reused pid is never touched", async (t) => {
  const world = await World.for(t);
  for (const id of ["j1", "j2"]) {
    await world.cli("run", `sleep 60${id[1]}`);
    signal(world.record(id).keeper.pid, "SIGKILL");
  }
  await world.gone(/keep$/);
  const record = world.record("j2");
  signal(record.shell.pid, "SIGKILL");
  const innocent = spawn("sleep", ["609"], { detached: true, env: world.env });
  world.cleanups.push(() => signal(innocent.pid, "SIGKILL"));
  for (const process of [record.keeper, record.shell])
    Object.assign(process, { pid: innocent.pid, started: process.started - 1000 });
  writeFileSync(join(world.store, "jobs/j2/job.json"), JSON.stringify(record));

  assert.match((await world.cli("kill", "j2")).stdout, /j2 failed: lost/);
  await bashWorks(await world.pi());
  assert.deepEqual(
    world.processes(/^sleep/).map((left) => left.pid),
    [innocent.pid],
  );
  assert.equal((await world.cli("wait", "j1")).code, 125);
});

const canMount = spawnSync("unshare", ["-rm", "true"]).status === 0;
/** A command that runs its arguments with the store on a disk of its own. */
function smallDisk(world, size) {
  mkdirSync(world.store, { recursive: true });
  return ["unshare", "-rm", "sh", "-c", `mount -t tmpfs -o ${size} none "$0" && exec "$@"`, world.store];
}

test("a full disk in mid-job loses output, but neither the job nor its ending", { skip: !canMount }, async (t) => {
  const world = await World.for(t);
  const pi = await world.pi({ wrapper: smallDisk(world, "size=512k") });
  const started = await pi.tool("bg_run", { command: "seq -f %.0f 2000000; echo the last line; exit 2" });
  assert.match(started.text, /Started job j1/);
  assert.match(
    (await pi.told())[0],
    /j1 failed: exited with code 2[\s\S]*log is incomplete: No space left.*were dropped[\s\S]*2000001: the last line$/,
  );
  signal(await pi.engine(), "SIGKILL");
  assert.match((await pi.tool("bg_status", { taskId: "j1" })).text, /exited with code 2/);
  assert.match((await pi.tool("bg_logs", { taskId: "j1", offset: 7, limit: 1 })).text, /\n7: 7\n/);
  await bashWorks(pi);
});

test("a command whose output has outgrown the disk is still handed off", { skip: !canMount }, async (t) => {
  const world = await World.for(t, { config: { windowSeconds: 600 } });
  const [pi, gate] = [await world.pi({ wrapper: smallDisk(world, "size=512k") }), world.gate()];
  const from = await pi.begin(bash(`seq -f %.0f 2000000; ${gate.passed}; echo the last line; exit 2`));
  await pi.event((event) => event.partialResult?.content[0]?.text.includes("2000000"), from);
  await pi.send({ type: "prompt", message: "go on", streamingBehavior: "steer" });
  assert.match((await pi.results(from))[0].text, /\n2000000\n[\s\S]*as job j1/);
  gate.open();
  assert.match((await pi.told())[0], /code 2[\s\S]*2000001: the last line\n\[The log is incomplete: No space left/);
  assert.match((await pi.tool("bg_logs", { taskId: "j1", offset: 1, limit: 3 })).text, /dropped/);
  assert.deepEqual(
    readdirSync(world.env.TMPDIR).filter((name) => name.startsWith("pi-bash")),
    [],
  );
});

test("a job that finds no room for its record is stopped, not left in the foreground", {
  skip: !canMount,
}, async (t) => {
  const world = await World.for(t);
  // One block for the last id, one for the ending, and in Pi one for the trial's stamp.
  const [program, ...args] = smallDisk(world, "nr_blocks=2");
  const pi = await world.pi({ wrapper: smallDisk(world, "nr_blocks=3") });
  const refusal = /killed just after its start.*cannot be written: No space left/;
  const result = await pi.tool("bg_run", { command: "sleep 600" });
  assert.ok(result.isError);
  assert.match(result.text, refusal);
  assert.match((await world.run(program, [...args, BINARY, "run", "sleep 601"])).stderr, refusal);
  assert.deepEqual(world.processes(/sleep/), []);
  await bashWorks(pi);
});

test("with an unwritable store, commands stay in the foreground and say why", async (t) => {
  const world = await World.for(t, { config: { mode: "window", windowSeconds: 0.1 } });
  // Unlike permissions, a file in its place stops root too.
  writeFileSync(world.store, "");
  const pi = await world.pi();
  const [slow, job, left] = await pi.turn(
    bash("sleep 0.5; echo whole"),
    call("bg_run", { command: "echo x >ran" }),
    bash("sleep 600 &"),
  );
  assert.match(slow.text, /^whole\n[\s\S]*could not become a background job: the job store .* cannot be written/);
  assert.match(job.text, /^Nothing was started: the job store/);
  assert.match(left.text, /left 1 process running[\s\S]*could not become/);
  assert.deepEqual([slow.isError, job.isError, world.read("ran")], [false, true, ""]);
});

test("when the store is deleted, jobs still end, stop and get new ids", async (t) => {
  const world = await World.for(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  await pi.turn(call("bg_run", { command: `${gate.passed}; exit 5` }), call("bg_run", { command: "sleep 600" }));
  rmSync(world.store, { recursive: true });
  assert.equal((await pi.tool("bg_run", { command: "sleep 601" })).data.job_id, "j3");
  assert.match((await pi.tool("bg_logs", { taskId: "j2" })).text, /log of j2 has been removed/);
  assert.equal((await pi.tool("bg_kill", { taskId: "j2" })).data.status, "killed");
  gate.open();
  assert.match((await pi.told())[0], /j1 failed: exited with code 5/);
  await bashWorks(pi);
});

test("an agent folder with a very long path and spaces works", async (t) => {
  const world = await World.for(t, { agentDir: `my agent/${"long name ".repeat(12)}/${"é".repeat(60)}` });
  const pi = await world.pi();
  await pi.tool("bg_run", { command: "echo up; sleep 600" });
  signal(await pi.engine(), "SIGKILL");
  assert.match((await world.cli("kill", "j1")).stdout, /stopped by the user/);
  assert.match((await pi.told())[0], /j1 killed/);
});

test("store format 1 opens whole, and a torn or later record is skipped with a warning but kept", async (t) => {
  const world = await World.for(t, { config: { keepJobs: 1000 } });
  cpSync(join(ROOT, "tests/fixtures/store-1/bg-handoff"), world.store, { recursive: true });
  const summary = (job) => [job.id, job.status, job.reason, job.exit_code, job.lines];
  const expected = [
    ["j4", "failed", "lost", undefined, 1],
    ["j3", "killed", "stopped_by_agent", undefined, 1],
    ["j2", "completed", "exit", 0, 30000],
    ["j1", "failed", "exit", 3, 2],
  ];
  assert.deepEqual((await world.jobs()).map(summary), expected);
  assert.match((await world.cli("logs", "j2")).stdout, /^1\n2\n[\s\S]*dropped from the log[\s\S]*\n30000\n$/);
  assert.equal((await world.cli("logs", "j2", "--grep", "^29999$")).stdout, "29999: 29999\n");
  assert.equal(
    JSON.parse(
      (await world.run(join(ROOT, "target/release/bg-handoff"), ["explain", "--json", "make --silent"], { cwd: "/" }))
        .stdout,
    ).rule,
    "quick_before",
  );

  const damaged = { j8: '{"format":1,"id":"j8","comm', j9: '{"format":2,"unheard":"of"}' };
  for (const [id, text] of Object.entries(damaged)) world.write(`../agent/bg-handoff/jobs/${id}/job.json`, text);
  const session = world.write("session.jsonl", readFileSync(join(ROOT, "tests/fixtures/store-1/session.jsonl")));
  const pi = await world.pi({ args: ["--session", session] });
  assert.match(
    pi.said().join(),
    /j9\/job\.json: it has format 2, from a later version[\s\S]*j8\/job\.json: it is damaged/,
  );
  assert.match(await pi.command("/bg-handoff status"), /window 45s/);
  assert.deepEqual(await pi.toldIds(), ["j1", "j2", "j4"]);
  assert.match(JSON.stringify(await pi.notices()), /Your wait of 5m is over: lunch/);
  assert.equal((await pi.tool("bg_run", { command: "true" })).data.job_id, "j5");
  await pi.quit();
  assert.ok(Object.keys(damaged).every((id) => existsSync(join(world.store, "jobs", id, "job.json"))));
});

test("two Pis on one store share ids, and each takes only its own jobs with it", async (t) => {
  const world = await World.for(t);
  const pis = await Promise.all([world.pi(), world.pi()]);
  const batch = Array.from({ length: 10 }, (_, at) => call("bg_run", { command: `sleep ${600 + at}` }));
  const ids = (await Promise.all(pis.map((pi) => pi.turn(batch)))).map((results) =>
    results.map((result) => result.data.job_id),
  );
  assert.equal(new Set(ids.flat()).size, 20);
  await pis[0].quit();
  const running = (await world.jobs()).filter((job) => job.status === "running");
  assert.deepEqual(running.map((job) => job.id).sort(), ids[1].sort());
});

test("stopping a job that runs a Pi stops that Pi's jobs too", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  world.model.fallback = ({ fresh }) => (fresh.startsWith("inner") ? call("bg_run", { command: "sleep 600" }) : "ok");
  await pi.tool("bg_run", { command: `node '${PI_CLI}' -e '${ROOT}' -p inner` });
  // The two share one model, so the inner one must have had its say.
  await until(() => world.model.requests.length === 4 && world.processes(/^sleep 600/).length);
  await pi.tool("bg_kill", { taskId: "j1" });
  assert.deepEqual(world.processes(/sleep|keep$/), []);
  assert.deepEqual(
    (await world.jobs()).map((job) => job.status),
    ["killed", "killed"],
  );
  await bashWorks(pi);
});

test("a job that forks without pause is stopped", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  // Each process forks one successor and exits, for 20 s or 20,000 forks at most.
  const chain = "hop() { (( $1 < 20000 && SECONDS < 20 )) && { hop $(($1 + 1)) & }; }";
  const swarm =
    "for i in {1..300}; do sleep 20 & done; echo swarming >ready; while (( SECONDS < 20 )); do (sleep 0.1 &); done";
  await pi.tool("bg_run", { command: `trap '' TERM; ${chain}; hop 0; ${swarm}` });
  await until(() => world.read("ready"));
  assert.match(
    (await pi.tool("bg_kill", { taskId: "j1" })).text,
    /^j1 killed: stopped by the agent after [\d.]+s\.\n.*needed SIGKILL.*$/,
  );
  assert.deepEqual(world.processes(/sleep|hop/), []);
  await bashWorks(pi);
});
