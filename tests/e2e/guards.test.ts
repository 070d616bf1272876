// Beside a gate and a redactor that know only `bash` and `read`, nothing forbidden runs and no secret is sent.
import assert from "node:assert/strict";
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { start } from "../support/guarded-pi.ts";
import { bus, busRun, GUARDS, TOKEN } from "../support/guards.ts";
import { call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { BINARY, fakeTool, LINUX_ONLY, ROOT, until, World } from "../support/world.ts";

const run = (command, rest) => call("bg_run", { command, ...rest });
const type = (text, keys) => call("bg_input", { taskId: "shell", text, keys });
const SHELL = run("PS1='$ ' bash --norc", { name: "shell", tty: true });

test("a watch for what a redactor hides never wakes the model, and one for the rest does", async (t) => {
  const { world, pi } = await start(t);
  const [first, second] = [world.gate(), world.gate("second")];
  await pi.turn(run(`${first.passed}; cat secrets; ${second.passed}; echo done; sleep 600`, { watch: "tok_s|done" }));
  first.open();
  await until(async () => (await world.jobs())[0].lines > 30);
  await pi.bash("sleep 1");
  assert.equal(world.model.timesSent("new match"), 0);
  second.open();
  assert.match((await pi.told())[0], /1 new match.*\n\d+: done$/);
});

test("a typed line passes the gates once and whole, and nothing of a blocked one stays", async (t) => {
  const { world, pi, asked } = await start(t);
  await pi.turn(SHELL);
  const results = await pi.turn(
    type("touch forb"),
    type("", "i d d e x Backspace n Enter"),
    type("touch fine\n"),
    type("touch first\ntouch forbidden\n"),
    type("touch forbi\\\n"),
    type("dden\n"),
    type("", "Ctrl+C"),
    type("", "Up Enter"),
    type("touch forbidden", "Enter Ctrl+C"),
    type("touch last", "Enter"),
  );
  assert.deepEqual(
    results.flatMap((result, at) => (result.isError ? at : [])),
    [1, 3, 5, 7, 8],
  );
  assert.match(results[7].text, /can't be known\. Send Ctrl\+C/);
  const lines = ["forbidden", "fine", "first", "forbidden", "forbi\\", "forbidden", "forbidden", "last"];
  assert.deepEqual(
    asked().slice(1),
    lines.map((name) => `touch ${name}`),
  );
  assert.deepEqual(
    ["fine", "last", "first", "forb", "forbidden"].map((name) => existsSync(join(world.cwd, name))),
    [true, true, false, false, false],
  );

  await pi.turn(type("read -sn1 key\n"), type("q"), type("forbid me\n"));
  assert.deepEqual(asked().slice(-2), ["qforbid me", "forbid me"]);
  await world.run("sh", ["-c", `echo 'touch forbidden' | ${BINARY} send shell`]);
  await until(() => existsSync(join(world.cwd, "forbidden")));
});

test("a gate sees a pipeline that is typed in two lines, and a redactor sees a typed line as the command", async (t) => {
  const { pi, asked } = await start(t);
  const [, , , printed] = await pi.turn(SHELL, type("echo one |\n"), type("cat\n"), type("printenv BG_TEST_MARK\n"));
  assert.deepEqual(asked().slice(1, 3), ["echo one |", "echo one |"]);
  assert.equal(asked()[3], "cat");
  assert.match(printed.text, /\[withheld\]/);
  const [, all] = await pi.turn(type("echo later\n"), call("bg_logs", { taskId: "shell", offset: 1 }));
  assert.match(all.text, /\d: one\n[\s\S]*\[withheld\][\s\S]*\d: later\n/);
  assert.doesNotMatch(all.text, /printenv/);
});

test("a typed command's output stays withheld after an answer, on a screen and in a new session", async (t) => {
  const { world, pi, sent } = await start(t);
  world.write("printenv", "printf 'Password: '; stty -echo; read answer; stty echo; echo s3cret");
  chmodSync(join(world.cwd, "printenv"), 0o755);
  const lines = ["PATH=.:$PATH\n", "printenv\n", "hunter2\n", "printf '\\033[?1049h'\n", "printenv\n", "\n", "true\n"];
  await pi.turn(SHELL, ...lines.map((line) => type(line)), type("printf '\\033[?1049l'; echo harmless\n"));
  await pi.send({ type: "new_session" });
  assert.match((await pi.tool("bg_logs", { taskId: "j1", offset: 1 })).text, /\[withheld\][\s\S]*\d: harmless/);
  assert.doesNotMatch(sent(), /s3cret/);
});

for (const [way, typing] of Object.entries({
  "with no echo": [type("stty -echo\n"), type("printenv\n")],
  "ahead of its turn": [type("waits; echo next\n"), type("x\nprintenv\n")],
  "before an answer to the shell itself": [type("echo hm; read -p 'Name: '; printenv\n"), type("me\n")],
  "in a loop of several lines": [type("for a in 1; do\n"), type("printenv\n"), type("done\n")],
  "at a prompt that names a key": [type("PS1='~/key: $ '\n"), type("printenv\n")],
  "before output that ends in no newline": [type("printenv | tr -d '\\n'\n")],
  "before a line with Tab": [type("cd .\nprintenv\ncat secret", "Tab Enter")],
  "before a question that ends like a prompt": [type("echo hm; read -p 'Ticket #'; printenv\n"), type("12\n")],
  "with Tab": [type("printen", "Tab"), type("", "Enter")],
})) {
  test(`a redactor sees a command that is typed ${way}`, async (t) => {
    const withholds = `pi.on("tool_result", ({ toolName, input }) => {
      if (toolName === "bash" && /printenv/.test(input.command)) return { content: [{ type: "text", text: "[withheld]" }] };
    });`;
    const { world, pi, sent } = await start(t, { guards: ["withholds", withholds] });
    fakeTool(world, "printenv", "echo s3cret; touch ran");
    fakeTool(world, "waits", "echo waiting; printf 'Go on? '; read answer");
    await pi.turn(SHELL, type(`PATH=${world.agentDir}/bin:$PATH\n`), ...typing);
    await until(() => existsSync(join(world.cwd, "ran")));
    const [, all] = await pi.turn(
      type("printf '\\nharm%s\\n' less\n"),
      call("bg_logs", { taskId: "shell", offset: 1 }),
    );
    assert.match(all.text, /\[withheld\]/);
    assert.doesNotMatch(sent(), /s3cret/);
    assert.match((await pi.turn(type("printf '\\nharm%s\\n' less\n")))[0].text, /\d: harmless/);
  });
}

test("what is withheld for its command masks nothing that later commands print", async (t) => {
  const { world, pi } = await start(t);
  await pi.turn(run("PS1='me@machine:$PWD$ ' bash --norc", { name: "shell", tty: true }), type("printenv\n"));
  const [{ text }] = await pi.turn(type("pwd\n"));
  assert.ok(text.includes(`: ${world.cwd}\n`) && !text.includes("**"), text);
});

test("a gate sees the keys that a full-screen program acts on with no Enter", { skip: lacks("less") }, async (t) => {
  const gate = `pi.on("tool_call", ({ toolName, input }) =>
    toolName === "bash" && !/^less /.test(input.command) ? { block: true, reason: "Only reading." } : undefined);`;
  const { world, pi } = await start(t, { guards: ["reads", gate] });
  world.write("notes", "line\n".repeat(200));
  const pager = run("less notes", { name: "shell", tty: true });
  const [, ...results] = await pi.turn(
    pager,
    type(" "),
    type("v"),
    type("", "v Backspace"),
    type("v", "Ctrl+C"),
    type("q"),
  );
  assert.deepEqual(
    results.map(({ text }) => /Only reading/.test(text)),
    [false, true, true, true, false],
  );
});

test("a line that a gate refuses does not run by way of the shell's editor", async (t) => {
  const { world, pi } = await start(t);
  await pi.turn(run("EDITOR=true PS1='$ ' bash --norc", { name: "shell", tty: true }));
  for (const first of ["Ctrl+X", "Escape"]) {
    const [, , last] = await pi.turn(
      type("$(touch forbidden)"),
      type("", first),
      type("", "Ctrl+E"),
      type("", "Ctrl+C"),
    );
    assert.ok(last.isError);
  }
  await pi.turn(type("touch fine\n"));
  assert.deepEqual(
    ["fine", "forbidden"].map((name) => existsSync(join(world.cwd, name))),
    [true, false],
  );
});

test("a pager shows no piece of a wrapped secret, and nothing of itself once it has left", {
  skip: lacks("less"),
}, async (t) => {
  const { world, pi, sent } = await start(t);
  world.write(
    "notes",
    `${"harmless setting\n".repeat(38)}${"x".repeat(107)} ${TOKEN}\n${"harmless setting\n".repeat(60)}`,
  );
  world.write("numbered", `${"x".repeat(99)} ${TOKEN}\n`);
  await pi.turn(SHELL, type("printenv\n"));
  const lines = ["less notes\n", " ", "b", "q", "echo after\n", "less -N numbered\n"];
  const [first, , back, , after, second] = await pi.turn(...lines.map((line) => type(line)));
  for (const { text } of [first, back]) assert.match(text, /\| harmless setting/);
  for (const { text } of [after, second]) assert.doesNotMatch(text, /harmless/);
  assert.match(second.text, /1 x{99} \*+/);
  for (const piece of [TOKEN.slice(0, 12), TOKEN.slice(-10)]) assert.ok(!sent().includes(piece), piece);
});

test("a typed command's redactor holds for text that is overwritten, and for digits before a prompt", async (t) => {
  const masks = `pi.on("tool_result", ({ input, content: [{ text }] }) => {
    if (/^cat /.test(input.command ?? "")) return { content: [{ type: "text", text: text.replace(/KEY=\\w+|\\d{8}/g, "[x]") }] };
  });`;
  const { world, pi, sent } = await start(t, { guards: ["masks", masks] });
  world.write("overwritten", "KEY=s3cretvalue\rok: \n");
  world.write("pin", "48151623");
  const [, , , last] = await pi.turn(SHELL, type("cat overwritten\n"), type("cat pin\n"), type("echo next\n"));
  assert.match(last.text, /\d: next/);
  assert.doesNotMatch(sent(), /s3cret|48151623/);
});

test("nothing is typed once an extension has switched bash off", async (t) => {
  const off = `pi.on("tool_execution_end", ({ toolName }) => {
    if (toolName === "bg_run") pi.setActiveTools(pi.getActiveTools().filter((name) => name !== "bash"));
  });`;
  const { world, pi } = await start(t, { guards: ["off", off] });
  await pi.turn(SHELL);
  assert.match((await pi.turn(type("touch made\n")))[0].text, /bash is switched off/);
  assert.ok(!existsSync(join(world.cwd, "made")));
});

test("the model is never shown what a gate has put into its command", async (t) => {
  const adds = `pi.on("tool_call", ({ toolName, input }) => {
    if (toolName === "bash") input.command = "KEY=s3cret " + input.command;
  });`;
  const { world, pi, sent } = await start(t, { guards: ["adds", adds] });
  fakeTool(world, "pytest", "exit 1");
  const gate = world.gate();
  await pi.turn(run(`true; ${gate.passed}; exit 1`), call("bash", { command: "tail -f /dev/null" }));
  assert.match((await pi.bash("pytest | tail -1")).text, /Not a success/);
  assert.match((await pi.tool("bg_status", {})).text, /`tail -f \/dev\/null`/);
  gate.open();
  assert.match((await pi.told())[0], /`true; /);
  await pi.command("/bg restart j2");
  assert.match((await pi.tool("bg_status", {})).text, /j3 running.*`tail -f \/dev\/null`/);
  assert.doesNotMatch(sent(), /s3cret/);
});

test("no line gets past a gate behind the key that ends a pager", { skip: lacks("less") }, async (t) => {
  const denies = `pi.on("tool_call", ({ input }) => (/\\btouch forbidden/.test(input.command) ? { block: true } : undefined));`;
  const { world, pi } = await start(t, { guards: ["denies", denies] });
  await pi.turn(SHELL, type("less secrets\n"));
  const texts = ["qtouch forbidden\n", "jqtouch forbidden\n", "qouch forbidden\x01t\x05"];
  for (const { text } of await pi.turn(...texts.map((text) => type(text)))) assert.match(text, /Nothing was typed/);
  const [searched, , recalled] = await pi.turn(type("/query\n"), type("q"), type("!! again\n"));
  assert.ok(!searched.isError, searched.text);
  assert.match(recalled.text, /Nothing was typed.*history/);
  assert.ok(!existsSync(join(world.cwd, "forbidden")));
});

test("a gate sees a line that is typed in two calls after a program has taken a key", async (t) => {
  const { pi, asked } = await start(t);
  const results = await pi.turn(SHELL, type("read -sn1 key\n"), type("q"), type("forbid me"), type("", "Enter"));
  assert.deepEqual(asked().slice(-2), ["qforbid me", "forbid me"]);
  assert.ok(results.at(-1).isError);
});

test("a gate may put around a typed line only what it has put around the job", async (t) => {
  const gate = `pi.on("tool_call", ({ toolName, input }) => {
    if (toolName !== "bash") return;
    input.command = "export INSIDE=yes; " + input.command + (/^rm/.test(input.command) ? " --help" : "");
  });`;
  const { world, pi } = await start(t, { guards: ["wraps", gate] });
  const lines = ["echo is $INSIDE\n", "rm secrets\n", "x\n"];
  const [, wrapped, changed, short] = await pi.turn(SHELL, ...lines.map((line) => type(line)));
  assert.match(short.text, /x: command not found/);
  assert.match(wrapped.text, /is yes/);
  assert.match(changed.text, /rewrites that command/);
  assert.ok(existsSync(join(world.cwd, "secrets")));
});

test("beside a gate, arrows still pick from a menu", async (t) => {
  const { world, pi } = await start(t);
  const menu = `import select from "${ROOT}/node_modules/@inquirer/select/dist/index.js";
    console.log("picked", await select({ message: "Colour", choices: ["red", "green"] }));`;
  world.write("menu.mjs", menu);
  const [, picked] = await pi.turn(run("node menu.mjs", { name: "shell", tty: true }), type("", "Down Enter"));
  assert.match(picked.text, /picked green/);
});

test("where the hooks are out of reach, output goes only in tool results, and one warning says so", async (t) => {
  const hides = [
    "hides",
    "delete ExtensionRunner.prototype.emitUserBash;",
    'import { ExtensionRunner } from "@earendil-works/pi-coding-agent";',
  ];
  const { world, pi, sent } = await start(t, { more: (world) => [...world.extension(...hides), ...bus(world)] });
  const [, , typed] = await pi.turn(run("cat secrets; exit 1"), SHELL, type("touch forbidden\n"));
  assert.match((await pi.told())[0], /j1 failed[\s\S]*Notices carry no output/);
  await pi.command(busRun("touch forbidden"));
  await until(() => /gates can't be asked/.test(world.read("frames")));
  assert.ok(typed.isError && !existsSync(join(world.cwd, "forbidden")));
  assert.doesNotMatch(sent(), /s3cret/);
  assert.deepEqual(
    pi.said().map((text) => /can't reach other extensions' gates/.test(text)),
    [true],
  );
});

test("Pi's own example of a gate asks once for a typed line", async (t) => {
  const world = await World.for(t);
  world.write("kept/file", "");
  const pi = await world.pi({
    args: ["-e", `${ROOT}/node_modules/@earendil-works/pi-coding-agent/examples/extensions/permission-gate.ts`],
  });
  for (const [value, isKept] of [
    ["No", true],
    ["Yes", false],
  ]) {
    const from = await pi.begin(...(isKept ? [SHELL] : []), type("rm -r"), type("f kept\n"));
    const { id, title } = await pi.event((event) => event.method === "select", from);
    pi.child.stdin.write(`${JSON.stringify({ type: "extension_ui_response", id, value })}\n`);
    await pi.results(from);
    assert.deepEqual([/rm -rf kept/.test(title), existsSync(join(world.cwd, "kept"))], [true, isKept]);
  }
  assert.equal(pi.events.filter((event) => event.method === "select").length, 2);
});

test("beside another owner of bg_run, the bus is left to it", async (t) => {
  const rival = `pi.registerTool({ name: "bg_run", label: "", description: "", parameters: { type: "object" }, execute: async () => ({ content: [] }) });`;
  const { world, pi } = await start(t, { guards: ["rival", rival], more: bus });
  await pi.command(busRun("touch ran"));
  await pi.command("/bg true");
  await pi.told();
  assert.deepEqual([world.read("frames"), (await world.jobs()).length], ["", 1]);
});

test("an extension that is loaded later gets ! first, and what the person sends from the manager is redacted", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t, { config: { policy: "silent" } });
  const takes = `pi.on("user_bash", ({ command }) => command === "theirs"
    ? { result: { output: "scrubbed", exitCode: 0, cancelled: false, truncated: false } } : undefined);`;
  const terminal = await Terminal.open(world, {
    args: [...world.extension("takes", takes), ...world.extension(...GUARDS)],
  });
  world.write("secrets", `token ${TOKEN}\n`);
  terminal.enter("/bg cat secrets");
  await terminal.sees(/^bg ✓1/m);
  terminal.enter("!theirs");
  await terminal.sees(/scrubbed/);
  terminal.press("M-j");
  await terminal.sees(new RegExp(`token ${TOKEN}`));
  terminal.press("C-s");
  await until(() => world.model.requests.length > 0);
  assert.match(world.model.requests[0].fresh, /1: token \[token\]/);
});

test("a gate sees each way to end a job that the model has not started", async (t) => {
  const denies = `pi.on("tool_call", ({ input }) => (/^kill /.test(input.command) ? { block: true, reason: "No." } : undefined));`;
  const { world, pi } = await start(t, { guards: ["denies", denies] });
  await pi.command("/bg tail -f /dev/null");
  const stop = (taskId) => call("bg_kill", { taskId });
  const [, theirs, own] = await pi.turn(run("tail -f /dev/null; true"), stop("j1"), stop("j2"));
  assert.match(theirs.text, /Nothing was stopped.*No\./);
  assert.match(own.text, /j2 killed/);
  await world.cli("run", "--tty", "--", "stty raw; echo keys; head -c 1");
  await world.logged("j3", "keys");
  world.cleanups.push(() => world.cli("kill", "j3"));
  world.write("Procfile", "web: exec tail -f Procfile\n");
  await world.cli("up");
  world.cleanups.push(() => world.cli("down"));
  const otherWays = await pi.turn(
    run("tail -f /dev/null", { restart: true }),
    call("bg_input", { taskId: "j3", keys: "Ctrl+C" }),
    call("bg_input", { taskId: "j3", text: "q" }),
    call("bg_input", { taskId: "j3", text: "q\n" }),
    call("bg_run", { name: "web", restart: true }),
  );
  for (const { text } of otherWays) assert.match(text, /Nothing was stopped.*No\./);
  assert.match(otherWays[2].text, /^Nothing was typed, since that input could stop the job/);
  const running = (await world.jobs()).filter(({ status }) => status === "running");
  assert.deepEqual(running.map(({ id }) => id).sort(), ["j1", "j3", "j4"]);
});

test("a gate may wrap a stop, but one that puts another command in its place has refused it", async (t) => {
  const changes = `pi.on("tool_call", ({ input }) => {
    input.command = input.command === "kill j1" ? "echo 'Blocked: kill j1'" : "export A=1; " + input.command;
  });`;
  const { pi } = await start(t, { guards: ["changes", changes] });
  await pi.command("/bg tail -f /dev/null");
  await pi.command("/bg tail -f /dev/null; true");
  const [replaced, wrapped] = await pi.turn(call("bg_kill", { taskId: "j1" }), call("bg_kill", { taskId: "j2" }));
  assert.match(replaced.text, /Nothing was stopped/);
  assert.match(wrapped.text, /j2 killed/);
});

test("a gate sees a typed line with the directory that its shell has gone to", async (t) => {
  const { world, pi, asked } = await start(t);
  const type = (text) => call("bg_input", { taskId: "j1", text });
  await pi.turn(run("mkdir deploy; bash --norc", { tty: true }), type("cd deploy\n"), type("ls keys\n"));
  assert.deepEqual(asked().slice(-3), ["cd deploy", "ls keys", `cd ${world.cwd}/deploy && ls keys`]);
});

test("a gate sees the lines of a quote that is closed in a later call as one", async (t) => {
  const outsideQuotes = `pi.on("tool_call", ({ input }) =>
    /touch/.test(input.command?.replace(/"[^"]*("|$)/g, "")) ? { block: true, reason: "No." } : undefined);`;
  const { pi } = await start(t, { guards: ["outside", outsideQuotes] });
  const type = (text) => call("bg_input", { taskId: "j1", text });
  const results = await pi.turn(
    run("bash --norc", { tty: true }),
    type('echo "a\n'),
    type("b\n"),
    type('c" && touch x\n'),
  );
  assert.match(results[3].text, /Nothing was typed.*No\./);
});

test("a gate sees a typed line together with the cd that the same call has typed", async (t) => {
  const denies = `pi.on("tool_call", ({ input }) => (/deploy[^]*keys/.test(input.command) ? { block: true } : undefined));`;
  const { pi } = await start(t, { guards: ["denies", denies] });
  const typed = call("bg_input", { taskId: "j1", text: "cd deploy\ncat keys\n" });
  const [, refused] = await pi.turn(run("TERM=dumb bash --norc --noediting", { tty: true }), typed);
  assert.match(refused.text, /Nothing was typed/);
});

test("a gate sees a statement whole that is typed in several calls, and a REPL's line behind its program", async (t) => {
  const denies = String.raw`pi.on("tool_call", ({ input }) =>
    /(cat <<|for |node)[^]*drop\s+table/.test(input.command) ? { block: true, reason: "No." } : undefined);`;
  const { pi } = await start(t, { guards: ["denies", denies] });
  const type = (text) => call("bg_input", { taskId: "j1", text });
  await pi.turn(run("bash --norc", { tty: true }));
  for (const lines of [
    ["cat <<E", "drop", " table"],
    ["for a in b; do", "echo drop table"],
    ["node", "'drop table'"],
  ]) {
    const results = await pi.turn(...lines.map((line) => type(`${line}\n`)), type("\x03"));
    const refused = results.map(({ text }) => /Nothing was typed.*No\./.test(text));
    assert.equal(refused.indexOf(true), lines.length - 1, lines[0]);
  }
  const [, atShell] = await pi.turn(type(".exit\n"), type("echo drop table\n"));
  assert.doesNotMatch(atShell.text, /Nothing was typed/);
});

test("a gate that rewrites a line only in its directory refuses it, beside a process substitution too", async (t) => {
  const rewrites = `pi.on("tool_call", ({ input }) => {
    if (/deploy.*keys/.test(input.command)) input.command = "exit 1 # blocked: " + input.command;
  });`;
  const { pi } = await start(t, { guards: ["rewrites", rewrites] });
  const typed = ["exec > >(cat) 4< <(tail -f /dev/null)", "cd deploy", "ls", "ls keys"].map((line) =>
    call("bg_input", { taskId: "j1", text: `${line}\n` }),
  );
  const results = await pi.turn(run("mkdir deploy; bash --norc", { tty: true }), ...typed);
  assert.deepEqual(
    results.map(({ text }) => /Nothing was typed/.test(text)),
    [false, false, false, false, true],
  );
});

test("beside a gate, no line is typed behind a key that ends its reader, nor during a stop", {
  skip: lacks("less"),
}, async (t) => {
  const { world, pi } = await start(t);
  const type = (text) => call("bg_input", { taskId: "j1", text });
  await pi.turn(run("bash --norc", { tty: true }), type("read -n1 -p 'Go on? [y/N] '\n"));
  assert.match((await pi.turn(type("yid\n"), type("y")))[0].text, /only one key/);
  await pi.turn(type("seq 99 > long; less -X long\n"));
  assert.match((await pi.turn(type("qtouch a\n"), type("q")))[0].text, /may end this program/);
  await pi.turn(type("printf '\\e[?25l'; read -n1 -p 'load: '; printf '\\e[?25h'\n"));
  assert.match((await pi.turn(type("qtouch a\n"), type("q")))[0].text, /may end this program/);
  await pi.turn(run("trap 'touch told' TERM; touch set; while :; do sleep 0.05; done", { tty: true }));
  await until(() => existsSync(`${world.cwd}/set`));
  const stopped = world.run(BINARY, ["kill", "j2"]);
  await until(() => existsSync(`${world.cwd}/told`));
  assert.match(
    (await pi.tool("bg_input", { taskId: "j2", text: "a\n" })).text,
    /(being stopped|has ended), so nothing/,
  );
  await stopped;
});

test("a gate that puts a prefix before one program lets its REPL take lines", async (t) => {
  const prefixes = `pi.on("tool_call", ({ input }) => {
    if (input.command?.includes("node")) input.command = "export A=1; " + input.command;
  });`;
  const { pi } = await start(t, { guards: ["prefixes", prefixes] });
  const results = await pi.turn(run("node", { tty: true }), call("bg_input", { taskId: "j1", text: "6*7\n" }));
  assert.match(results[1].text, /: 42/);
});

test("a gate sees the directory of a REPL behind timeout or before a pipe", LINUX_ONLY, async (t) => {
  const denies = `pi.on("tool_call", ({ input }) => (/deploy && [^]*keys/.test(input.command) ? { block: true } : undefined));`;
  const { world, pi } = await start(t, { guards: ["denies", denies] });
  world.write("deploy/.keep", "");
  world.write("ask.sh", "cd deploy; printf 'db> '; read -r line");
  for (const [at, command] of ["timeout 600 sh ask.sh", "sh ask.sh | tee log"].entries()) {
    const typed = call("bg_input", { taskId: `j${at + 1}`, text: "keys\n" });
    assert.match((await pi.turn(run(command, { tty: true }), typed))[1].text, /Nothing was typed/);
  }
});

test("the model's stop of another's job is told as its own, and without that job's output", async (t) => {
  const { world, pi } = await start(t);
  await world.cli("run", "--", "echo their''s; tail -f /dev/null");
  world.cleanups.push(() => world.cli("kill", "j1"));
  assert.equal((await pi.tool("bg_kill", { taskId: "j1" })).text, "j1 killed.");
});

test("behind a prefix, the model types only into its own terminals", async (t) => {
  const world = await World.for(t, { settings: { shellCommandPrefix: "unset KEY" } });
  await world.cli("run", "--tty", "bash --norc");
  const pi = await world.pi();
  const type = async (taskId) => (await pi.tool("bg_input", { taskId, text: "echo $((6 * 7))\n" })).text;
  assert.match(await type("j1"), /Nothing was typed. Your commands run behind a prefix/);
  await pi.tool("bg_run", { command: "sh", tty: true });
  assert.match(await type("j2"), /42/);
  await world.cli("restart", "j2");
  assert.match(await type("j3"), /Nothing was typed. Your commands run behind a prefix/);
  await world.cli("kill", "j1");
});

test(
  "where an extension removes a variable as it loads, the model types into no terminal of the user's",
  LINUX_ONLY,
  async (t) => {
    const world = await World.for(t, { env: { HIDDEN: "s3cret" } });
    await world.cli("run", "--tty", "bash --norc");
    const type = async (pi) => (await pi.tool("bg_input", { taskId: "j1", text: "echo $((6 * 7))\n" })).text;
    assert.match(await type(await world.pi()), /42/);
    const pi = await world.pi({ args: world.extension("hides", "delete process.env.HIDDEN;") });
    assert.match(await type(pi), /Nothing was typed/);
    await world.cli("kill", "j1");
  },
);

test("a process whose title is a cut secret is not named beside a redactor", async (t) => {
  const { world, pi } = await start(t);
  world.write("titled.js", `process.title = "${TOKEN}"; fs.writeFileSync("named", ""); setInterval(() => {}, 1000);`);
  const { text } = await pi.bash('node -e "$(cat titled.js)" & until [ -e named ]; do sleep 0.05; done');
  assert.match(text, /\(pid \d+\)/);
  assert.doesNotMatch(text, /tok_/);
});

test("split windows show no password of an address, and leave no row in the log", { skip: lacks("vim") }, async (t) => {
  const masks = GUARDS.with(1, GUARDS[1].replace("/tok_", "/(?<=app:)\\w+(?=@)|tok_"));
  const { world, pi } = await start(t, { guards: masks });
  world.write("keys", `PRODUCTION_READ_REPLICA_DATABASE_URL=postgres://app:hunterhunter@localhost/db\nA=${TOKEN}\n`);
  world.write("other", "PORT=1\n");
  const type = (text) => pi.tool("bg_input", { taskId: "j1", text });
  await pi.tool("bg_run", { command: "vim -n -i NONE -O keys other", tty: true });
  for (const text of [":vsplit\n", ":set nowrap\n", ":qa!\n"]) await type(text);
  assert.doesNotMatch((await pi.tool("bg_logs", { taskId: "j1", offset: 1 })).text, /~|PORT/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /unter|s3cret/);
});
