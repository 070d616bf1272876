// Real programs on a job's terminal, driven as a model would: one call for each answer.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { ROOT, World } from "../support/world.ts";

/** Starts a command on a terminal. Returns its first result's text, and a way to type. */
async function start(t, command, prepare = () => {}) {
  const world = await World.for(t, { env: { npm_config_update_notifier: "false", PAGER: "sleep 600", TERM: "dumb" } });
  await prepare(world);
  const pi = await world.pi();
  const { text, data } = await pi.tool("bg_run", { command, tty: true });
  const type = async (text, keys) => (await pi.tool("bg_input", { taskId: "j1", text, keys })).text;
  return { world, pi, first: text, log: data.log_path, type };
}

async function repository(world) {
  world.write("a.txt", `${"line\n".repeat(200)}`);
  await world.run("sh", [
    "-c",
    "git init -q; git add .; git -c user.name=a -c user.email=a@localhost commit -qm first",
  ]);
}

test("a shell's reply comes while a command works in its background", async (t) => {
  const { world, type } = await start(t, "bash --norc");
  // The reply would come too late if it waited for this loop, which ends after 20 s.
  await type("(for step in $(seq 200); do sleep 0.1; done; echo late >ended) &\n");
  assert.equal(world.read("ended"), "");
});

test("npm init is answered question by question", async (t) => {
  const { world, pi, first, type } = await start(t, "npm init");
  let reply = /waiting for input/.test(first) ? first : (await pi.told())[0];
  assert.match(reply, /package name: \(project\)/);
  for (let text = "shop\n"; !/Is this OK/.test(reply); text = "\n") {
    reply = await type(text);
    assert.match(reply, /waiting for input\]/);
  }
  assert.match(await type("yes\n"), /completed/);
  assert.equal(JSON.parse(world.read("package.json")).name, "shop");
});

test("a menu is moved through with arrow keys, and shows one frame at a time", async (t) => {
  const menu = `import select from ${JSON.stringify(`${ROOT}/node_modules/@inquirer/select/dist/index.js`)};
    console.log("picked", await select({ message: "Colour", choices: ["red", "green", "blue"] }));`;
  const { first, type } = await start(t, "node menu.mjs", (world) => world.write("menu.mjs", menu));
  assert.match(first, /❯ red[\s\S]*waiting for input/);
  const moved = await type(undefined, "Down Down");
  assert.deepEqual(moved.match(/❯ \w+/g), ["❯ blue"]);
  assert.match(await type(undefined, ["Up", "Enter"]), /completed[\s\S]*picked green/);
});

test("Python's REPL evaluates, takes a long line whole, and is interrupted and left by keys", {
  skip: lacks("python3"),
}, async (t) => {
  const { world, first, type } = await start(t, "python3 -q");
  assert.match(first, /^>>> \n/);
  assert.match(await type("6 * 7\n"), /\d: 42\n\d: >>> $/);
  const readsKeys = (await world.run("python3", ["-c", "import readline"])).code === 0;
  assert.match(await type(`len("${"x".repeat(10_000)}")\n`), readsKeys ? /\d: 10000\n/ : /^Nothing was typed: a line/);
  assert.match(await type("half a line", "Ctrl+C"), /KeyboardInterrupt\n\d+: >>> $/);
  assert.match(await type(undefined, "Ctrl+D"), /completed/);
});

test("pdb steps and prints", { skip: lacks("python3") }, async (t) => {
  const { first, type } = await start(t, "python3 -m pdb a.py", (world) =>
    world.write("a.py", "total = 41\ntotal += 1\nprint(total)\n"),
  );
  assert.match(first, /\(Pdb\) \n/);
  assert.match(await type("next\n"), /total \+= 1\n\d: \(Pdb\) $/);
  assert.match(await type("p total\n"), /\d: 41\n\d: \(Pdb\) $/);
  assert.match(await type("quit\n"), /completed/);
});

test("git add -p stages one hunk of two, and git show opens no pager", { skip: lacks("git") }, async (t) => {
  const { world, pi, first, type } = await start(t, "git add -p", async (world) => {
    await repository(world);
    world.write("a.txt", `top\n${"line\n".repeat(200)}bottom\n`);
  });
  assert.match(first, /\+top[\s\S]*Stage this hunk/);
  assert.match(await type("y\n"), /\+bottom\n.*Stage this hunk/);
  assert.match(await type("n\n"), /completed/);
  assert.deepEqual((await world.run("git", ["diff", "--cached"])).stdout.match(/^\+\w+/gm), ["+top"]);
  await pi.tool("bg_run", { command: "git -c core.pager=cat log; git show", tty: true });
  assert.match((await pi.told())[0], /j2 completed/);
  await pi.tool("bg_run", { command: "PAGER='sed s/^/paged/' git show", tty: true });
  assert.match((await pi.told(2))[1], /paged\+line/);
});

test("the terminal answers a program that asks where the cursor is", async (t) => {
  const { pi } = await start(t, `stty -echo -icanon; printf 'ab\\e[6n'; read -r -d R at; echo " at \${at:2}"`);
  assert.match((await pi.told())[0], /1: ab at 1;3$/);
});

test("bars that are redrawn give their last frame, and the log stays raw", async (t) => {
  const bars = `for i in {1..39}; do (( i > 1 )) && printf '\\e[2A'; printf '\\e[2Ka %d\\n\\e[2Kb %d\\n' $i $i; done`;
  const { pi, log } = await start(t, bars);
  assert.match((await pi.told())[0], /done`\n77: a 39\n78: b 39$/);
  assert.equal((await pi.tool("bg_logs", { taskId: "j1" })).data.output, "77: a 39\n78: b 39");
  assert.equal(readFileSync(log, "utf8").split("\x1b[2A").length, 39);
});

test("a full-screen program is read by its screen", { skip: lacks("python3") }, async (t) => {
  const program = `import curses
def main(screen):
    screen.addstr(0, 0, "Title")
    row = 5
    while True:
        screen.addstr(9, 10, f"row {row}")
        key = screen.getch()
        if key == ord("q"): return
        row += key == curses.KEY_DOWN
curses.wrapper(main)
print("left")`;
  const { pi, first, type } = await start(t, "python3 screen.py", (world) => world.write("screen.py", program));
  assert.match(first, /^\[Its screen.*\n1\| Title\n10\| {11}row 5\n/);
  assert.match(await type(undefined, "Down"), /\n1\| Title\n10\| {11}row 6$/);
  assert.match((await pi.tool("bg_logs", { taskId: "j1" })).text, /10\| {11}row 6$/);
  assert.match(await type("q"), /completed.*\n\d: left$/);
});

test("a line that the terminal would cut is refused, and much input in short lines arrives whole", async (t) => {
  const { pi, type } = await start(t, "stty -echo; wc -c");
  assert.match(await type(`${"x".repeat(10_000)}\n`), /^Nothing was typed: a line of 10000 bytes would be cut/);
  assert.match(await type(`${"x".repeat(999)}\n`.repeat(60), "Ctrl+D"), /: +60000$/);
  assert.match((await pi.turn(call("bg_input", { taskId: "j1", keys: "Enter" })))[0].text, /has ended/);
});

test("Ctrl+C interrupts a program that has left its input unread", async (t) => {
  const { type } = await start(t, "printf 'go? '; exec sleep 600");
  assert.match(await type(`${`${"x".repeat(99)}\n`.repeat(50)}y`), /^\[j1 running/);
  assert.match(await type("", "Ctrl+C"), /^\[j1 killed/);
});

test("a Tab does not hide a line's length, and a long reply says what it skips", async (t) => {
  const { type } = await start(t, "read -p 'one? '; seq 300; read -p 'two? '");
  assert.match(await type("\n"), /two\?\s*\n\[Skipped lines \d-\d+; read them with offset/);
  await type(`${"a".repeat(1000)}\t`);
  assert.match(await type("b".repeat(3500)), /^Nothing was typed: a line of 4501 bytes/);
});

test("a screen that never rests is shown, after the lines that came before it", async (t) => {
  const draw = String.raw`printf '\e[?1049h'; while :; do printf '\e[Hframe'; sleep 0.1; done`;
  const { type } = await start(t, `read -p 'go? '; echo result; ${draw}`);
  assert.match(await type("\n"), /2: result\n\[Its screen.*\n1\| frame$/);
});

test("lines that were drawn over are not offered as unread", async (t) => {
  const { pi } = await start(t, String.raw`printf 'dl 1\n\e[1Adl 2\ngo? '; sleep 600`);
  assert.match((await pi.tool("bg_logs", { taskId: "j1", offset: 1 })).text, /\]\n2: dl 2\n3: go\? ?$/);
});
