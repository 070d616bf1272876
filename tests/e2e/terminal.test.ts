// What the person sees, read off the screen.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { visibleWidth } from "@earendil-works/pi-tui";
import { bash, call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { until, World } from "../support/world.ts";

const run = (command, rest) => call("bg_run", { command, ...rest });

async function start(t, config = {}, { extension, ...options } = {}) {
  const world = await World.for(t, { config: { policy: "notify", ...config } });
  const args = extension ? world.extension("other", ...extension) : [];
  return [world, await Terminal.open(world, { ...options, args }), world.gate()];
}

test("the footer's states, a notice's row, and the hook for clickable footers", { skip: lacks("tmux") }, async (t) => {
  const click = `pi.registerCommand("click", { handler: async () =>
    globalThis[Symbol.for("@stagefright5/pi-status-line/v1")].statusActions.get("bg-handoff").activate() });`;
  const [, terminal, gate] = await start(t, {}, { extension: [click], env: { PI_BG_FOOTER_HINTS: "on" } });
  assert.doesNotMatch(terminal.screen(), /^bg /m);
  await terminal.prompt(
    "go",
    run(`${gate.passed}; echo "fin"ished`),
    run(`${gate.passed}; false`),
    run("sleep 600", { name: "npm test" }),
    "started",
  );
  await terminal.sees(/^bg 3 running · alt\+j jobs$/m);
  await terminal.sees(/^ bg_run sleep 600 name="npm test" → j3 started$/m);
  gate.open();
  await terminal.sees(/^bg 1 running · ✓1 ✗1 ·/m);
  await terminal.sees(/^ ✓ j1 exited with code 0 · \d+s · until/m);
  assert.doesNotMatch(terminal.screen(), /finished/);
  terminal.press("C-o");
  await terminal.sees(/1: finished/);
  terminal.press("C-o");
  await terminal.prompt("wait", call("bg_wait_for_task", { taskId: "j3" }));
  await terminal.sees(/✓1 ✗1 · ⠋ waiting npm test \(j3\)/);
  terminal.enter("/bg-wait 50");
  await terminal.sees(/⠋ waiting 4\ds ×2/);
  terminal.enter("/bg-clear");
  await terminal.sees(/^bg 1 running · ⠋/m);
  terminal.enter("/reload");
  await terminal.sees(/Reloaded/);
  await terminal.sees(/bg_wait_for_task j3 → waiting up to/);
  terminal.enter("/click");
  await terminal.sees(/╭─ Jobs/);
});

test("a slow row says how to hand it off, and the key does", { skip: lacks("tmux") }, async (t) => {
  const [world, terminal] = await start(t);
  await terminal.prompt("go", bash("echo serving; sleep 600"));
  await terminal.sees(/ctrl\+alt\+b moves it to the background/);
  terminal.press("C-M-b");
  await terminal.sees(/● j1 went to the background after/);
  await until(() => /^serving\n[\s\S]*the user moved it there/.test(world.model.requests.at(-1).fresh));
  for (const key of ["C-M-b", "M-j", "S-Down"]) {
    terminal.press(key);
    await terminal.sees(/╭─ Jobs[\s\S]*1 serving/);
    terminal.press("Escape");
    await terminal.loses(/╭─ Jobs/);
  }
  terminal.type("/kill ");
  terminal.type("j");
  await terminal.sees(/j1 +echo serving/);
  terminal.press("Tab");
  await terminal.sees(/\/kill j1/);
  terminal.press("C-u", "C-d");
  await world.gone(/sleep 600/);
});

test("each key of the manager", { skip: lacks("tmux") }, async (t) => {
  const [world, terminal] = await start(t);
  const jobs = ["echo alpha", "echo beta; false", "echo gamma", "sleep 604", "sleep 605", "seq 100; sleep 606"];
  await terminal.prompt("go", ...jobs.map((command) => run(command)), "started");
  await terminal.sees(/bg 3 running · ✓2 ✗1/);
  const listed = (...ids) =>
    until(
      () =>
        [
          ...terminal
            .popup()
            .join("\n")
            .matchAll(/^│ .. ?\S (j\d)/gm),
        ]
          .map((row) => row[1])
          .join() === ids.join(),
      () => terminal.screen(),
    );
  const clipboard = (expected) =>
    until(
      () => terminal.tmux("list-buffers") && expected.test(terminal.tmux("show-buffer")),
      () => terminal.screen(),
    );
  terminal.enter("/jobs");
  await terminal.sees(/› ✗ j2/);
  terminal.press("Down");
  await terminal.sees(/6\/6[\s\S]*› ● j6[\s\S]*100 100[\s\S]*\^K stop/);

  terminal.press("S-Up", "S-Up");
  await terminal.sees(/98 98 +│\n[^\d]*$/);
  terminal.press("S-Down", "S-Down");
  await terminal.sees(/100 100/);
  terminal.press("C-y");
  await clipboard(/^1\n2\n[\d\n]*100$/);
  terminal.press("C-p");
  await clipboard(/j6\/output\.log$/);

  for (const [number, ids] of [
    ["1", ["j6", "j5", "j4"]],
    ["2", ["j2", "j3", "j1"]],
    ["3", ["j2"]],
    ["4", ["j2", "j3", "j1"]],
  ]) {
    terminal.press("C-f");
    await terminal.sees(/0 all {2}1 running {2}2 finished {2}3 failed {2}4 unread/);
    terminal.type(number);
    await listed(...ids);
  }
  terminal.press("C-f", "0");
  terminal.type("BETA");
  await listed("j2");
  await terminal.sees(/1\/6[\s\S]*1 beta/);
  terminal.press("Down");
  await terminal.loses(/new · /);
  terminal.press("C-u");
  terminal.type("sleep");
  await listed("j6", "j5", "j4");

  terminal.press("Down", "Down", "Up");
  await terminal.sees(/› ● j5/);
  terminal.press("Tab", "Tab", "C-k");
  await terminal.sees(/\^K again stops j5, j4/);
  assert.equal(world.processes(/^sleep/).length, 3);
  terminal.press("C-k");
  await terminal.sees(/Stopped j5, j4/);
  assert.deepEqual(
    world.processes(/^sleep/).map((left) => left.command),
    ["sleep 606"],
  );

  await until(() =>
    ["j4", "j5"].every((id) => JSON.parse(readFileSync(join(world.store, "jobs", id, "marks.json"))).told),
  );
  terminal.press("C-u", "C-d", "C-d");
  await listed("j6");
  terminal.press("C-s");
  await terminal.loses(/╭─ Jobs/);
  await until(() => /j6 running[\s\S]*100: 100$/.test(world.model.requests.at(-1).fresh));

  await terminal.prompt("again", run("echo one"), run("echo two"), run("sleep 607"), "started");
  await terminal.sees(/bg 2 running · ✓2/);
  terminal.press("M-j");
  await terminal.sees(/new · /);
  terminal.press("C-r");
  await terminal.loses(/new · /);
});

test("the log view follows, pauses, scrolls and searches", { skip: lacks("tmux") }, async (t) => {
  const [world, terminal, gate] = await start(t);
  await terminal.prompt(
    "go",
    run(`seq 5000; ${gate.passed}; echo "fir"st; ${world.gate("again").passed}; echo "sec"ond; sleep 600`),
    "started",
  );
  terminal.press("M-j");
  await terminal.sees(/5000 5000/);
  terminal.press("Enter");
  await terminal.sees(/╭─ ● j1 seq 5000.*(starting|working) · \d+s · following/);
  gate.open();
  await terminal.sees(/5001 first/);
  terminal.type("f");
  world.gate("again").open();
  await terminal.sees(/5001\/5002/);
  assert.doesNotMatch(terminal.screen(), /5002 second/);
  terminal.type("f");
  await terminal.sees(/5002 second/);
  terminal.type("g");
  await terminal.sees(/│ +1 1 /);
  terminal.enter("/234");
  await terminal.sees(/ 234 234/);
  terminal.type("n");
  await terminal.sees(/1234 1234/);
  terminal.type("N");
  await terminal.sees(/ 234 234/);
  terminal.enter("/absent");
  await terminal.sees(/No match for absent/);
  terminal.press("Escape");
  await terminal.sees(/╭─ Jobs/);
  terminal.press("Escape");
  await terminal.loses(/╭─/);
  terminal.enter("/logs 1");
  await terminal.sees(/╭─ ● j1[\s\S]*5002 second/);
});

test("the popup keeps its shape through a resize, and no escape code reaches the terminal", {
  skip: lacks("tmux"),
}, async (t) => {
  const [world, terminal] = await start(
    t,
    { mode: "window", windowSeconds: 0.5, keepJobs: 1000 },
    { columns: 200, rows: 50 },
  );
  const raw = world.write("../raw", "");
  terminal.tmux("pipe-pane", `cat >>${raw}`);
  const evil = "\x1b]0;owned\x07\x1b[41;5m\x9b41m";
  const wide = `printf '%s\\n' '${evil}${"漢字😀".repeat(60)}'\nsleep 600`;
  await terminal.prompt(
    "go",
    Array.from({ length: 198 }, (_, at) => run(`echo ${at}`)),
    run(`${wide}1`, { name: `${evil}名前` }),
    bash(wide),
    call("bg_kill", { taskId: evil }),
    "started",
  );
  terminal.enter("/kill j199");
  await terminal.sees(/■ j199 was stopped by the user/);
  terminal.press("C-o", "M-j");
  await terminal.sees(/200\/200[\s\S]*│ 1 41m漢字/);
  for (const [columns, rows, key] of [
    [200, 50],
    [60, 15],
    [60, 15, "Enter"],
    [200, 50],
  ]) {
    terminal.resize(columns, rows);
    if (key) terminal.press(key);
    const fits = (lines) =>
      lines.length > 3 && lines.length <= rows / 2 && lines.every((line) => visibleWidth(line) === columns);
    await until(
      () => fits(terminal.popup()) && /漢字/.test(terminal.popup().join()),
      () => terminal.screen(),
    );
  }
  const written = readFileSync(raw, "utf8");
  assert.ok(written.includes("漢字") && !["\x1b]0;owned", "\x1b[41;5m", "\x9b"].some((code) => written.includes(code)));
});

test("the popup makes way for a permission dialog, and then comes back", { skip: lacks("tmux") }, async (t) => {
  const ask = `pi.on("tool_call", async (event, ctx) =>
    event.input.command === "true" && !(await ctx.ui.confirm("Allow it?", "true")) ? { block: true } : undefined);`;
  const [world, terminal, gate] = await start(t, { policy: "wake" }, { extension: [ask] });
  await terminal.prompt("go", run(gate.passed), "started");
  await terminal.sees(/^ *started/m);
  terminal.press("M-j");
  await terminal.sees(/╭─ Jobs/);
  world.model.script.push(bash("true"));
  gate.open();
  await terminal.sees(/Allow it\?/);
  assert.deepEqual(terminal.popup(), []);
  terminal.press("Enter");
  await terminal.sees(/╭─ Jobs/);
  terminal.press("Escape");
  await terminal.loses(/╭─ Jobs/);
});

test("an ending waits for the answer to an open question, and leaves that answer whole", {
  skip: lacks("tmux"),
}, async (t) => {
  const ask = `pi.registerTool({ name: "ask", label: "ask", description: "Asks", parameters: { type: "object", properties: {} },
    execute: async (_id, _args, _signal, _update, ctx) => ({ content: [{ type: "text", text: await ctx.ui.input("Deploy?") }] }) });`;
  const [world, terminal, gate] = await start(t, { policy: "wake" }, { extension: [ask] });
  await terminal.prompt("go", run(`${gate.passed}; echo 'Approved, carry on'`), call("ask"));
  await terminal.sees(/Deploy\?/);
  terminal.type("not ");
  gate.open();
  await terminal.sees(/^bg ✓1$/m);
  await terminal.prompt("yet", "understood");
  assert.match(world.model.requests[2].fresh, /^not yet\n\[Automatic notice[\s\S]*\n1: Approved, carry on$/);
});

test("a job goes on through /import, and the imported copy of its session is told", {
  skip: lacks("tmux"),
}, async (t) => {
  const [world, terminal, gate] = await start(t, { policy: "wake", footerHints: true });
  await terminal.prompt("go", run(`${gate.passed}; echo over`), "started");
  await terminal.sees(/^ *started/m);
  const file = readdirSync(world.agentDir, { recursive: true }).find((name) => /^sessions.*\.jsonl$/.test(name));
  world.write("copy.jsonl", readFileSync(join(world.agentDir, file)));
  terminal.enter("/import copy.jsonl");
  await terminal.sees(/Replace current session/);
  terminal.press("Enter");
  await terminal.sees(/Session imported[\s\S]*^bg 1 running · alt\+j jobs$/m);
  gate.open();
  await until(() => /j1 completed[\s\S]*1: over/.test(world.model.requests.at(-1).fresh));
});

test("an extension that restyles bash rows keeps working", { skip: lacks("tmux") }, async (t) => {
  const restyle = `pi.registerToolRenderer((name, next) => name === "bash" ? { ...next(), renderCall: (args) => new Text("STYLED " + args.command, 0, 0) } : next());`;
  const [, terminal] = await start(
    t,
    { mode: "window", windowSeconds: 0.2 },
    { extension: [restyle, 'import { Text } from "@earendil-works/pi-tui";'] },
  );
  await terminal.prompt("go", bash("sleep 600"), "ok");
  await terminal.sees(/STYLED sleep 600[\s\S]*j1 went to the background/);
});

for (const [config, pauses] of [
  [{}, false],
  [{ profile: "bg" }, true],
]) {
  test(`Ctrl+Z ${pauses ? "pauses jobs with pauseOnSuspend, and fg resumes them" : "leaves jobs running"}`, {
    skip: lacks("tmux"),
  }, async (t) => {
    const [world, terminal, gate] = await start(t, config);
    terminal.enter(`/bg sleep 600 & ${gate.passed}; kill $!; echo over`);
    await terminal.sees(/j1 started/);
    await until(() => world.processes(/^sleep 600/).length);
    terminal.press("C-z");
    await terminal.sees(/Stopped/);
    if (pauses) await until(() => world.processes(/^sleep 600/)[0].state.startsWith("T"));
    gate.open();
    if (!pauses) await world.ended("j1");
    terminal.enter("fg");
    await terminal.sees(/✓ j1 exited with code 0/);
  });
}
