// What reaches a job's terminal, and what its screen shows.
import assert from "node:assert/strict";
import { test } from "node:test";
import { call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { until, World } from "../support/world.ts";

async function start(t, program) {
  const world = await World.for(t);
  world.write("program.py", program);
  const pi = await world.pi();
  const { text } = await pi.tool("bg_run", { command: "python3 program.py", tty: true });
  return { first: text, type: async (text) => (await pi.tool("bg_input", { taskId: "j1", text })).text };
}

test("a curses box is drawn with lines", { skip: lacks("python3") }, async (t) => {
  const { first, type } = await start(
    t,
    `import curses
def main(screen):
    screen.subwin(3, 4, 0, 0).box()
    screen.touchwin()
    screen.getch()
curses.wrapper(main)`,
  );
  assert.match(`${first}\n${await type("q")}`, /1\| ┌──┐\n2\| │ {2}│\n3\| └──┘/);
});

test("several lines go in as a paste while the program asks for that", { skip: lacks("python3") }, async (t) => {
  const { type } = await start(
    t,
    String.raw`import os, tty
tty.setraw(0)
for mode in "hl":
    print(f"\x1b[?2004{mode}>>> ", end="", flush=True)
    got = b""
    while got.count(b"\r") < 2: got += os.read(0, 99)
    print(got, end="\r\n")`,
  );
  assert.match(await type("if a:\n  b\n"), /b'\\x1b\[200~if a:\\r {2}b\\x1b\[201~\\r'/);
  assert.match(await type("if a:\n  b\n"), /b'if a:\\r {2}b\\r'/);
});

test("while the person types, the log view is the terminal's screen, with its cursor in sight", {
  skip: lacks("python3", "tmux"),
}, async (t) => {
  const world = await World.for(t, { config: { policy: "notify" } });
  const terminal = await Terminal.open(world, { columns: 80 });
  const hasCursorOn = (character) =>
    until(
      () => terminal.screen("-e").includes(`\x1b[7m${character}\x1b[0m`),
      () => terminal.screen("-e"),
    );
  terminal.enter(`/bg --tty seq 101 160; read -e -p '>>> ' line; echo "got $line"`);
  await terminal.sees(/j1 started/);
  terminal.enter("/logs j1");
  await terminal.sees(/│ 61 >>>[\s\S]*i type/);
  terminal.type("i");
  await terminal.sees(/│ 39 160 .*\n│ 40 >>>/);
  terminal.type("abcdef");
  terminal.press("Left", "Left", "Left", "C-u");
  await terminal.sees(/│ 40 >>> def +│/);
  await hasCursorOn("d");
  terminal.type(`${"x".repeat(90)}yz`);
  terminal.press("Left");
  await hasCursorOn("z");
  terminal.press("C-u", "Enter");
  await terminal.sees(/│ 61 >>> zdef +│\n│ 62 got zdef/);
});

test("zsh's log keeps output with no newline, and a line that wraps", { skip: lacks("zsh") }, async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  world.write("reply", '{"status":"ok"}');
  const long = `true ${"x".repeat(107)} ${"0123456789".repeat(14)} end`;
  const type = (text) => call("bg_input", { taskId: "sh", text });
  const shell = call("bg_run", { command: "PS1='$ ' zsh -f", name: "sh", tty: true });
  await pi.turn(shell, type("cat reply\n"), type(long.slice(0, 9)), type(`${long.slice(9)}\n`));
  const { text } = await pi.tool("bg_logs", { taskId: "sh", offset: 1 });
  assert.ok(text.includes(`{"status":"ok"} $ ${long}\n`), text);
});
