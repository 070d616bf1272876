// What the person gets in OpenCode's terminal UI.
import assert from "node:assert/strict";
import { test } from "node:test";
import { call } from "../support/model.ts";
import { OPENCODE, OpenCode, shell } from "../support/opencode.ts";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { LISTENER, until, World } from "../support/world.ts";

test("the key hands off, the list reads, restarts and stops, and nothing runs on once the last window has closed", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t);
  const [server, terminal, gate] = [await OpenCode.serve(world), Terminal.of(world, 110, 32), world.gate()];
  terminal.enter(`${OPENCODE} --server ${server.url}`);
  await terminal.sees(/scripted/);
  // A new session asks for its title too.
  world.model.child = () => "A title";
  const starts = [call("bg_run", { command: `echo serving; ${LISTENER}`, name: "api" })];
  await terminal.prompt("Work.", starts, shell(`echo working; ${gate.passed}; echo 'Error: no cart'; exit 3`));
  await terminal.sees(/bg 1 running/);
  world.model.script.push("Meanwhile.");
  await terminal.sees(/^\W*working/m);
  terminal.press("C-b");
  await terminal.sees(/Meanwhile/);
  assert.match(world.model.requests.at(-1).fresh, /as job j2.*the user moved it there/);
  await until(async () => Object.keys(await server.api("/session/active")).length === 0);
  gate.open();
  await terminal.sees(/j2 exited with code 3/);
  await until(() => /j2 failed/.test(world.model.requests.at(-1).fresh));

  terminal.press("M-j");
  await terminal.sees(/Jobs[\s\S]*j2 echo working.*exit 3[\s\S]*j1 api.*ready · http/);
  terminal.press("Enter");
  await terminal.sees(/2: Error: no cart/);
  terminal.press("Escape");
  await terminal.sees(/Jobs[\s\S]*j1 api[\s\S]*j2 echo/);
  terminal.press("C-t");
  await terminal.sees(/j3 started in place of j1/);
  terminal.type("/jobs");
  await terminal.sees(/Show background jobs/);
  terminal.press("Enter");
  await terminal.sees(/Jobs[\s\S]*j3 api/);
  terminal.press("C-k");
  await terminal.sees(/j3 \(api\) killed/);

  await terminal.prompt(
    "More.",
    [call("bg_run", { command: "sleep 600" }), call("bg_run", { command: "sleep 601", detach: true })],
    "Started.",
  );
  world.cleanups.push(() => world.cli("kill", "j5"));
  const requests = world.model.requests.length;
  await terminal.sees(/Started\./);
  terminal.press("C-d");
  assert.equal((await world.ended("j4")).reason, "stopped_with_session");
  await until(() => world.processes(/bg-handoff serve$/).length === 1);
  assert.deepEqual([world.processes(/^sleep 601/).length, world.model.requests.length], [1, requests]);
});
