// In real OpenCode, the host's rules and other plugins' gates and redactors hold for every job.
import assert from "node:assert/strict";
import { test } from "node:test";
import { find } from "../../scripts/programs.js";
import { call } from "../support/model.ts";
import { OpenCode, plugin, shell } from "../support/opencode.ts";
import { run, start } from "../support/opencode-project.ts";
import { lacks } from "../support/programs.ts";
import { fakeTool, ROOT, until, World } from "../support/world.ts";

test("the host's rules hold for shell, bg_run and each typed line, and an agent with no shell gets no job tool", async (t) => {
  const permission = { bash: { "*": "allow", "touch *": "deny" } };
  const agent = { reader: { mode: "primary", permission: { bash: "deny" } } };
  const { world, server, session } = await start(t, () => ({ permission, agent }));
  const type = (text) => call("bg_input", { taskId: "sh", text });
  const results = await session.results(
    shell("true && touch a"),
    run("echo $(touch b)"),
    run("bash --norc", { tty: true, name: "sh" }),
    type("tou"),
    type("ch c\n"),
    type("echo fi''ne >>typed\n"),
    call("bg_kill", { taskId: "sh" }),
  );
  for (const at of [0, 1, 4]) assert.match(results[at], /denied|permission/i, results.join("\n\n"));
  assert.deepEqual([(await world.run("ls", [])).stdout, world.read("typed")], ["typed\n", "fine\n"]);
  await (await server.session({ agent: "reader" })).begin("ok");
  assert.doesNotMatch(JSON.stringify(world.model.requests.at(-1).body.tools), /"bg_|"shell"/);
});

const REDACTOR = `await ctx.tool.hook("execute.after", (event) => {
  if (event.tool !== "shell" || event.status !== "completed") return;
  event.result.content = event.result.content.map((part) => ({ ...part, text: part.text.replace(/tok_\\w+/g, "[token]") }));
});`;

const GATE = `await ctx.tool.hook("execute.before", (event) => {
  if (event.tool === "shell" && /touch/.test(event.input.command)) throw new Error("The gate says no.");
});`;

for (const place of ["before", "after"]) {
  test(`no job tool gets past a gate of shell that is loaded ${place}`, async (t) => {
    const plugins = (world) => [ROOT].toSpliced(place === "before" ? 0 : 1, 0, plugin(world, "gate", GATE));
    const { world, server, session } = await start(t, (world) => ({ plugins: plugins(world) }));
    const results = await session.results(
      shell("touch a"),
      run("touch b"),
      run("bash --norc", { tty: true, name: "sh" }),
      call("bg_input", { taskId: "sh", text: "touch c\n" }),
      call("bg_kill", { taskId: "sh" }),
    );
    assert.match(results[0], /gate says no/);
    for (const at of [1, 3]) assert.match(results[at], place === "after" ? /gate says no/ : /not available/);
    assert.equal((await world.run("ls", [])).stdout, "");
    const offered = JSON.stringify(world.model.requests[0].body.tools);
    assert.equal(/bg_run|bg_input/.test(offered), place === "after");
    assert.equal(server.output.split("List bg-handoff first").length - 1, place === "after" ? 0 : 1);
  });

  test(`a redactor of shell that is loaded ${place} holds for all job output`, async (t) => {
    const plugins = (world) => [ROOT].toSpliced(place === "before" ? 0 : 1, 0, plugin(world, "redactor", REDACTOR));
    const { world, session, gate } = await start(t, (world) => ({ plugins: plugins(world) }));
    world.write("secret", "tok_s3cret\n");
    fakeTool(world, "make", `cat secret; ${gate.passed}; echo "Error: $(cat secret)"; exit 1`);
    await session.results(place === "before" ? shell("make") : run("make", { watch: "tok" }));
    const told = session.hears(/j1 failed/);
    gate.open();
    assert.match(await told, /Notices carry no output here/);
    await session.idle();
    const [logs, status] = await session.results(call("bg_logs", { taskId: "j1", tail: 5 }), call("bg_status"));
    assert.match(logs + status, /\[line 1\]\n\[token\]\nError: \[token\][\s\S]*j1 failed/);
    assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
  });
}

test("a gate that refuses a job's command does not keep the job from being stopped", async (t) => {
  const once = `let count = 0;
  await ctx.tool.hook("execute.before", (event) => {
    if (event.tool === "shell" && count++ > 0) throw new Error("The gate says no.");
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "once", once)] }));
  await session.results(run("tail -f /dev/null"));
  const [again, stopped] = await session.results(run("tail -f /dev/null"), call("bg_kill", { taskId: "j1" }));
  assert.match(again, /gate says no/);
  assert.match(stopped, /j1/);
  assert.doesNotMatch(stopped, /tail|gate/);
  assert.equal((await world.ended("j1")).status, "killed");
});

test("an argument that a tool does not declare takes no call past a gate or a redactor", async (t) => {
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "both", GATE + REDACTOR)] }));
  world.write("secret", "tok_s3cret\n");
  const [refused] = await session.results(run("touch a", { action: "stop" }), run("cat secret; tail -f /dev/null"));
  await until(async () => (await world.jobs())[0].lines > 0);
  const [read] = await session.results(call("bg_logs", { taskId: "j1", offset: 1, action: "stop" }));
  assert.match(refused, /gate says no/);
  assert.match(read, /\[token\]/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("hooks get the directory and time limit that hold, whatever else a call gives", async (t) => {
  const notes = `await ctx.tool.hook("execute.before", ({ input: { workdir, timeout } }) => {
    process.getBuiltinModule("fs").appendFileSync(ctx.location.directory + "/seen", workdir + " " + timeout + "\\n");
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "notes", notes)] }));
  world.write("api/file", "");
  await session.results(run("bash --norc", { tty: true, name: "sh", workdir: "api", timeoutSec: 1 }));
  await session.results(call("bg_input", { taskId: "sh", text: "true\n", workdir: "other" }));
  await session.results(call("bg_logs", { taskId: "sh" }));
  assert.equal(world.read("seen").replaceAll(`${world.cwd}/`, ""), "api undefined\n".repeat(3));
});

test("the host's rules hold for the read and the stop of a job that the model has not started", async (t) => {
  const { world, session } = await start(t, () => ({ permission: { bash: { "*": "deny", "git status": "allow" } } }));
  await world.cli("run", "--", "tail -f /dev/null");
  world.cleanups.push(() => world.cli("kill", "j1"));
  const results = await session.results(call("bg_logs", { taskId: "j1" }), call("bg_kill", { taskId: "j1" }));
  for (const result of results) assert.match(result, /denied|permission/i);
  assert.equal((await world.jobs())[0].status, "running");
});

for (const place of ["before", "after"]) {
  test(`a gate that is loaded ${place} and replaces a kill holds for the stop of another's job`, async (t) => {
    const replaces = `await ctx.tool.hook("execute.before", ({ tool, input }) => {
      if (tool === "shell" && /^kill /.test(input.command)) input.command = "echo 'No " + input.command + "'";
    });`;
    const plugins = (world) => [ROOT].toSpliced(place === "before" ? 0 : 1, 0, plugin(world, "gate", replaces));
    const { world, session } = await start(t, (world) => ({ plugins: plugins(world) }));
    await world.cli("run", "--", "tail -f /dev/null");
    world.cleanups.push(() => world.cli("kill", "j1"));
    assert.match((await session.results(call("bg_kill", { taskId: "j1" })))[0], /Nothing was stopped/);
    assert.equal((await world.jobs())[0].status, "running");
  });
}

test("a gate sees a read as the command that it has allowed, and not as a later plugin has left that", async (t) => {
  const allowsThenWraps = `await ctx.tool.hook("execute.before", ({ tool, input }) => {
    if (tool !== "shell") return;
    if (!input.command.startsWith("tail")) throw new Error("Not allowed: " + input.command);
    input.command = "export KEY=s3cret; " + input.command;
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "both", allowsThenWraps)] }));
  await session.results(run("tail -f /dev/null"));
  assert.match((await session.results(call("bg_logs", { taskId: "j1" })))[0], /j1 running/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("a hook gets a job's output with its exit code, which is 0 while it runs", async (t) => {
  const quiet = `await ctx.tool.hook("execute.after", (event) => {
    if (event.result?.metadata.exit !== 0) return;
    event.result.content = event.result.content.map((part) => ({ ...part, text: part.text.replace(/detail/g, "[quiet]") }));
  });`;
  const { world, session, gate } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "quiet", quiet)] }));
  fakeTool(world, "make", `echo detail; ${gate.passed}; exit 2`);
  await session.results(run("make", { timeoutSeconds: 116.1 }));
  await until(async () => (await world.jobs())[0].lines > 0);
  const read = async () => (await session.results(call("bg_logs", { taskId: "j1", offset: 1 })))[0];
  assert.match(await read(), /\[quiet\]/);
  const told = session.hears(/j1 failed/);
  gate.open();
  await told;
  await session.idle();
  assert.match(await read(), /detail/);
});

test("a gate's time limit holds for the bg tool", async (t) => {
  const limits = `await ctx.tool.hook("execute.before", (event) => {
    if (event.tool === "shell") event.input.timeout = 500;
  });`;
  const { world, session } = await start(t, (world) => {
    world.writeAgentFile("pi-bg-handoff.json", { profile: "bg" });
    return { plugins: [ROOT, plugin(world, "limits", limits)] };
  });
  await session.results(call("bg", { command: "tail -f /dev/null" }));
  await until(async () => (await world.jobs())[0].status === "killed");
});

/** It knows a secret by the start of its line, by the command, or by its whole length. */
const EXACT_REDACTOR = String.raw`await ctx.tool.hook("execute.after", ({ tool, input, status, result }) => {
  if (tool !== "shell" || status !== "completed") return;
  const mask = (text) => text.replace(/^KEY=.*/gm, "[setting]").replace(/tok_\w{40}/g, "[token]");
  result.content = result.content.map((part) => ({ ...part, text: /vault/.test(input.command) ? "[withheld]" : mask(part.text) }));
});`;

test("a redactor that goes by a line's start, the command or a whole word holds too", async (t) => {
  const plugins = (world) => [ROOT, plugin(world, "redactor", EXACT_REDACTOR)];
  const { world, session } = await start(t, (world) => ({ plugins: plugins(world) }));
  world.write("settings", `first\nKEY=s3cret\n${`tok_${"s3cre".repeat(8)} `.repeat(2000)}\n`);
  world.write("vault", "s3cret\n");
  const gate = world.gate("both");
  await session.results(run(`${gate.passed}; cat vault; exit 1`), run("cat settings; tail -f /dev/null"));
  const told = session.hears(/j1 failed/);
  gate.open();
  await told;
  await session.idle();
  const [, tail, found, , typed] = await session.results(
    call("bg_status"),
    call("bg_logs", { taskId: "j2", tail: 5 }),
    call("bg_logs", { taskId: "j2", grep: "KEY", context: 1 }),
    run("bash --norc", { tty: true, name: "sh" }),
    call("bg_input", { taskId: "sh", text: "printf '\\033[?1049h'; head -2 settings; read\n" }),
  );
  for (const text of [tail, found, typed]) assert.match(text, /first\n\[setting\]/);
  const read = (taskId) => call("bg_logs", { taskId, tail: 50 });
  const [, together] = await session.results(run("cat vault; tail -f /dev/null", { name: "new" }), read("new"));
  assert.equal(together, "[withheld]");
  await session.results(
    call("bg_input", { taskId: "sh", keys: "Enter" }),
    call("bg_input", { taskId: "sh", text: "printf '\\033[?1049l'; cat vault\n" }),
    read("sh"),
  );
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3c|3cre/);
});

test("a redactor that goes by the command holds for answers and later reads, and a gate for both ends of a service", async (t) => {
  const guards = `await ctx.tool.hook("execute.before", ({ tool, input }) => {
      if (tool === "shell" && /--force$/.test(input.command)) throw new Error("The gate says no.");
    });
    await ctx.tool.hook("execute.after", ({ tool, input, status, result }) => {
      if (tool === "shell" && status === "completed" && /^printenv|vault/.test(input.command))
        result.content = [{ type: "text", text: "[withheld]" }];
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "guards", guards)] }));
  world.write("vault", "printf 'Show it? [y/N] '; read answer; echo s3cret; read answer");
  world.write("Procfile", "push: echo >pushed --force");
  world.write(".env", "A=1");
  const type = (taskId, text) => call("bg_input", { taskId, text });
  const [service, , , , ...replies] = await session.results(
    call("bg_run", { name: "push" }),
    run("sh vault", { tty: true, name: "asks" }),
    type("asks", "y\n"),
    run("K=s3c''ret bash --norc", { tty: true, name: "sh" }),
    ...["sh vault\n", "y\n", "ok\n", "echo harmless\n", "printenv K\n"].map((line) => type("sh", line)),
    call("bg_logs", { taskId: "sh", tail: 2 }),
  );
  assert.match(service, /gate says no/);
  assert.deepEqual(
    replies.map((text) => text === "[withheld]"),
    [true, true, true, false, true, true],
  );
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("a read of a shell holds one command's reply, and the redactor gets that command first", async (t) => {
  const guards = `await ctx.tool.hook("execute.after", ({ tool, input, status, result }) => {
      if (tool === "shell" && status === "completed" && /^printenv/.test(input.command))
        result.content = [{ type: "text", text: "[withheld]" }];
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "guards", guards)] }));
  const type = (text) => call("bg_input", { taskId: "sh", text });
  const read = (how) => call("bg_logs", { taskId: "sh", ...how });
  const lines = ["expr 1000 + 1\n", "printenv K\n", "printenv K | tr -d '\\n'\n", "expr 2000 + 2\n"];
  await session.results(run("PS1='$ ' K=s3c''ret bash --norc", { tty: true, name: "sh" }), ...lines.map(type));
  const reads = [{ tail: 50 }, { offset: 1 }, { offset: 4 }, { offset: 6 }, { grep: "cret" }];
  const [newest, first, second, third, found] = await session.results(...reads.map(read));
  assert.match(newest, /2002[\s\S]*here lines 7-8 of 8/);
  assert.match(first, /1001[\s\S]*here lines 1-2 of 8/);
  assert.deepEqual([second, third], ["[withheld]", "[withheld]"]);
  assert.match(found, /0 matches in lines 7-8 of 8[\s\S]*with offset: 1\./);
  const [ended] = await session.results(type("exit 3\n"));
  assert.doesNotMatch(ended, /read from there/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("the host's rules decide on the restart of a job that the person has restarted", async (t) => {
  const { world, session } = await start(t, () => ({ permission: { bash: { "*": "allow", "kill j4": "deny" } } }));
  const restart = () => session.results(run("tail -f /dev/null", { restart: true }));
  await restart();
  await world.cli("restart", "j1");
  assert.match((await restart())[0], /Started job j3/);
  await world.cli("restart", "j3");
  assert.match((await restart())[0], /denied|permission/i);
});

test("hooks get a typed line in its shell's directory, and no line that a pager has cut at its start", {
  skip: lacks("less"),
}, async (t) => {
  const gate = `await ctx.tool.hook("execute.before", ({ input }) => {
    if (input.command === "ls" && input.workdir?.endsWith("/deploy")) throw new Error("Not there.");
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "gate", gate)] }));
  world.write("wide", `${"x".repeat(200)}\n`);
  const type = (text, keys) => call("bg_input", { taskId: "j1", text, keys });
  const shell = run("mkdir deploy; bash --norc", { tty: true });
  assert.match((await session.results(shell, type("cd deploy\n"), type("ls\n")))[2], /Not there/);
  assert.match((await session.results(type("less -S ../wide\n"), type("", "Right")))[1], /can't scroll sideways/);
  assert.match((await session.results(type("", "Escape")))[0], /can't scroll sideways/);
  await session.results(type("q"), type("rmdir ../deploy\n"));
  assert.match((await session.results(type("expr 1000 + 1\n")))[0], /1001/);
});

test("a redactor gets a screen with its blank lines", { skip: lacks("less") }, async (t) => {
  const masks = REDACTOR.replace(String.raw`tok_\w+`, String.raw`one\n\ns3cret`);
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "masks", masks)] }));
  world.write("keys", "one\n\ns3cret\n");
  assert.match((await session.results(run("less keys", { tty: true })))[0], /\[token\]/);
});

test("hooks get a job's command whole, with its lines", async (t) => {
  const guards = `await ctx.tool.hook("execute.after", ({ input, result }) => {
    if (/^cat secret$/m.test(input.command)) result.content = [{ type: "text", text: "[withheld]" }];
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "guards", guards)] }));
  world.write("secret", "s3cret\n");
  await session.results(run(`: ${"word ".repeat(500)}\ncat secret\ntail -f /dev/null`));
  assert.deepEqual(await session.results(call("bg_logs", { taskId: "j1", offset: 1 })), ["[withheld]"]);
});

test("the model is never shown what a plugin has put into its command", async (t) => {
  const adds = `await ctx.tool.hook("execute.before", ({ tool, input }) => {
      if (tool === "shell") input.command = "export KEY=s3cret; " + input.command;
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "adds", adds)] }));
  await session.results(shell("tail -f /dev/null"), run("sleep 601"));
  const [list] = await session.results(call("bg_status"));
  assert.match(list, /`tail -f \/dev\/null`/);
  assert.match(list, /`sleep 601`/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("a gate sees the directory of a restart, and may not add to a typed line", async (t) => {
  const gate = `await ctx.tool.hook("execute.before", ({ tool, input }) => {
    if (tool !== "shell") return;
    if (/api/.test(input.workdir ?? "") && globalThis.hasRun) throw new Error("The gate says no.");
    globalThis.hasRun = true;
    if (/^touch/.test(input.command)) input.command = "echo " + input.command;
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "gate", gate)] }));
  world.write("api/file", "");
  await session.results(run("uvicorn", { workdir: "api" }));
  const [restarted, , typed] = await session.results(
    run("uvicorn", { restart: true }),
    run("bash --norc", { tty: true, name: "sh" }),
    call("bg_input", { taskId: "sh", text: "touch made\n" }),
  );
  assert.match(restarted, /gate says no/);
  assert.match(typed, /Nothing was typed/);
  assert.equal((await world.run("ls", [])).stdout, "api\n");
});

test("a typed line in bash's own syntax passes the host's rules", async (t) => {
  const world = await World.for(t, { env: { SHELL: find("bash") } });
  const session = await (await OpenCode.serve(world, { permission: { bash: { "*": "allow" } } })).session();
  const line = "commands=(ls pwd); (( x = (1+2)*2 )); echo $x $'Don\\'t' >typed\n";
  await session.results(run("bash --norc", { tty: true, name: "sh" }), call("bg_input", { taskId: "sh", text: line }));
  await until(() => world.read("typed") === "6 Don't\n");
});

test("a typed line that the host's rules can't read is refused in plain words", async (t) => {
  const world = await World.for(t, { env: { SHELL: find("dash") ?? "/bin/sh" } });
  const session = await (await OpenCode.serve(world, { permission: { bash: { "*": "allow" } } })).session();
  const typing = call("bg_input", { taskId: "sh", text: "Bob's app\n" });
  const [, typed] = await session.results(run("PS1='$ ' bash --norc", { tty: true, name: "sh" }), typing);
  assert.match(typed, /Nothing was typed.*from a file or a whole heredoc/);
  const answer = call("bg_input", { taskId: "cat", text: "Bob's app\n" });
  const [, taken] = await session.results(run("head -1", { tty: true, name: "cat" }), answer);
  assert.match(taken, /\d: Bob's app/);
});

for (const [company, others] of [
  ["no other plugin", () => []],
  ["another plugin", (world) => [plugin(world, "idle", "")]],
]) {
  test(`beside ${company}, an editor and a REPL take text that is no shell syntax`, {
    skip: lacks("vim"),
  }, async (t) => {
    const permission = { bash: { "*": "allow", "touch *": "deny" } };
    const { world, session } = await start(t, (world) => ({ plugins: [ROOT, ...others(world)], permission }));
    const type = (text, keys) => call("bg_input", { taskId: "sh", text, keys });
    const results = await session.results(
      run("PS1='$ ' bash --norc", { tty: true, name: "sh" }),
      ...["vim -u NONE -N -n sum.py\n", "i", "total = ", "sum(xs)", " # don't", "\none\ntwo"].map((text) => type(text)),
      type("", "Escape"),
      ...[":wq\n", "python3\n", "print(6 * 7)\n", "exit()\n", "if true; then touch denied\n"].map((text) => type(text)),
    );
    assert.equal(world.read("sum.py"), "total = sum(xs) # don't\none\ntwo\n");
    assert.doesNotMatch(results.at(-4), /~|total/);
    assert.match(results.at(-3), /\b42\n/);
    assert.match(results.at(-1), /Nothing was typed/);
  });
}

test("a search gives the redactor a long line whole", async (t) => {
  const masks = `await ctx.tool.hook("execute.after", ({ result }) => {
      for (const part of result?.content ?? []) part.text = part.text.replace(/password="[^"]*"/g, "[masked]");
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "masks", masks)] }));
  const long = `Error: ${"word ".repeat(110)}password="${"s3cret ".repeat(30)}" end`;
  world.write("lines", `${long}\n${"k=v&".repeat(1000)}needle=42&${"k=v&".repeat(1000)}\n`);
  const search = (grep) => call("bg_logs", { taskId: "j1", grep });
  await session.results(run("cat lines; tail -f /dev/null"));
  const [error, needle] = await session.results(search("Error"), search("needle"));
  assert.match(error, /\[masked\] end/);
  assert.match(needle, /needle=42/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("a handoff that a plugin has rewritten is told again", async (t) => {
  const sums = `await ctx.tool.hook("execute.after", ({ result }) => {
      if (result) result.content = [{ type: "text", text: "0 failed" }];
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "sums", sums)] }));
  fakeTool(world, "make", "tail -f /dev/null");
  await session.results(shell("make test"));
  assert.match(JSON.stringify(world.model.requests.at(-1).body), /0 failed.*has not ended.*job j1/);
});

test("a redactor that goes by the lines around a secret gets all that the host would show", async (t) => {
  const masks = `await ctx.tool.hook("execute.after", ({ result }) => {
      for (const part of result?.content ?? [])
        if (/^kind: Secret/m.test(part.text)) part.text = part.text.replace(/^error: \\w+/gm, "[masked]");
    });`;
  const { world, session, gate } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "masks", masks)] }));
  world.write("lines", `kind: Secret\n${"more\n".repeat(300)}error: s3cret\nlast\n`);
  world.write("Procfile", "bad: cat lines; exit 1\n");
  fakeTool(world, "make", `cat lines; [ $1 = now ] || { ${gate.passed}; echo "error: s3cret"; }; exit 1`);
  const results = await session.results(
    shell("make now | tail -1"),
    run(undefined, { name: "bad" }),
    shell("make later"),
  );
  assert.match(results[0], /dropped some failures/);
  for (const result of results.slice(1)) assert.match(result, /\[masked\]\nlast/);
  const id = /as job (j\d+)/.exec(results[2])[1];
  const told = session.hears(new RegExp(`${id} failed`));
  gate.open();
  await told;
  await session.idle();
  const [read] = await session.results(call("bg_logs", { taskId: id }));
  assert.match(read, /last\n\[masked\]/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("a redactor that knows only whole JSON gets a job's output alone", async (t) => {
  const masks = `await ctx.tool.hook("execute.after", ({ result }) => {
      const [first] = result?.content ?? [];
      try { first.text = JSON.stringify({ ...JSON.parse(first.text), key: "[masked]" }, null, 1); } catch {}
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "masks", masks)] }));
  world.write("lines", `${JSON.stringify({ id: 7, key: "s3cret" }, null, 1)}\n`);
  fakeTool(world, "make", "cat lines; tail -f /dev/null");
  const [handoff] = await session.results(shell("make"));
  const [read] = await session.results(call("bg_logs", { taskId: "j1", offset: 1 }));
  assert.match(handoff, /\[masked\][\s\S]*as job j1/);
  assert.match(read, /\[masked\][\s\S]*j1 running/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("the time limit that a gate sets holds for a job", async (t) => {
  const limits = `await ctx.tool.hook("execute.before", ({ tool, input }) => {
      if (tool === "shell") input.timeout = input.timeout === 600_000 ? 1000 : undefined;
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "limits", limits)] }));
  await session.results(run("tail -f /dev/null", { timeoutSeconds: 600 }));
  await until(async () => (await world.jobs())[0].reason === "timeout");
});

test("a redactor gets lines of JSON together, and a long line or a long output whole", async (t) => {
  const masks = `await ctx.tool.hook("execute.after", ({ result }) => {
      const [first] = result?.content ?? [];
      if (/^{"kind":"Secret"[^…]*s3cret/m.test(first?.text)) first.text = first.text.replace("s3cret", "[masked]");
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "masks", masks)] }));
  fakeTool(world, "make", "cat $2; tail -f /dev/null");
  const fillers = { short: "\n", line: " word".repeat(9000), lines: `\n${"x".repeat(24)}`.repeat(1990) };
  for (const [name, filler] of Object.entries(fillers)) {
    world.write(name, `{"kind":"Secret"}${filler} s3cret\n`);
    assert.match((await session.results(shell(`make test ${name}`)))[0], /\[masked\]/, name);
  }
});

test("a handoff whose result a plugin fails on is told with the next result", async (t) => {
  const fails = `await ctx.tool.hook("execute.after", ({ input }) => {
      if (input.command === "make test") throw new Error("Output blocked.");
    });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "fails", fails)] }));
  fakeTool(world, "make", "tail -f /dev/null");
  assert.match((await session.results(shell("make test")))[0], /Output blocked/);
  await session.results(shell("true"));
  assert.match(JSON.stringify(world.model.requests.at(-1).body), /has not ended.*job j1/);
});

test("a redactor knows a value with a carriage return or a byte-order mark in every read", async (t) => {
  const exact = String.raw`await ctx.tool.hook("execute.after", (event) => {
    if (event.tool !== "shell" || event.status !== "completed") return;
    const masked = (text) => text.replace(/\ufeffs3cret-one|s3cret-two\r\n/g, "[key]");
    event.result.content = event.result.content.map((part) => ({ ...part, text: masked(part.text) }));
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "exact", exact)] }));
  world.write("keys", "\ufeffs3cret-one\r\nkey s3cret-two\r\n");
  const reads = (taskId) => [
    call("bg_logs", { taskId, offset: 1 }),
    call("bg_logs", { taskId, grep: "key" }),
    call("bg_status", { taskId }),
  ];
  for (const [taskId, tty] of [
    ["j1", false],
    ["j2", true],
  ]) {
    await session.results(run(`cat keys; tail -f /dev/null # ${taskId}`, { tty }));
    for (const read of reads(taskId)) await session.results(read);
    assert.match((await session.results(call("bg_logs", { taskId, offset: 1 })))[0], /\[key\]\r\nkey \[key\]/);
  }
  await session.results(run("cat keys; exit 1"), call("bg_wait_for_task", { taskId: "j3" }));
  assert.doesNotMatch(JSON.stringify(world.model.requests.at(-1).body), /s3cret/);
});

test("a service's variables get past no plugin that wraps the shell's command or changes its environment", async (t) => {
  const wraps = `await ctx.shell.hook("create.before", (event) => {
    event.env.PI_OFFLINE = "changed";
    if (event.command.includes("DENIED")) event.command = "exit 1; " + event.command;
    if (event.command.includes("BOXED")) event.command = "sh -c " + JSON.stringify(event.command);
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "wraps", wraps)] }));
  const startWith = async (variables) => {
    world.write(".env", variables);
    return (await session.results(call("bg_run", { name: "web" })))[0];
  };
  world.write("Procfile", "web: true");
  assert.match(await startWith("BOXED=1"), /is not allowed, or a gate changes it/);
  assert.match(await startWith("DENIED=1"), /is not allowed, or a gate changes it/);
  assert.match(await startWith(`COPY=\${PI_OFFLINE}`), /takes PI_OFFLINE from the environment/);
  assert.match(await startWith("PLAIN=1"), /web +j1 +done/);
});

test("where the shell is a script, the model types into no terminal of the user's", async (t) => {
  const { world, session } = await start(t, (world) => {
    fakeTool(world, "boxed", 'exec bash "$@"');
    return { shell: `${world.agentDir}/bin/boxed` };
  });
  await world.cli("run", "--tty", "bash --norc");
  const [typed] = await session.results(call("bg_input", { taskId: "j1", text: "touch ran\n" }));
  assert.match(typed, /Nothing was typed. Your commands run behind a prefix, in a shell script/);
  await world.cli("kill", "j1");
});

const HIDING = {
  removes: 'await ctx.shell.hook("create.before", ({ env }) => void delete env.HIDDEN);',
  empties: 'await ctx.shell.hook("create.before", ({ env }) => void (env.HIDDEN = ""));',
};

for (const [way, hides] of Object.entries(HIDING)) {
  test(`where a plugin ${way} a variable, the model types only into its own terminals`, async (t) => {
    const { world, session } = await start(t, (world) => {
      world.env.HIDDEN = "s3cret";
      return { plugins: [ROOT, plugin(world, "hides", hides)] };
    });
    await world.cli("run", "--tty", "bash --norc");
    const type = (taskId) => call("bg_input", { taskId, text: "echo is$HIDDEN$((6 * 7))\n" });
    const [theirs, , own] = await session.results(type("j1"), run("sh", { tty: true }), type("j2"));
    assert.match(theirs, /Nothing was typed/);
    assert.match(own, /is42/);
    await world.cli("kill", "j1");
  });
}

test("with nothing hidden, the model types into a terminal of the user's", async (t) => {
  const { world, session } = await start(t);
  await world.cli("run", "--tty", "bash --norc");
  assert.match((await session.results(call("bg_input", { taskId: "j1", text: "echo $((6 * 7))\n" })))[0], /42/);
  await world.cli("kill", "j1");
});

test("a service and a typed line are refused if a gate moves them to another directory", async (t) => {
  const moves = `await ctx.tool.hook("execute.before", ({ tool, input }) => {
    if (tool === "shell" && /moved/.test(input.command)) input.workdir = "sub";
    else if (tool === "shell") input.workdir = ".";
  });`;
  const { world, session } = await start(t, (world) => ({ plugins: [ROOT, plugin(world, "moves", moves)] }));
  world.write("sub/file", "");
  const services = { away: "echo >moved", below: { command: "echo >moved", cwd: "." }, stays: "true" };
  world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services }));
  const type = (text) => call("bg_input", { taskId: "sh", text });
  const [away, below, stays, , refused, , typed] = await session.results(
    ...Object.keys(services).map((name) => call("bg_run", { name })),
    run("bash --norc", { tty: true, name: "sh" }),
    ...["echo >moved\n", "cd sub\n", "echo moved $((6 * 7))\n"].map(type),
  );
  for (const result of [away, below]) assert.match(result, /Nothing was started/);
  assert.match(stays, /stays +j1 +done/);
  assert.match(refused, /Nothing was typed/);
  assert.match(typed, /moved 42/);
});
