// Waits, and the policies of notices.
import assert from "node:assert/strict";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { LISTENER, until, World } from "../support/world.ts";

async function start(t, config = {}) {
  const world = await World.for(t, { config });
  return [world, await world.pi({ args: world.extension("navigation", NAVIGATION) }), world.gate()];
}

test("a job waited for costs one request to arm and one to wake, through typing and a reload", async (t) => {
  const [world, pi, gate] = await start(t);
  const [, armed] = await pi.turn(
    call("bg_run", { command: `${gate.passed}; echo built` }),
    call("bg_wait_for_task", { taskId: "j1" }),
  );
  assert.match(armed.text, /^Waiting up to 15m for j1 to end\.$/);
  assert.equal(world.model.requests.length, 2);
  await pi.turn("still here");
  await pi.command("/do-reload");
  await pi.until(() => /⠋ waiting until .* \(j1\)/.test(pi.footer()));
  gate.open();
  assert.match((await pi.told())[0], /j1 completed[\s\S]*1: built$/);
  assert.equal(world.model.requests.length, 4);
  assert.deepEqual(await pi.toldIds(), ["j1"]);
  assert.match(await pi.command("/bg-wait status"), /No wait is armed/);
});

test("an ending that a tool has told gets no notice", async (t) => {
  const [world, pi] = await start(t);
  for (const [id, tool] of [
    ["j1", "bg_wait_for_task"],
    ["j2", "bg_status"],
    ["j3", "bg_logs"],
  ]) {
    const gate = world.gate(id);
    const askOnceOver = async () => {
      gate.open();
      await pi.until(() => /✓/.test(pi.footer()));
      return call(tool, { taskId: id });
    };
    const [, told] = await pi.turn(call("bg_run", { command: `${gate.passed}; echo built` }), askOnceOver, "done");
    assert.match(told.text, /completed: exited with code 0[\s\S]*1: built/);
    await pi.until(() => pi.footer() === undefined);
  }
  assert.deepEqual(await pi.toldIds(), []);
});

test("an ending while the agent is busy joins its next request, or makes one", async (t) => {
  const [world, pi] = await start(t);
  const endThen = (id, reply) => async () => {
    world.gate(id).open();
    await pi.until(() => pi.footer()?.includes(`✓${id.slice(1)}`));
    return reply;
  };
  const starts = ["j1", "j2"].map((id) => call("bg_run", { command: world.gate(id).passed }));
  await pi.turn(...starts, endThen("j1", bash("echo work")), endThen("j2", "all done"), "noted");
  const [, , , joined, made, ...extra] = world.model.requests;
  assert.match(joined.fresh, /^work\n\n\[Automatic notice[\s\S]*j1 completed/);
  assert.match(made.fresh, /^\[Automatic notice[\s\S]*j2 completed/);
  assert.deepEqual(extra, []);
});

test("notify starts no turn, silent only shows in the footer, and a watch wakes under both", async (t) => {
  const [world, pi, gate] = await start(t, { policy: "notify" });
  await pi.turn(
    call("bg_run", { command: `${gate.passed}; true` }),
    call("bg_run", { command: `${gate.passed}; false`, notifyOnCompletion: "False" }),
  );
  gate.open();
  await pi.until(() => pi.footer() === "bg ✓1 ✗1");
  await pi.told();
  assert.equal(world.model.requests.length, 3);
  assert.deepEqual(await pi.toldIds(), ["j1"]);
  assert.match(world.model.requests[3].fresh, /j1 completed/);

  await pi.command("/bg-handoff policy silent");
  const [started] = await pi.turn(call("bg_run", { command: "sleep 600" }), call("bg_wait_for_task", { taskId: "j3" }));
  assert.match(started.text, /No notice will follow/);
  await pi.command("/kill 3");
  await pi.told(2);
  assert.match(world.model.requests.at(-1).fresh, /j3 killed: stopped by the user/);
});

test("a stop by the user is told as that, and starts no turn", async (t) => {
  const [world, pi] = await start(t);
  await pi.turn(call("bg_run", { command: "sleep 211" }), call("bg_run", { command: "sleep 212" }));
  assert.match(await pi.command("/jobs"), /j2 running · \w+ · \d+s · sleep 212\n.*output\.log\nj1 running/);
  assert.match(await pi.command("/bg kill j1"), /j1 killed/);
  assert.match((await pi.told())[0], /stopped by the user/);
  assert.deepEqual([world.model.requests.length, world.processes(/^sleep/).length], [3, 1]);
});

test("Esc spares jobs, and no notice undoes it", async (t) => {
  const [world, pi, gate] = await start(t);
  const from = await pi.begin(call("bg_run", { command: gate.passed }), bash("echo started; sleep 600"));
  await pi.event((event) => event.partialResult?.content[0]?.text === "started\n", from);
  await pi.send({ type: "abort" });
  await pi.results(from);
  gate.open();
  assert.match((await pi.told())[0], /j1 completed/);
  assert.equal(world.model.requests.length, 2);
});

test("after 8 waits have run out the next is refused, until the user speaks", async (t) => {
  const [world, pi] = await start(t);
  const four = Array.from({ length: 4 }, () => call("bg_wait", { seconds: 1, reason: "deploy" }));
  const hasRunOut = (count) => until(async () => (await pi.command("/bg-wait status")).includes(`${8 - count} of 8`));
  // Timers that are armed together may still be told in two notices.
  const afterAll = (count, step) => (request) => {
    if (JSON.stringify(request.body).split("is over: deploy").length > count) return step;
    world.model.script.unshift(afterAll(count, step));
    return "waiting";
  };
  const results = await pi.turn(four, afterAll(4, four), afterAll(8, call("bg_wait", { seconds: 1 })), "reporting");
  await hasRunOut(8);
  assert.ok(results.at(-1).isError);
  assert.match(results.at(-1).text, /8 waits in a row.*Report to the user/);
  assert.ok(!(await pi.tool("bg_wait", { seconds: 300 })).isError);
  assert.match(await pi.command("/bg-wait 200 lunch"), /3m20s/);
  await pi.until(() => /^bg ⠋ waiting 3m\d+s ×2$/.test(pi.footer()));
  await pi.command("/bg-wait off");
  assert.match((await pi.tool("bg_wait", { seconds: 1 })).text, /switched waiting off/);
  await pi.until(() => pi.footer() === undefined);
});

test("a watch runs out without stopping its job, and a second watch replaces the first", async (t) => {
  const [world, pi] = await start(t);
  await pi.turn(call("bg_run", { command: "echo working; sleep 600" }), call("bg_wait_for_task", { taskId: "j1" }));
  await pi.tool("bg_wait_for_task", { taskId: "j1", timeoutSeconds: 1 });
  assert.match((await pi.told())[0], /wait of 1s ran out\. j1 running for[\s\S]*1: working/);
  assert.match(await pi.command("/bg-wait status"), /7 of 8[\s\S]*No wait is armed/);
  assert.equal(world.processes(/^sleep 600/).length, 1);
});

test("until matches across split writes, fires once, and counts earlier output that was never shown", async (t) => {
  const [world, pi, gate] = await start(t);
  const command = `echo early; printf 'acc\\033[1mep'; ${gate.passed}; printf 'ting\\n'; ${world.gate("end").passed}; exit 1`;
  await pi.tool("bg_run", { command });
  await until(async () => (await world.jobs())[0].lines === 2);
  assert.match(
    (await pi.tool("bg_wait_for_task", { taskId: "j1", until: "^early" })).text,
    /match for \/\^early\/ in line 1/,
  );
  await pi.tool("bg_wait_for_task", { taskId: "j1", until: "^accepting$" });
  gate.open();
  assert.match((await pi.told())[0], /in line 2\.\n2: accepting$/);
  assert.match(
    (await pi.tool("bg_wait_for_task", { taskId: "j1", until: "accepting" })).text,
    /^Waiting.*Line 2 matches/,
  );
  world.gate("end").open();
  assert.match((await pi.told(2))[1], /j1 failed/);
  assert.deepEqual(await pi.toldIds(), ["j1"]);
  assert.equal((await pi.notices()).length, 2);
});

test("until finds a match that a tail left out, unless a later one was shown", async (t) => {
  const [world, pi] = await start(t);
  await pi.tool("bg_run", { command: "echo accepting; echo 'build 1'; seq 1000; echo 'build 2'; sleep 600" });
  await until(async () => (await world.jobs())[0].lines === 1003);
  await pi.tool("bg_logs", { taskId: "j1", tail: 2 });
  const wait = async (until) => (await pi.tool("bg_wait_for_task", { taskId: "j1", until })).text;
  assert.match(await wait("^build"), /^Waiting.*Line 1003 matches/);
  assert.match(await wait("accepting"), /in line 1\.\n1: accepting/);
  assert.match(await wait("accepting"), /^Waiting.*Line 1 matches/);
});

test("until waits past a match that a watch has shown", async (t) => {
  const [world, pi] = await start(t);
  const [first, second] = [world.gate("first"), world.gate("second")];
  const command = `${first.passed}; echo starting; echo 'batch 1'; ${second.passed}; echo 'batch 2'; sleep 600`;
  await pi.tool("bg_run", { command, watch: "batch" });
  first.open();
  await until(() => world.model.timesSent("2: batch 1") > 0);
  assert.match((await pi.tool("bg_wait_for_task", { taskId: "j1", until: "batch" })).text, /^Waiting.*Line 2 matches/);
  second.open();
  await until(() => world.model.timesSent("in line 3") > 0);
});

test("until waits past a match that a search has shown", async (t) => {
  const [, pi] = await start(t);
  await pi.tool("bg_run", { command: "echo start; echo round 1 done; sleep 600" });
  await until(async () => /2: round/.test((await pi.tool("bg_logs", { taskId: "j1", grep: "round" })).text));
  const { text } = await pi.tool("bg_wait_for_task", { taskId: "j1", until: "done" });
  assert.match(text, /^Waiting .* Line 2 matches, but you have been shown it/);
});

test("until fires on a long line that a search has shown with a cut", async (t) => {
  const [world, pi] = await start(t);
  world.write("lines", `start\nbegin ${"word ".repeat(700)}deployed ${"word ".repeat(700)}\n`);
  await pi.tool("bg_run", { command: "cat lines; sleep 600" });
  await until(async () => /2: begin/.test((await pi.tool("bg_logs", { taskId: "j1", grep: "begin" })).text));
  assert.match((await pi.tool("bg_wait_for_task", { taskId: "j1", until: "deployed" })).text, /in line 2/);
});

test("until fires on a line that a search has shown unfinished", async (t) => {
  const [world, pi] = await start(t);
  const gate = world.gate();
  await pi.tool("bg_run", {
    command: `echo start; printf 'Migrating '; ${gate.passed}; echo over; sleep 600`,
    watch: "error",
  });
  await until(async () => /2: Migrating/.test((await pi.tool("bg_logs", { taskId: "j1", grep: "Migr" })).text));
  await pi.tool("bg_wait_for_task", { taskId: "j1", until: "over" });
  gate.open();
  await until(() => world.model.timesSent("in line 2") > 0);
});

test("a list gives the cause of a new failure, but what only a script saw still gets its notice", async (t) => {
  const world = await World.for(t, { settings: { defaultTools: ["bash", "codemode"] } });
  const pi = await world.pi();
  const failThen = (id, step) => [
    call("bg_run", { command: `${world.gate(id).passed}; echo 'error: ${id} broke'; exit 1` }),
    async () => {
      world.gate(id).open();
      await pi.until(() => /✗/.test(pi.footer()));
      return step;
    },
    "done",
  ];
  const [, list] = await pi.turn(...failThen("j1", call("bg_status")));
  assert.match(list.text, /j1 failed.*\n1: error: j1 broke/);
  await pi.until(() => pi.footer() === undefined);
  const code = `await tools.bg_status({}); await tools.bg_logs({ taskId: "j2" }); await tools.bg_kill({ taskId: "j2" });
    await tools.bg_kill({ taskId: (await tools.bg_run({ command: "sleep 600" })).job_id }); return "nothing"`;
  await pi.turn(...failThen("j2", call("codemode", { code })));
  assert.deepEqual(await pi.toldIds(), ["j2"]);
});

test("until ready wants a port of the job's own", async (t) => {
  const [, pi, gate] = await start(t);
  const ready = (taskId) => call("bg_wait_for_task", { taskId, until: "ready" });
  const starts = [`${gate.passed}; ${LISTENER}`, "sleep 600"].map((command) => call("bg_run", { command }));
  await pi.turn(...starts, [ready("j1"), ready("j2")]);
  gate.open();
  const [url] = /http:\/\/127\.0\.0\.1:\d+/.exec((await pi.told())[0]);
  assert.equal((await pi.turn(ready("j1")))[0].text, `j1 is ready, listening on ${url}`);
  assert.match(await pi.command("/bg-wait status"), /j2 until ready/);
});
