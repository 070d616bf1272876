// What reaches a job's terminal, and what its screen shows.
import assert from "node:assert/strict";
import { test } from "node:test";
import { World } from "../support/world.ts";

async function start(t, program) {
  const world = await World.for(t);
  world.write("program.py", program);
  const pi = await world.pi();
  const { text } = await pi.tool("bg_run", { command: "python3 program.py", tty: true });
  return { first: text, type: async (text) => (await pi.tool("bg_input", { taskId: "j1", text })).text };
}

test("a curses box is drawn with lines", async (t) => {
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

test("several lines go in as a paste while the program asks for that", async (t) => {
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
