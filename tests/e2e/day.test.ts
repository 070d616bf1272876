// A day with a development stack, in a terminal, with real Vite.
import assert from "node:assert/strict";
import { test } from "node:test";
import { MIGRATE, writeStack } from "../../demo/stack.ts";
import { call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { ROOT, until, World } from "../support/world.ts";

const allUp = (first) =>
  new RegExp(
    `seed +j${first} +done\\n *api +j\\d+ +ready +http.*\\n *worker +j\\d+ +ready\\n *web +j\\d+ +ready +http`,
  );

test("one command brings the stack up, parts of it break and come back, and the next morning is the same", {
  skip: lacks("tmux"),
}, async (t) => {
  const world = await World.for(t);
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  writeStack(world);
  const terminal = await Terminal.open(world, { columns: 110 });
  const [requests, fresh] = [() => world.model.requests.length, () => world.model.requests.at(-1).fresh];
  const running = async (name) => (await world.jobs()).find((job) => job.name === name && job.status === "running");

  terminal.type("/bg up w");
  await terminal.sees(/up worker[\s\S]*up web/);
  terminal.press("Escape");
  await terminal.loses(/up worker/);
  terminal.press("C-u");
  terminal.enter("/bg up");
  await terminal.sees(allUp(1));
  await terminal.sees(/^bg 3 running/m);

  world.write("orders.txt", "7\nseven\n");
  await terminal.sees(/! error in worker/);
  const api = await running("api");
  await assert.rejects(fetch(`${api.urls[0]}/crash`));
  const [url] = await until(async () => {
    const { pid, urls } = await running("api");
    return pid !== api.pid && urls.length > 0 && urls;
  });
  assert.deepEqual([(await fetch(url)).status, requests()], [200, 0]);
  await terminal.prompt("What happened?", "Two things.");
  assert.match(fresh(), /j2 crashed, and is started again[\s\S]*TypeError: the cart is undefined/);
  assert.match(fresh(), /j3 still runs, and printed a new error[\s\S]*ValueError: invalid literal/);
  world.write("orders.txt", "");
  terminal.enter("/bg restart worker");
  await terminal.sees(/j5 started in place of j3 \(worker\)/);

  // The fetch is the browser's part.
  const browse = async () => {
    await until(async () => (await fetch(`${(await running("web")).urls[0]}/main.js`)).status === 500);
    await terminal.sees(/! error in web/);
    return call("read", { path: "index.html" });
  };
  const edit = call("write", { path: "main.js", content: "import './cart.js';\n" });
  await terminal.prompt("Edit it.", edit, browse, "I broke it.");
  assert.match(fresh(), /j4 reports errors after your edit[\s\S]*main\.js/);
  await terminal.sees(/! j4 \(web\) printed an error/);
  writeStack(world);

  terminal.enter(`/bg --name migrate --tty ${MIGRATE}`);
  await terminal.sees(/\? migrate waits for input/);
  const before = requests();
  terminal.enter("/logs migrate");
  await terminal.sees(/Password:[\s\S]*i type/);
  terminal.type("i");
  await terminal.sees(/Your keys go to j6/);
  terminal.enter("hunter2");
  await terminal.sees(/migrated with 7 letters/);
  terminal.press("Escape");
  await terminal.sees(/esc back/);
  terminal.press("Escape");
  await terminal.sees(/j6 exited with code 0/);
  assert.equal(requests(), before, "neither the question nor the ending woke the model");
  await terminal.prompt("Is it migrated?", "Yes.");
  assert.deepEqual([world.model.timesSent("j6 completed"), world.model.timesSent("hunter2")], [1, 0]);

  terminal.press("C-d");
  await terminal.sees(/stopping j2 with Pi: api\n.*stopping j4 with Pi: web\n.*stopping j5 with Pi: worker/);
  await world.gone(/vite|api\.cjs|worker\.py/);

  const morning = await Terminal.open(world, { columns: 110 });
  morning.enter("/bg up");
  await morning.sees(allUp(7));
});
