// A day with a development stack, in a terminal, with real Vite.
import assert from "node:assert/strict";
import { test } from "node:test";
import { API, MIGRATE, writeStack } from "../../demo/stack.ts";
import { call } from "../support/model.ts";
import { Terminal } from "../support/terminal.ts";
import { ROOT, until, World } from "../support/world.ts";

test("three services start in order, one breaks and is restarted, a prompt is answered, and Pi quits", async (t) => {
  const world = await World.for(t);
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  writeStack(world);
  const terminal = await Terminal.open(world, { columns: 110 });
  const sent = () => JSON.stringify(world.model.requests.at(-1).body);

  terminal.enter("/bg --name db --detach python3 -m http.server 0 --bind 127.0.0.1");
  world.cleanups.push(() => world.cli("kill", "db"));
  await terminal.sees(/j1 started/);
  const api = call("bg_run", { command: API, name: "api", after: "db:ready" });
  const web = call("bg_run", { command: "vite --host 127.0.0.1 --port 0", name: "web", after: "api:ready" });
  await terminal.prompt("Start the rest.", [api, web], "All up.");
  assert.match(world.model.requests[0].fresh, /The user started j1/);
  await terminal.sees(/^bg 3 running$/m);
  const [vite, server, db] = await until(async () => {
    const jobs = await world.jobs();
    return jobs.every((job) => job.urls.length > 0) && jobs;
  });
  assert.ok(db.started_at_ms < server.started_at_ms && server.started_at_ms < vite.started_at_ms);

  // The fetch is the browser's part.
  const browse = async () => {
    await until(async () => (await fetch(`${vite.urls[0]}/main.js`)).status === 500);
    await terminal.sees(/! error in web/);
    return call("read", { path: "index.html" });
  };
  await terminal.prompt(
    "Edit it.",
    call("write", { path: "main.js", content: "import './cart.js';\n" }),
    browse,
    "I broke it.",
  );
  assert.match(world.model.requests.at(-1).fresh, /j3 reports errors after your edit[\s\S]*main\.js/);
  await terminal.sees(/! j3 \(web\) printed an error/);
  writeStack(world);
  terminal.enter("/bg restart web");
  await terminal.sees(/j4 started in place of j3 \(web\)/);
  await terminal.sees(/^bg 3 running$/m);

  terminal.enter(`/bg --name migrate --tty ${MIGRATE}`);
  await terminal.sees(/\? migrate waits for input/);
  const requests = world.model.requests.length;
  terminal.enter("/logs migrate");
  await terminal.sees(/Password:[\s\S]*i type/);
  terminal.type("i");
  await terminal.sees(/Your keys go to j5/);
  assert.equal(world.model.requests.length, requests, "the question woke nobody");
  terminal.enter("hunter2");
  await terminal.sees(/migrated with 7 letters/);
  terminal.press("Escape");
  await terminal.sees(/esc back/);
  terminal.press("Escape");
  await until(() => /j5 completed/.test(sent()));
  assert.doesNotMatch(sent(), /hunter2/);

  const second = await Terminal.open(world, { columns: 110 });
  second.press("M-j");
  await second.sees(/● j4 web.*:\d+ · another Pi.*\n.*● j2 api.*\n.*● j1 db/);
  second.press("Escape");
  await second.loses(/╭─/);
  second.press("C-d");
  await until(() => world.processes(/bg-handoff serve$/).length === 1);
  assert.equal((await world.cli("ls", "--running")).stdout.match(/ running /g).length, 3);

  terminal.press("C-d");
  await terminal.sees(/j1 goes on, detached: db\n.*stopping j2 with Pi: api\n.*stopping j4 with Pi: web/);
  await world.gone(/vite|api\.cjs/);
  assert.equal((await fetch(db.urls[0])).status, 200);
});
