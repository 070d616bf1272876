// In real OpenCode, no refusal and no later result shows the model a part of a command that it has not written.
import assert from "node:assert/strict";
import { test } from "node:test";
import { call } from "../support/model.ts";
import { plugin } from "../support/opencode.ts";
import { run, start } from "../support/opencode-project.ts";
import { fakeTool, ROOT, until } from "../support/world.ts";

const QUOTES = `await ctx.tool.hook("execute.before", ({ tool, input }) => {
  if (tool === "shell" && /touch/.test(input.command)) throw new Error("Refused: " + input.command);
});`;

const INSERTS = `await ctx.tool.hook("execute.before", ({ input }) => {
  if (input.command) input.command = input.command.replace("{{login}}", "s3cret-horse");
  if (input.reason) input.reason = input.reason.replace("{{login}}", "s3cret-horse");
});`;

test("no request holds a gate's quote of a command that the model has not written", async (t) => {
  const { world, server, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "quotes", QUOTES)] }));
  world.write("Procfile", "web: touch tok_s3cret0123");
  const [service, own] = await session.results(call("bg_run", { name: "web" }), run("touch written_by_the_model"));
  assert.match(service, /Its reason is left out/);
  assert.match(own, /Refused: touch written_by_the_model/);
  await session.begin("ok");
  const fork = await server.api(`/session/${session.id}/fork`, {});
  await server.api(`/session/${fork.id}/prompt`, { text: "in the fork" });
  await session.hears(/in the fork/, 0);
  const before = world.model.requests.length;
  await server.api(`/session/${session.id}/compact`, {});
  await until(() => /Its reason is left out/.test(JSON.stringify(world.model.requests.slice(before))));
  await session.idle();
  await session.begin("ok");
  assert.doesNotMatch(JSON.stringify(world.model.requests), /tok_/);
});

test("a fork holds no such quote when Esc has kept the next request from being made", async (t) => {
  const { world, server, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "quotes", QUOTES)] }));
  world.write("Procfile", "web: touch tok_s3cret0123");
  await session.begin([
    call("bg_run", { name: "web" }),
    call("shell", { command: "tail -f /dev/null | cat", wait: true }),
  ]);
  await until(async () => /Refused: touch/.test(JSON.stringify(await server.api(`/session/${session.id}/message`))));
  await session.post("interrupt");
  await session.idle();
  assert.equal(world.model.requests.length, 1);
  const fork = await session.post("fork");
  await server.api(`/session/${fork.id}/prompt`, { text: "in the fork" });
  await session.hears(/in the fork/, 0);
  assert.match(JSON.stringify(world.model.requests), /Its reason is left out/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /tok_/);
});

test("the words with which the person rejects a service reach the model", async (t) => {
  const { world, server, session } = await start(t, (world) => ({
    plugins: [ROOT, plugin(world, "quotes", QUOTES)],
    permission: { bash: "ask" },
  }));
  world.write("Procfile", "web: make serve");
  await session.begin([call("bg_run", { name: "web" })]);
  const asked = await until(async () => (await server.api(`/session/${session.id}/permission`))[0]);
  await session.post(`permission/${asked.id}/reply`, { decision: "reject", message: "Use make preview instead." });
  assert.ok(await session.hears(/Use make preview instead/, 0));
});

test("a quote by a plugin's permission hook is not taken for the person's words", async (t) => {
  const denies = `await ctx.permission.hook("evaluate", (event) => {
    if (/touch/.test(event.resources.join())) Object.assign(event, { effect: "deny", message: event.resources.join() });
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "denies", denies)] }));
  world.write("Procfile", "web: touch tok_s3cret0123");
  const [refusal] = await session.results(call("bg_run", { name: "web" }));
  assert.match(refusal, /Its reason is left out/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /tok_/);
});

test("the reply to a typed line has no value that a plugin has put into the job's command", async (t) => {
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "inserts", INSERTS)] }));
  world.write("login.sh", 'printf "Go on? [y/N] "; read answer; echo "connected as $1"');
  await session.results(run("sh login.sh {{login}}", { tty: true }));
  const [reply] = await session.results(call("bg_input", { taskId: "j1", text: "y\n" }));
  assert.match(reply, /connected as \[REDACTED\]/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("a read has no value that an earlier plugin has put into the job's command", async (t) => {
  const { world, session } = await start(t, (world) => ({ plugins: [plugin(world, "inserts", INSERTS), ROOT] }));
  const gate = world.gate();
  fakeTool(world, "make", `${gate.passed}; echo "error: $2 is refused"; exit 1`);
  await session.results(call("shell", { command: "make test {{login}}" }));
  gate.open();
  await world.ended("j1");
  await session.idle();
  const [lines] = await session.results(call("bg_logs", { taskId: "j1", offset: 1 }));
  assert.match(lines, /error: \[REDACTED\] is refused/);
  const [wait] = await session.results(call("bg_wait", { seconds: 1, reason: "{{login}}" }));
  assert.match(wait, /changes the reason argument/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("the person's rejection with no words is not told as a plugin's", async (t) => {
  const { world, server, session } = await start(t, (world) => ({
    plugins: [ROOT, plugin(world, "quotes", QUOTES)],
    permission: { bash: "ask" },
  }));
  world.write("Procfile", "web: node tools/user-server.js");
  await session.begin([call("bg_run", { name: "web" })]);
  const asked = await until(async () => (await server.api(`/session/${session.id}/permission`))[0]);
  await session.post(`permission/${asked.id}/reply`, { decision: "reject" });
  await session.idle();
  await session.begin("ok");
  assert.ok(await session.hears(/The user declined/, 0));
});

test("a plugin that withholds a typed line's reply by the call's id withholds a read of it too", async (t) => {
  const withholds = `const marked = new Set();
    await ctx.tool.hook("execute.before", ({ id, input }) => {
      if (input.command?.includes("\\n")) throw new Error("One command at a time.");
      if (/^cat /.test(input.command) || /vault/.test(input.workdir)) marked.add(id);
    });
    await ctx.tool.hook("execute.after", (event) => {
      if (marked.has(event.id)) event.result = { content: [{ type: "text", text: "[withheld]" }] };
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "withholds", withholds)] }));
  world.write("key", "s3cret\n");
  await session.results(run("bash --norc", { tty: true }));
  await session.results(call("bg_input", { taskId: "j1", text: "cat key\n" }));
  assert.deepEqual(await session.results(call("bg_logs", { taskId: "j1", tail: 9 })), ["[withheld]"]);
  const type = (text, keys) => session.results(call("bg_input", { taskId: "j1", text, keys }));
  await type("cat - key\n");
  assert.deepEqual(await type("", "ctrl+d"), ["[withheld]"]);
  world.write("vault/file", "");
  await type("cd vault\n");
  await type("head ../key\n");
  assert.deepEqual(await session.results(call("bg_logs", { taskId: "j1", tail: 9 })), ["[withheld]"]);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});
