import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { until, World } from "../support/world.ts";

const PROBE = `pi.registerCommand("tools", { handler: async (_args, ctx) => ctx.ui.notify(JSON.stringify(pi.getAllTools())) });
  pi.registerCommand("enable", { handler: async (name) => pi.setActiveTools([...pi.getActiveTools(), name]) });`;

async function start(t, config) {
  const world = await World.for(t, { config });
  return [world, await world.pi({ args: world.extension("probe", NAVIGATION + PROBE) }), world.gate()];
}

/** Checks the tools on offer, and that nothing the model was sent or can read names another profile's. */
async function assertVocabulary(world, pi, own, foreign) {
  await pi.command("/skill:background-commands");
  await pi.until(() => world.model.timesSent("# Background commands") === 1);
  const { body } = world.model.requests.at(-1);
  assert.deepEqual(
    body.tools.map((tool) => tool.function.name),
    ["read", "bash", "edit", "write", ...own],
  );
  assert.ok(world.model.requests.at(-1).fresh.includes(own[0]));
  assert.doesNotMatch(JSON.stringify(world.model.requests), foreign);
}

test("bg-bash: its tools, one window for all commands, and a notice at the run's end", async (t) => {
  const [world, pi, gate] = await start(t, { profile: "bg-bash" });
  assert.match(await pi.command("/bg-handoff status"), /mode window.*\nwindow 10s.*task timeout none/);
  await pi.command("/bg-handoff timeout 0.5");
  const command = `seq 300; ${gate.passed}; seq 301 400; exit 1`;
  const endMidRun = async () => {
    gate.open();
    await pi.until(() => /✗/.test(pi.footer()));
    return bash("echo busy");
  };
  const [server, , twin, tail] = await pi.turn(
    bash("tail -f /dev/null"),
    bash(command),
    bash(command),
    call("job_output", { id: "j2" }),
    endMidRun,
    "done",
    "noted",
  );
  assert.match(server.text, /foreground window/);
  assert.match(twin.text, /first stop it with job_kill/);
  assert.match(tail.text, /lines 101-300 of 300/);
  const [busy, notice] = world.model.requests.slice(-2).map((request) => request.fresh);
  assert.equal(busy, "busy\n");
  assert.deepEqual(
    notice.match(/^\d+(?=: )/gm).map(Number),
    Array.from({ length: 40 }, (_, at) => 361 + at),
  );
  await assertVocabulary(world, pi, ["job_status", "job_output", "job_kill"], /bg_[a-z]+/);
  const ours = JSON.parse(await pi.command("/tools")).filter((tool) => tool.name.startsWith("job_"));
  assert.deepEqual(
    ours.map((tool) => tool.annotations.readOnlyHint),
    [true, true, false, true],
  );

  assert.match((await pi.tool("job_list", {})).text, /not found/);
  await pi.command("/enable job_list");
  assert.deepEqual(
    (await pi.tool("job_list", {})).data.jobs.map((job) => job.id),
    ["j2", "j1"],
  );
  assert.match((await pi.tool("job_output", { id: 2, grep: "^30+$" })).text, /2 matches/);
  assert.equal((await pi.tool("job_kill", { id: "j1" })).data.status, "killed");
});

test("bg-bash: scripts get structured results, a reload keeps jobs, and a session's end removes them", async (t) => {
  const world = await World.for(t, {
    config: { profile: "bg-bash", windowSeconds: 0.2 },
    settings: { defaultTools: ["bash", "codemode"] },
  });
  await world.cli("run", "echo not of this session");
  const pi = await world.pi({ args: world.extension("navigation", NAVIGATION) });
  const code = `const { job_id, running, log_path } = await tools.bash({ command: "sleep 600" });
    return [running, (await tools.job_status({ id: job_id })).jobs[0].status, log_path].join()`;
  const endings = [
    () => pi.send({ type: "clone" }),
    () => pi.send({ type: "new_session" }),
    (sessionPath) => pi.send({ type: "switch_session", sessionPath }),
    () => pi.quit(),
  ];
  let firstSession = null;
  for (const end of endings) {
    const [, log] = /true,running,([^"\s]+)/.exec((await pi.turn(call("codemode", { code })))[0].text);
    firstSession ??= await pi.sessionFile();
    await pi.command("/do-reload");
    assert.deepEqual([world.processes(/^sleep/).length, existsSync(log)], [1, true]);
    await end(firstSession);
    assert.deepEqual([world.processes(/^sleep/).length, existsSync(log)], [0, false]);
  }
  assert.equal((await world.cli("logs", "j1")).stdout, "not of this session\n");
});

test("bg: one tool that answers in compact JSON, where queue starts no turn and continue does", async (t) => {
  const [world, pi, gate] = await start(t, { profile: "bg" });
  const bg = async (args) => (await pi.tool("bg", args)).text;
  const coloured = "for i in {1..900}; do printf '\\e[31m%d\\e[0m\\n' $i; done";
  assert.match(await bg({ command: `${gate.passed}; ${coloured}` }), /^\{"pid":1,"status":"running","log":"[^"]+"\}$/);
  assert.equal(world.record("j1").timeout_ms, 600_000);
  gate.open();
  const [queued] = await pi.told();
  assert.deepEqual([world.model.requests.length, queued.match(/^\d+: /gm).length], [2, 400]);
  assert.match(readFileSync(/Log: (.*)/.exec(queued)[1], "utf8"), /^1\n2\n[\d\n]*\n900\n$/);

  await bg({ action: "spawn", command: `${world.gate("go").passed}; seq -f %0200g 900`, completion: "continue" });
  world.gate("go").open();
  const [, continued] = await pi.told(2);
  assert.ok(world.model.requests.at(-1).fresh === continued && continued.length > 15_000 && continued.length <= 16_384);

  for (const seconds of [601, 602, 603]) await bg({ command: `sleep ${seconds}`, timeoutSec: 900 });
  assert.equal(
    await bg({ action: "stop", pid: 3 }),
    '{"pid":3,"status":"killed","command":"sleep 601","reason":"stopped_by_agent"}',
  );
  assert.match(await bg({ action: "spawn" }), /command is missing/);
  assert.match(await bg({ action: "stop" }), /pid is missing/);
  assert.equal((await pi.bash("echo $PPID")).text, `${pi.child.pid}\n`);
  await assertVocabulary(world, pi, ["bg"], /bg_[a-z]+|job_(status|output|kill|list)/);
  await pi.send({ type: "new_session" });
  assert.deepEqual(
    JSON.parse(await bg({ action: "status" })).jobs.map((job) => job.pid),
    [5, 4],
  );
  assert.match(await pi.command("/bg"), /j5 running \(another session\)/);
  assert.match(await pi.command("/bg kill 4"), /j4 killed/);
  assert.match(await pi.command("/bg kill all"), /^j5 killed/);
  await until(() => world.processes(/^sleep/).length === 0);
});

test("an unknown profile is reported with the names there are", async (t) => {
  const [, pi] = await start(t, { profile: "bg-bush" });
  assert.match(pi.said()[0], /profile must be one of `bg-handoff`, `bg-bash`, `bg`, not "bg-bush"/);
  assert.ok((await pi.tool("bg_run", { command: "true" })).data.running);
});
