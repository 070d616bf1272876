// The person's own starts, restarts and commands.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { BINARY, until, World } from "../support/world.ts";

test("/bg starts, restarts and detaches, and the model hears of each start with its next request", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  assert.equal(await pi.command("/bg -n 'my api' echo run >>runs; sleep 600"), "j1 started");
  assert.match(await pi.command("/bg echo run >>runs; sleep 600"), /^That is already running.*\/bg restart j1/);
  assert.equal(world.model.requests.length, 0);
  await pi.turn("ok");
  assert.equal(world.model.timesSent("The user started j1: `echo run >>runs; sleep 600` (my api)"), 1);

  assert.equal(await pi.command("/bg restart my api"), "j2 started in place of j1 (my api)");
  await until(() => world.read("runs") === "run\nrun\n");
  assert.equal(await pi.command("/bg detach j2"), "j2 (my api) is detached, and outlives Pi.");
  await pi.until(() => pi.footer() === "bg 1 running");
  await pi.turn("ok");
  assert.deepEqual(
    ["The user started j1", "j1 killed: stopped by the user", "The user started j2 in place of j1"].map((text) =>
      world.model.timesSent(text),
    ),
    [1, 1, 1],
  );
  await pi.quit();
  assert.equal(world.processes(/^sleep 600/).length, 1);
  assert.equal((await world.cli("kill", "my api")).code, 0);
  assert.doesNotMatch(pi.said().join(), /bg_/);
});

test("one wait can be cancelled, and a setting goes by its field's name", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi();
  await pi.turn(call("bg_run", { command: "sleep 600", name: "api" }), call("bg_wait_for_task", { taskId: "api" }));
  await pi.command("/bg-wait 200");
  assert.equal(await pi.command("/bg-wait cancel"), "Say which wait to cancel: j1, timer or all.");
  assert.equal(await pi.command("/bg-wait cancel api"), "Cancelled the wait for j1.");
  assert.match(await pi.command("/bg-wait"), /remain\.\ntimer: 3m\d+s left$/);
  for (const [args, said] of [
    ["stallSeconds 30", /^stallSeconds is 30 for this session/],
    ["footerhints on", /^footerHints is true/],
    ['extraPatterns ["^a b"]', /^extraPatterns is \["\^a b"\]/],
    ["graceSeconds", /^graceSeconds is 2\.$/],
    ["graceSeconds soon", /graceSeconds must be/],
    ["profile bg", /config file/],
  ]) {
    assert.match(await pi.command(`/bg-handoff ${args}`), said);
  }
});

test("!command behaves as in plain Pi until the key hands it off, and !!command stays hidden", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t);
  const [terminal, gate] = [await Terminal.open(world), world.gate()];
  terminal.enter('!seq 300000; echo "session=[$PI_SESSION_ID]"; exit 3');
  await terminal.sees(/session=\[\][\s\S]*exit 3/);
  await terminal.prompt("one", "ok");
  const [, path] = /Full output: (\S+?)\]/.exec(world.model.requests.at(-1).fresh);
  assert.equal(readFileSync(path, "utf8").split("\n").length, 300_002);

  terminal.enter(`!echo "op"en; ${gate.passed}; echo "do"ne`);
  await terminal.sees(/^ *open/m);
  terminal.press("C-M-b");
  await terminal.sees(/j1 went to the background/);
  terminal.enter(`!!echo "sec"ret; ${gate.passed}; false`);
  await terminal.sees(/^ *secret/m);
  terminal.press("C-M-b");
  await terminal.sees(/j2 went to the background/);
  terminal.press("M-j");
  await terminal.sees(/› ● j2.*hidden/);
  terminal.press("C-s");
  await terminal.sees(/no model gets it/);
  terminal.press("Escape");
  await terminal.loses(/╭─/);
  const reads = [call("bg_status"), call("bg_logs", { taskId: "j2" }), bash(`${BINARY} ls`)];
  await terminal.prompt("two", reads, "seen");
  await terminal.sees(/^ *seen/m);
  gate.open();
  await terminal.sees(/j2 exited with code 1/);
  await terminal.sees(/j1 exited with code 0/);
  await terminal.prompt("three", "told");
  assert.match(world.model.requests.at(-1).fresh, /j1 completed[\s\S]*2: done/);
  assert.doesNotMatch(JSON.stringify(world.model.requests.at(-1).body), /sec\W*ret/);
});

test("the manager starts, restarts and detaches, and Ctrl+D asks and spares unread failures", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t, { config: { policy: "notify" } });
  const terminal = await Terminal.open(world);
  terminal.enter("/bg echo 'Error: no such table'; echo bye; exit 1");
  await terminal.sees(/✗ j1 exited with code 1.*\n +Error: no such table/);
  terminal.enter("/bg true");
  await terminal.sees(/✓ j2/);
  terminal.press("M-j");
  await terminal.sees(/✗ j1 .* {2}Error: no such table/);
  terminal.press("C-n");
  terminal.enter("--name api echo up; sleep 600");
  await terminal.sees(/● j3 api +\w+ +up/);
  terminal.press("Down", "C-t");
  await terminal.sees(/\^T again restarts j3/);
  terminal.press("C-t");
  await terminal.sees(/› ● j4 api/);
  terminal.press("C-x");
  await terminal.sees(/j4 api.*detached/);
  terminal.press("C-d");
  await terminal.sees(/\^D again deletes the logs of 2 finished\. Unread failures stay: j1\./);
  assert.equal((await world.cli("logs", "j3")).stdout, "up\n");
  terminal.press("C-d");
  await terminal.loses(/│ .. ?\S j[23]/);
  await terminal.sees(/✗ j1/);
  terminal.press("Escape");
  await terminal.loses(/╭─/);
  terminal.enter("/kill api");
  await terminal.sees(/■ j4 was stopped by the user/);
  assert.equal(terminal.screen().match(/j4.*stopped/g).length, 1);
  await terminal.sees(/^bg ✗1$/m);
});

test("the log view wraps, keeps colours and fills the screen; the dock and a bar show only what is latest", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t, { settings: { quietStartup: false } });
  const [terminal, gate] = [await Terminal.open(world, { columns: 80, rows: 40 }), world.gate()];
  assert.match(terminal.screen(), /\[Extensions\]\n +bg-handoff *\n/);
  await terminal.prompt("go", bash(String.raw`for n in 1 2 3; do printf '\r%s0%%' $n; done; echo`), "ok");
  await terminal.sees(/^ *30% *$/m);
  const long = `${"word ".repeat(30)}"E"ND`;
  terminal.enter(
    String.raw`/bg -n app seq 50; echo ${long}; printf '\e[32mgreen\e[0m\n'; ${gate.passed}; echo "lat"er; sleep 600`,
  );
  await terminal.sees(/j1 started/);
  terminal.enter("/logs app");
  await terminal.sees(/│ 51 word.*\n(│ {4}.*\n)?│ {4}.*END.*\n│ 52 green/);
  assert.ok(terminal.screen("-e").includes("\x1b[32mgreen"));
  terminal.type("w");
  await terminal.sees(/│ 51 word.*… │\n│ 52 green/);
  terminal.type("z");
  await until(() => terminal.popup().length === 40);
  terminal.press("Escape");
  await terminal.loses(/╭─/);
  terminal.enter("/bg dock");
  await terminal.sees(/● j1 app +\w+ +green/);
  gate.open();
  await terminal.sees(/● j1 app +\w+ +later/);
  terminal.enter("/bg dock");
  await terminal.loses(/● j1 app/);
});
