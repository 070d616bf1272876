// Each job's state on the person's screens, with what needs attention first.
import assert from "node:assert/strict";
import { test } from "node:test";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { fakeTool, LISTENER, ROOT, until, World } from "../support/world.ts";

const SMALL = { columns: 80, rows: 24 };

/** One after the other, from id `first` on. */
async function start(terminal, lines, first = 1) {
  for (const [at, line] of lines.entries()) {
    terminal.enter(`/bg ${line}`);
    await terminal.sees(new RegExp(`j${first + at} (started|exited)`));
  }
}

test("of ten jobs on a small screen, those that need attention come first, each with its state", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t, { config: { policy: "silent" } });
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  world.write("worker.cjs", "throw new Error('no queue');\n");
  fakeTool(
    world,
    "tsc",
    "echo 'a.ts(1,1): error TS2304: no x'; echo 'Found 1 error. Watching for file changes.'; exec sleep 600",
  );
  const terminal = await Terminal.open(world, SMALL);
  await start(terminal, [
    "-n lint echo 'Error: bad style'; exit 1",
    "-n worker nodemon worker.cjs",
    `-n types ${world.agentDir}/bin/tsc --watch`,
    "-n ask --tty read -p 'Name? ' name",
    "-n idle sleep 600",
    ...[6, 7, 8, 9, 10].map((number) => `echo ${number}`),
  ]);
  await terminal.sees(/^bg \? ask waits for input · ! worker, types broken · ✓5 ✗1 · 4 running$/m);

  terminal.enter("/logs worker");
  await terminal.sees(/╭─ ! j2 \(worker\).* broken · /);
  terminal.press("Escape");
  await terminal.loses(/╭─/);
  terminal.press("M-j");
  await terminal.sees(
    /› \? j4 +ask +asking .*\n.*! j3 +types +broken .*TS2304.*\n.*! j2 +worker +broken .*no queue.*\n.*✗ j1 +lint +exit 1 .*bad style.*\n.*● j5 +idle +working .*\n.*✓ j10 echo 10 +exit 0 .*\n├.*↓4 more/,
  );
  assert.match(terminal.popup().at(-1), /⏎ log.*\? keys/);
  assert.doesNotMatch(terminal.popup().at(-2), /\^/);
  terminal.type("?");
  await terminal.sees(/\^D remove/);

  const states = async () => [...(await world.cli("ls")).stdout.matchAll(/^(j\d+) +\w+ +(\S+)/gm)].slice(0, 6);
  await until(
    async () =>
      (await states()).map(([, id, state]) => `${id} ${state}`).join() ===
      "j4 asking,j3 broken,j2 broken,j1 exit,j5 working,j10 exit",
  );
  assert.deepEqual(
    (await world.jobs()).map((job) => job.id),
    [10, 9, 8, 7, 6, 5, 4, 3, 2, 1].map((number) => `j${number}`),
  );
  await world.cli("logs", "lint");
  assert.equal((await states())[3][1], "j5");
});

test("a crashed job stays in the dock until it is restarted or read, and the selection stays on its job", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t, { config: { policy: "silent", dock: true } });
  const [terminal, gate] = [await Terminal.open(world, SMALL), world.gate()];
  const crashes = (name) =>
    `-n ${name} [ -e gate ] && exec sleep 600; ${gate.passed}; echo 'Error: ${name} lost'; echo bye; exit 1`;
  await start(terminal, [crashes("api"), crashes("db"), "-n a sleep 601", "-n b sleep 602"]);
  terminal.press("M-j");
  await terminal.sees(/› ● j4/);
  terminal.press("Down");
  await terminal.sees(/› ● j3/);
  gate.open();
  await terminal.sees(/✗ j2 db .*\n.*✗ j1 api .*\n.*● j4.*\n│ › ● j3/);
  terminal.press("Escape");
  await terminal.loses(/╭─/);
  await terminal.sees(/^ ✗ j1 api +exit 1 +Error: api lost\n ✗ j2 db +exit 1 +Error: db lost\n ● j3 a +working/m);

  terminal.enter("/bg restart api");
  await terminal.sees(/● j5 api/);
  await terminal.loses(/^ ✗ j1 api/m);
  await terminal.sees(/^bg 3 running · ✗1$/m);
  terminal.press("M-j");
  await terminal.sees(/› ✗ j2 .*new/);
  terminal.press("Down", "Up");
  await terminal.loses(/j2 .*new/);
  await terminal.sees(/╭─.*\n│ › ✗ j2/);
  terminal.press("Escape");
  await terminal.sees(/^bg 3 running$/m);
  await terminal.loses(/✗ j2 db/);
});

test("the plain list has each state, and a failure first", async (t) => {
  const world = await World.for(t, { config: { policy: "silent" } });
  const pi = await world.pi();
  for (const line of ["false", "sleep 600", "--after j2 true"]) await pi.command(`/bg ${line}`);
  await pi.until(() => pi.footer() === "bg 1 running · 1 queued · ✗1");
  assert.match(
    await pi.command("/jobs"),
    /^j1 exited with code 1 .*\n.*\nj2 running · (starting|working) · .*\n.*\nj3 queued after j2 /,
  );
});

test("every start stays on the screen, Ctrl+T restarts all marked jobs, and a second Pi counts them", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t, { config: { policy: "silent" } });
  const terminal = await Terminal.open(world);
  const numbers = [1, 2, 3, 4, 5, 6];
  await start(
    terminal,
    numbers.map((number) => `-n s${number} sleep 60${number}`),
  );
  await terminal.sees(new RegExp(numbers.map((number) => `j${number} started · s${number}`).join("\\s+")));
  terminal.press("M-j");
  await terminal.sees(/› ● j6/);
  terminal.press("Tab", "Tab", "C-t");
  await terminal.sees(/\^T again restarts j5, j6/);
  terminal.press("C-t");
  await terminal.sees(/● j8 s6.*\n.*● j7 s5.*\n│ › ● j4[\s\S]*Restarted j5, j6/);
  terminal.press("Escape");
  await terminal.loses(/╭─/);

  const second = await Terminal.open(world);
  await second.sees(/^bg 6 running$/m);
  terminal.enter("/bg stop s1 s2");
  await second.sees(/^bg 4 running$/m);
  await start(terminal, ["sleep 609"], 9);
  await second.prompt("hello", "hi");
  await second.sees(/^bg 5 running$/m);
});

test("a quiet server that nobody waits for comes to be ready", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  await pi.command(`/bg ${LISTENER}`);
  await until(async () => /^j1 running · ready/.test(await pi.command("/jobs")));
});
