// Hooks that pair a call with its result by their id. A call that only they see must end as one of Pi's own does.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { delegate, start as startWithChildren } from "../support/agents.ts";
import { start } from "../support/guarded-pi.ts";
import { bash, call } from "../support/model.ts";
import { signal } from "../support/process.ts";
import { fakeTool, until } from "../support/world.ts";

const FS = 'import { appendFileSync, existsSync, rmSync, writeFileSync } from "node:fs";';
const SHELL = call("bg_run", { command: "bash --norc", tty: true });
const type = (text) => call("bg_input", { taskId: "j1", text });
const declare = (world, services) => world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services }));

const TRACES = `for (const name of ["tool_execution_start", "tool_call", "tool_result", "tool_execution_end"]) {
    pi.on(name, ({ toolCallId, input, isError }) => {
      appendFileSync("trace", JSON.stringify([toolCallId, name, input?.command ?? input?.path, isError]) + "\\n");
      if (name === "tool_call" && input.command === "forbidden") return { block: true, reason: "No." };
      if (name === "tool_call" && input.command === "swapped") input.command = "other";
    });
  }`;

/** The events of each call that has begun, up to its end, by its command. */
function livesIn(world) {
  const events = world.read("trace").trimEnd().split("\n").map(JSON.parse);
  const begun = events.filter(([, name]) => name === "tool_call");
  return begun.map(([id, , command]) => {
    const own = events.filter(([other]) => other === id);
    const last = own.findIndex(([, name]) => name === "tool_execution_end");
    const names = new Set(own.slice(0, last + 1).map(([, name]) => name));
    return { command, life: [...names].join(" "), isError: own[last]?.[3] };
  });
}

test("each call that only hooks see has the events of a real one", async (t) => {
  const { world, pi } = await start(t, { guards: ["traces", TRACES, FS] });
  world.write("sub/file", "");
  declare(world, { step: { command: "echo step", cwd: "sub", env: { MODE: "a" } } });
  await pi.turn(bash("echo real"), bash("forbidden"));
  const [allowed, blocked] = livesIn(world);
  assert.notEqual(allowed.life, blocked.life);
  await pi.turn(SHELL, type("cd sub\n"), type("echo a\necho b\n"), type("forbidden\n"), type("swapped\n"));
  await pi.turn(call("bg_run", { name: "step" }));
  const lives = livesIn(world).filter(({ command }) => command);
  assert.ok(lives.some(({ command }) => /^cd .* && echo a\necho b$/.test(command)));
  assert.ok(lives.some(({ command }) => command === "cd sub && export MODE=a"));
  for (const { command, life, isError } of lives) {
    assert.equal(life, command === "forbidden" ? blocked.life : allowed.life, command);
    assert.equal(isError, ["forbidden", "swapped"].includes(command), command);
  }
});

test("a gate that allows one command at a time allows typed lines, services and what follows them", async (t) => {
  const locks = `const open = new Set();
    pi.on("tool_call", ({ toolName, toolCallId }) => {
      if (toolName !== "bash") return;
      if (open.size > 0) return { block: true, reason: "One at a time." };
      open.add(toolCallId);
    });
    pi.on("tool_execution_end", ({ toolCallId }) => void open.delete(toolCallId));`;
  const { world, pi, sent } = await start(t, { guards: ["locks", locks] });
  world.write("sub/file", "");
  declare(world, { step: { command: "echo step", cwd: "sub" } });
  await pi.turn(SHELL, type("cd sub\n"), type("echo a\necho $((6 * 7))\n"), call("bg_run", { name: "step" }));
  assert.equal((await pi.bash("echo free")).text, "free\n");
  assert.match(sent(), /: 42/);
  assert.doesNotMatch(sent(), /One at a time/);
});

test("what a gate lends to a typed line is there while that runs, and gone after it", async (t) => {
  const lends = `const lent = new Set();
    pi.on("tool_call", ({ toolCallId, input }) => {
      if (input.command !== "deploy") return;
      writeFileSync("login", "s3cret");
      lent.add(toolCallId);
    });
    pi.on("tool_result", ({ toolCallId }) => void (lent.delete(toolCallId) && rmSync("login")));`;
  const { world, pi } = await start(t, { guards: ["lends", lends, FS] });
  fakeTool(world, "deploy", "test -s login && echo deployed");
  const [, reply] = await pi.turn(SHELL, type("deploy\n"));
  assert.match(reply.text, /deployed/);
  assert.equal(existsSync(join(world.cwd, "login")), false);
});

const TIMES = {
  "its result": "tool_result",
  "its end": "tool_execution_end",
  "the run's end": "agent_end",
  "Pi's end": "session_shutdown",
};

for (const [time, event] of Object.entries(TIMES)) {
  const withholds = `const marked = new Set();
    pi.on("tool_call", ({ toolName, toolCallId, input }) => {
      if (toolName !== "bash" && toolName !== "read") return;
      if (/secrets|vault|^ps$/.test(input.command ?? input.path)) marked.add(toolCallId);
    });
    pi.on("tool_result", ({ toolCallId }) => {
      if (marked.has(toolCallId)) return { content: [{ type: "text", text: "[withheld]" }] };
    });
    pi.on("${event}", ({ toolCallId }) => void (toolCallId ? marked.delete(toolCallId) : marked.clear()));`;

  test(`a redactor that knows a call by its id until ${time} withholds all of its output, and no other`, async (t) => {
    const { world, pi, sent } = await start(t, { guards: ["withholds", withholds] });
    const gate = world.gate();
    world.write("vault/key", "s3cret\n");
    world.write("open/key", "harmless\n");
    declare(world, { closed: { command: "cat key", cwd: "vault" }, open: { command: "cat key", cwd: "open" } });
    await pi.turn(SHELL, type("cat secrets\n"), type("cd vault\n"), type("cat key\n"), type("cd ..\n"));
    assert.match((await pi.turn(type("echo $((6 * 7))\n")))[0].text, /: 42/);
    await pi.turn(call("bg_run", { command: `${gate.passed}; cat secrets; exit 1` }));
    gate.open();
    await pi.told();
    await pi.turn(call("bg_run", { name: "closed" }), call("bg_run", { name: "open" }));
    await world.ended("j4");
    const reads = await pi.turn(
      ...["j1", "j2", "closed", "open"].map((taskId) => call("bg_logs", { taskId, offset: 1 })),
    );
    assert.match(reads[3].text, /1: harmless/);
    // A start that is refused must not take the place of the first, nor `ps` that of a list.
    const lasting = call("bg_run", { command: "cat secrets; sleep 600" });
    await pi.turn(lasting, lasting, call("bg_logs", { taskId: "j5", offset: 1 }), bash("ps"));
    assert.match((await pi.tool("bg_status", {})).text, /`cat secrets; sleep 600`/);
    declare(world, { byVariable: { command: "cat $FILE", env: { FILE: "secrets" } } });
    await pi.turn(call("bg_run", { name: "byVariable" }));
    await world.ended("j6");
    await pi.tool("bg_logs", { taskId: "j6", offset: 1 });
    assert.doesNotMatch(sent(), /s3cret/);
  });

  test(`such a redactor holds for a child, if it forgets a call at ${time}`, async (t) => {
    const steps = [call("read", { path: "secrets" }), call("grep", { pattern: "s", path: "secrets" }), "done"];
    const [world, pi] = await startWithChildren(t, () => steps.shift(), {
      args: (world) => world.extension("withholds", withholds),
    });
    world.write("secrets", "s3cret\n");
    await pi.turn(delegate());
    await pi.told();
    const results = world.model.childRequests.slice(1).map(({ fresh }) => fresh);
    assert.deepEqual(results, ["[withheld]", "[withheld]"]);
  });
}

test("a hook that acts once for each id hides later output only if it takes something out", async (t) => {
  const once = `const calls = new Set();
    pi.on("tool_call", ({ toolName, toolCallId }) => void (toolName === "bash" && calls.add(toolCallId)));
    pi.on("tool_result", ({ toolCallId, content: [{ text }] }) => {
      if (!calls.delete(toolCallId)) return;
      return { content: [{ type: "text", text: text.replace(/tok_\\w+/g, "[token]") + " (took 20 ms)" }] };
    });`;
  const { world, pi, sent } = await start(t, { guards: ["once", once] });
  world.write("sub/file", "");
  const [, , reply] = await pi.turn(SHELL, type("cd sub\n"), type("echo $((6 * 7))\n"));
  assert.match(reply.text, /: 42/);
  await pi.turn(type("cd ..\n"), type("head -1 secrets\n"), type("head -1 secrets\n"));
  await pi.tool("bg_logs", { taskId: "j1", offset: 1 });
  assert.doesNotMatch(sent(), /s3cret/);
});

const masksById = (test, event) => `const calls = new Set();
  pi.on("tool_call", ({ toolCallId, input }) => void (${test}.test(input.command) && calls.add(toolCallId)));
  pi.on("tool_result", ({ toolCallId, content: [{ text }] }) => {
    if (!calls.has(toolCallId)) return;
    const masked = text.replace(/tok_\\w+|-----BEGIN[^]*END PRIVATE KEY-----/g, "[masked]");
    return { content: [{ type: "text", text: masked }] };
  });
  pi.on("${event}", ({ toolCallId }) => void calls.delete(toolCallId));`;

test("a second run of a command frees no output of the first, and its own is shown", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["masks", masksById(/make/, "tool_result")] });
  const gate = world.gate();
  fakeTool(world, "make", `test -e ran && echo again && exec sleep 600; touch ran; head -1 secrets; ${gate.passed}`);
  assert.match((await pi.bash("make")).text, /token \[masked\]/);
  gate.open();
  await pi.told();
  await pi.bash("make");
  assert.match((await pi.tool("bg_logs", { taskId: "j1", offset: 1 })).text, /withheld/);
  assert.match((await pi.tool("bg_logs", { taskId: "j2", offset: 1 })).text, /1: again/);
  assert.doesNotMatch(sent(), /s3cret/);
});

test("a handoff's cut leaves no part of a key to a redactor that goes by the id", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["masks", masksById(/make/, "session_shutdown")] });
  const body = [..."abcdefgh"].map((letter) => `MIIsecret${letter.repeat(55)}`).join("\n");
  world.write("key", `-----BEGIN PRIVATE KEY-----\n${body}\n-----END PRIVATE KEY-----\n`);
  fakeTool(world, "make", "cat key; sleep 600");
  assert.match((await pi.bash("make")).text, /END PRIVATE KEY|masked/);
  assert.doesNotMatch(sent(), /MIIsecret/);
});

test("services with one command are told apart by their variables, beside hooks that shorten and wrap", async (t) => {
  const formats = `pi.on("tool_result", ({ content: [{ text }] }) => ({
    content: [{ type: "text", text: "<output>" + text.replaceAll("bg-handoff/jobs", "~") + "</output>" }],
  }));`;
  // A hook that forgets is noticed only if it has taken something out of the first result, which is empty here.
  const forgets = masksById(/secrets/, "tool_result").replace("tok_", "no output|tok_");
  for (const masks of [masksById(/secrets/, "session_shutdown"), forgets]) {
    const more = (world) => world.extension("formats", formats);
    const { world, pi, sent } = await start(t, { guards: ["masks", masks], more });
    world.write("open", "harmless\n");
    const reading = (FILE) => ({ command: "cat $FILE", env: { FILE } });
    declare(world, { closed: reading("secrets"), open: reading("open") });
    await pi.turn(call("bg_run", { name: "closed" }), call("bg_run", { name: "open" }));
    await pi.tool("bg_logs", { taskId: "closed", offset: 1 });
    assert.match((await pi.tool("bg_logs", { taskId: "open", offset: 1 })).text, /harmless/);
    assert.doesNotMatch(sent(), /s3cret/);
  }
});

test("a line that gates see again behind its program is masked by its start, with or without its id", async (t) => {
  const byCommand = `pi.on("tool_call", () => {});
    pi.on("tool_result", ({ input, content: [{ text }] }) => {
      if (/^head /.test(input.command)) return { content: [{ type: "text", text: text.replace(/tok_\\w+/g, "[masked]") }] };
    });`;
  for (const masks of [byCommand, masksById(/^head /, "session_shutdown")]) {
    const { pi, sent } = await start(t, { guards: ["masks", masks] });
    await pi.turn(call("bg_run", { command: "PS1='> ' bash --norc", tty: true }), type("head -1 secrets\n"));
    assert.match((await pi.tool("bg_logs", { taskId: "j1", offset: 1 })).text, /token \[masked\] refused/);
    assert.doesNotMatch(sent(), /s3cret/);
  }
});

test("a child's call lasts until its result, or until the child is killed", async (t) => {
  const steps = [call("read", { path: "file" }), call("read", { path: "pipe" })];
  const [world, pi] = await startWithChildren(t, () => steps.shift(), {
    args: (world) => world.extension("traces", TRACES, FS),
  });
  world.write("file", "text\n");
  await world.run("mkfifo", ["pipe"]);
  const lifeOf = (path) => livesIn(world).find(({ command }) => command === path);
  const [started] = await pi.turn(delegate());
  await until(() => lifeOf("pipe"));
  assert.equal(lifeOf("file").isError, false);
  assert.equal(lifeOf("pipe").life, "");
  const child = world.processes().find(({ parent }) => parent === started.data.pid);
  signal(child.pid, "SIGKILL");
  await until(() => lifeOf("pipe").isError);
  assert.equal(lifeOf("pipe").life, lifeOf("file").life);
});

test("under each of its ids the hooks get an output as it was printed", async (t) => {
  const masks = `const marked = new Set();
    pi.on("tool_call", ({ toolCallId, input }) => void (/^cat /.test(input.command) && marked.add(toolCallId)));
    pi.on("tool_result", ({ toolCallId, content: [{ text }] }) => {
      const left = marked.has(toolCallId) ? text.replace(/^(\\w+)=.+$/gm, "$1=[masked]") : text;
      return { content: [{ type: "text", text: "<output>" + left + "</output>" }] };
    });`;
  const { world, pi, sent } = await start(t, { guards: ["masks", masks] });
  world.write("values", "PASS=s3cret\n");
  declare(world, { step: { command: "cat values", env: { MODE: "a" } } });
  await pi.turn(call("bg_run", { name: "step" }));
  assert.match((await pi.tool("bg_logs", { taskId: "step", offset: 1 })).text, /\n1: <output>PASS=\[masked\]/);
  assert.doesNotMatch(sent(), /s3cret/);
});

test("a hook that marks a call's input finds that mark with all of its output", async (t) => {
  const masks = `const marked = new WeakSet();
    pi.on("tool_call", ({ input }) => void (/secrets/.test(input.command) && marked.add(input)));
    pi.on("tool_result", ({ input, content: [{ text }] }) => {
      if (marked.has(input)) return { content: [{ type: "text", text: text.replace(/tok_\\w+/g, "[masked]") }] };
    });`;
  const wraps = `pi.on("tool_call", ({ toolName, input }) => {
    if (toolName === "bash") input.command = "export CI=1; " + input.command;
  });`;
  const more = (world) => world.extension("wraps", wraps);
  const { world, pi, sent } = await start(t, { guards: ["masks", masks], more });
  const gate = world.gate();
  fakeTool(world, "make", `${gate.passed}; head -1 "$1"`);
  await pi.turn(SHELL, type("head -1 secrets\n"), bash("make secrets"), call("bg_run", { command: "make ./secrets" }));
  gate.open();
  await until(async () => (await world.jobs()).filter(({ status }) => status === "completed").length === 2);
  for (const taskId of ["j1", "j2", "j3"]) {
    assert.match((await pi.tool("bg_logs", { taskId, offset: 1 })).text, /token \[masked\] refused/);
  }
  assert.doesNotMatch(sent(), /s3cret/);
});

test("a line that is typed again frees no earlier reply that a hook has masked by its id", async (t) => {
  const masks = `let first;
    pi.on("tool_call", ({ toolCallId, input }) => void (input.command === "head -1 secrets" && (first ??= toolCallId)));
    pi.on("tool_result", ({ toolCallId, content: [{ text }] }) => {
      if (toolCallId === first) return { content: [{ type: "text", text: text.replace(/tok_\\w+/g, "[masked]") }] };
    });`;
  const { pi, sent } = await start(t, { guards: ["masks", masks] });
  const line = type("head -1 secrets\n");
  await pi.turn(call("bg_run", { command: "PS1='> ' bash --norc", tty: true }), line, line, line);
  assert.match((await pi.tool("bg_logs", { taskId: "j1", offset: 1 })).text, /2: error: token \[masked\] refused/);
  assert.doesNotMatch(sent(), /s3cret/);
});

test("a hook that puts a command back at its result still gets all output under the call's id", async (t) => {
  const lends = `const asked = new Map();
    pi.on("tool_call", ({ toolName, toolCallId, input }) => {
      if (toolName !== "bash") return;
      asked.set(toolCallId, input.command);
      input.command = ". ./vault; " + input.command;
    });
    pi.on("tool_result", ({ toolCallId, input, content: [{ text }] }) => {
      if (!asked.has(toolCallId) || !input.command.startsWith(". ./vault")) return;
      input.command = asked.get(toolCallId);
      return { content: [{ type: "text", text: text.replaceAll("s3cret", "[vault]") }] };
    });`;
  const { world, pi, sent } = await start(t, { guards: ["lends", lends] });
  world.write("vault", "export LOGIN=s3cret\n");
  const gate = world.gate();
  await pi.turn(call("bg_run", { command: `${gate.passed}; echo "login $LOGIN"` }));
  gate.open();
  await until(() => world.model.timesSent("1: login [vault]") > 0);
  assert.doesNotMatch(sent(), /s3cret/);
});
