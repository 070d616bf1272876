// Nothing counts as told unless the text that told it stands in the session.
import assert from "node:assert/strict";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { ROOT, until, World } from "../support/world.ts";

/** Fails with a cause that the command's own text doesn't hold, far from its last lines. */
const failing = (world, gate = "gate") => `${world.gate(gate).passed}; echo "error: bo"om; seq 900; exit 1`;

/** A step of the model that lets j1 end while it thinks. */
const afterEnding = (world, pi, step) => async () => {
  world.gate().open();
  await pi.until(() => /[✓✗]/.test(pi.footer()));
  return step;
};

for (const [what, step, notices] of [
  ["a list", call("bg_status"), 0],
  ["a status", call("bg_status", { taskId: "j1" }), 0],
  ["a read of its last lines", call("bg_logs", { taskId: "j1", tail: 3 }), 0],
  ["a read that holds the cause", call("bg_logs", { taskId: "j1", grep: "error" }), 0],
  ["a read with no room for more", call("bg_logs", { taskId: "j1", maxBytes: 100 }), 1],
  ["a stop", call("bg_kill", { taskId: "j1" }), 0],
  ["a list beside another call", [call("bg_status"), bash("true")], 0],
]) {
  test(`the cause of a failure reaches the model once, though ${what} comes first`, async (t) => {
    const world = await World.for(t);
    const pi = await world.pi();
    await pi.turn(call("bg_run", { command: failing(world) }), afterEnding(world, pi, step), "done");
    assert.equal((await pi.toldIds()).length, notices);
    assert.equal(world.model.timesSent("error: boom"), 1);
  });
}

test("a list gives the cause of a job that timed out, even one that the person has looked at", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const look = async () => {
    await pi.until(() => /✗/.test(pi.footer()));
    await pi.command("/jobs");
    return call("bg_status");
  };
  const start = call("bg_run", { command: "echo 'error: bo'om; sleep 20", timeoutSeconds: 1 });
  const [, list] = await pi.turn(start, look, "done");
  assert.match(list.text, /timed out.*\n1: error: boom/);
  assert.deepEqual([await pi.toldIds(), world.model.timesSent("error: boom")], [[], 1]);
});

test("the compact answers of the profile bg hold no output, so the notice follows", async (t) => {
  const world = await World.for(t, { config: { profile: "bg" } });
  const pi = await world.pi();
  const command = `${world.gate().passed}; echo "error: bo"om; exit 1`;
  await pi.turn(call("bg", { command }), afterEnding(world, pi, call("bg", { action: "status", pid: 1 })), "done");
  await pi.turn(call("bg", { command: "sleep 600" }), call("bg", { action: "stop", pid: 2 }));
  assert.deepEqual([await pi.toldIds(), world.model.timesSent("error: boom")], [["j1"], 1]);
});

for (const [what, change, notices] of [
  ["replaces a result's text", `{ content: [{ type: "text", text: "withheld" }] }`, 1],
  ["cuts it", `{ content: [{ type: "text", text: text.split("\\n")[0] }] }`, 1],
  ["masks a word in it", `{ content: [{ type: "text", text: text.replace("900", "***") }] }`, 0],
  ["replaces only its details", "{ details: { theirs: true } }", 0],
]) {
  test(`when another extension ${what}, the cause still arrives once`, async (t) => {
    const world = await World.for(t);
    const hook = `pi.on("tool_result", ({ toolName, content: [{ text }] }) => toolName === "bg_status" ? (${change}) : undefined);`;
    const pi = await world.pi({ args: world.extension("hook", hook) });
    const status = call("bg_status", { taskId: "j1" });
    await pi.turn(call("bg_run", { command: failing(world) }), afterEnding(world, pi, status), "done");
    assert.deepEqual([(await pi.toldIds()).length, world.model.timesSent("error: boom")], [notices, 1]);
  });
}

test("a result that never reached the session, as Pi was killed in its batch, has told nothing", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const batch = [call("bg_status", { taskId: "j1" }), bash("sleep 600")];
  await pi.begin(call("bg_run", { command: failing(world) }), afterEnding(world, pi, batch));
  await pi.event((event) => event.type === "tool_execution_end" && event.toolName === "bg_status");
  await pi.quit("SIGKILL");
  const resumed = await world.pi({ args: ["--continue"] });
  assert.deepEqual([await resumed.toldIds(), world.model.timesSent("error: boom")], [["j1"], 1]);
});

test("lines count as read on the branch that holds them, and not for a script's read", async (t) => {
  const world = await World.for(t, { settings: { defaultTools: ["bash", "codemode"] } });
  const pi = await world.pi({ args: world.extension("navigation", NAVIGATION) });
  await pi.tool("bg_run", { command: "echo first; sleep 600" });
  await until(async () => (await world.jobs())[0].lines === 1);
  const code = `const read = async () => (await tools.bg_logs({ taskId: "j1" })).output; return [await read(), await read()].join("|")`;
  assert.match((await pi.turn(call("codemode", { code })))[0].text, /1: first\|\s*$/);
  const before = (await pi.entries()).at(-1).id;
  const read = async () => (await pi.tool("bg_logs", { taskId: "j1" })).data.output;
  assert.deepEqual([await read(), await read()], ["1: first", ""]);
  await pi.command(`/do-tree ${before}`);
  assert.equal(await read(), "1: first");
});

test("six watches that fire together share the room, and what was left out can still be waited for", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const ids = [1, 2, 3, 4, 5, 6];
  const print = (id) => `${world.gate().passed}; seq -f "job${id} line %g ${"x".repeat(60)}" 45; echo up; sleep 600`;
  const watches = ids.map((taskId) => call("bg_wait_for_task", { taskId, until: "^up" }));
  await pi.turn(
    ids.map((id) => call("bg_run", { command: print(id) })),
    watches,
  );
  const letAllFire = async () => {
    world.gate().open();
    await until(async () => (await world.jobs()).every((job) => job.lines === 46));
    return bash("sleep 0.3");
  };
  await pi.turn(letAllFire, "noted");
  await until(async () => /No wait is armed/.test(await pi.command("/bg-wait status")));
  const sent = (await pi.told()).join("\n");
  for (const id of ids) {
    assert.match(sent, new RegExp(`job${id} line 45 `));
    const { text } = await pi.tool("bg_wait_for_task", { taskId: id, until: `job${id} line 5 ` });
    assert.match(text, sent.includes(`job${id} line 5 `) ? /^Waiting/ : /printed a match/);
  }
});

test("70 watches that run out together are each told once, in notices of 16 KB at most", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  const ids = Array.from({ length: 70 }, (_, at) => at + 1);
  await pi.turn(ids.map((id) => call("bg_run", { command: `seq 500; exec sleep 600 # ${id} ${"long ".repeat(60)}` })));
  await pi.turn([...ids.map((taskId) => call("bg_wait_for_task", { taskId, timeoutSeconds: 1 })), bash("sleep 2")]);
  await until(async () => /No wait is armed/.test(await pi.command("/bg-wait status")));
  const notices = await pi.told();
  assert.ok(notices.every((notice) => Buffer.byteLength(notice) <= 16_000));
  assert.deepEqual(
    notices
      .join("\n")
      .match(/(?<=ran out\. j)\d+/g)
      .map(Number)
      .sort((a, b) => a - b),
    ids,
  );
});

for (const order of ["before", "after"]) {
  test(`a prompt that a hook ${order} ours holds up arrives, and so does an ending meanwhile`, async (t) => {
    const world = await World.for(t);
    const hook = world.extension(
      "slow",
      `pi.on("input", async ({ text, source }) => {
        if (text !== "my prompt" || source === "extension") return;
        writeFileSync("gate", "");
        while (!existsSync("released")) await new Promise((resolve) => setTimeout(resolve, 20));
      });`,
      'import { existsSync, writeFileSync } from "node:fs";',
    );
    const pi = await world.pi(order === "before" ? { extension: null, args: [...hook, "-e", ROOT] } : { args: hook });
    await pi.tool("bg_run", { command: world.gate().passed });
    const prompted = pi.send({ type: "prompt", message: "my prompt" });
    // Where the wake can't know of the prompt, it is still under way when the hook ends.
    if (order === "before") world.model.script.push(bash("touch released; sleep 1"));
    else await world.ended("j1").then(() => world.run("sh", ["-c", "sleep 1.5; touch released"]));
    await prompted;
    await until(() => world.model.timesSent("my prompt") === 1 && world.model.timesSent("j1 completed") === 1);
  });
}

test("a character that the handoff splits is left for later", async (t) => {
  const world = await World.for(t, { config: { mode: "window", windowSeconds: 1 } });
  const { data } = await (await world.pi()).bash("printf 'caf\\303'; sleep 600");
  assert.equal(data.output, "caf");
});
