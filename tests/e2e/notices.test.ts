// What a notice says beyond its digest, and what counts as ready.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { fakeTool, LISTENER, until, World } from "../support/world.ts";

async function start(t, config = {}, extension) {
  const world = await World.for(t, { config });
  return [world, await world.pi({ args: extension ? world.extension("other", extension) : [] }), world.gate()];
}

const MASK = `pi.on("tool_result", ({ content: [{ text }] }) => ({ content: [{ type: "text", text: text.replaceAll("s3cret", "***") }] }));`;

test("a line is shown as it was printed", async (t) => {
  const [, pi] = await start(t);
  const line = `expected "${"=".repeat(20)}" to equal "${"=".repeat(18)}"`;
  await pi.tool("bg_run", { command: `echo '${line}'; exit 1` });
  assert.ok((await pi.told())[0].endsWith(`\n1: ${line}`));
});

for (const profile of ["bg-handoff", "bg-bash"]) {
  test(`a line that a hook masked in the handoff's result is not sent again: ${profile}`, async (t) => {
    const [world, pi, gate] = await start(t, { profile, mode: "window", windowSeconds: 0.5 }, MASK);
    await pi.bash(`echo "token s3"cret; printf 'half '; ${gate.passed}; echo line; exit 1`);
    gate.open();
    assert.match((await pi.told())[0], /left out\.\]\n2: half line$/);
    assert.equal(world.model.timesSent("s3cret"), 0);
  });
}

test("with noticeOutput off, no kind of notice carries output, and a read then gives the cause", async (t) => {
  const [world, pi, gate] = await start(t, { noticeOutput: false, extraPatterns: ["^until"] }, MASK);
  const print = `${gate.passed}; echo "error: s3"cret`;
  await pi.turn(
    [`${print}; seq 300; exit 1`, `${print}; sleep 600`, `${print}; printf 'Go on? '; sleep 600`].map((command) =>
      call("bg_run", { command }),
    ),
    call("bg_wait_for_task", { taskId: "j2", until: "error" }),
  );
  gate.open();
  await until(() =>
    [/j1 failed/, /j2 printed a match/, /j3 seems to be waiting/].every((told) =>
      told.test(JSON.stringify(world.model.requests.at(-1).body)),
    ),
  );
  for (const notice of await pi.told()) assert.ok(!/^\d+: /m.test(notice) && /bg_logs reads it/.test(notice), notice);
  assert.match((await pi.tool("bg_logs", { taskId: "j1" })).text, /^1: error: \*\*\*$/m);
  assert.equal(world.model.timesSent("s3cret"), 0);
  const before = (await pi.told()).length;
  await pi.tool("bg_run", { command: `${world.gate("later").passed}; ls missing >t.log 2>&1` });
  world.gate("later").open();
  assert.match((await pi.told(before + 1)).at(-1), /the command sends it to t\.log/);
});

test("an ending with no output says where that went, and a stop that needed SIGKILL says so", async (t) => {
  const [world, pi] = await start(t);
  await pi.tool("bg_run", { command: "(echo hi; exit 1) > t.log 2>&1" });
  assert.match((await pi.told())[0], /\[no output: the command sends it to t\.log\]$/);
  await pi.tool("bg_run", { command: "touch lock; trap 'sleep 5; rm lock' TERM; sleep 600" });
  assert.match((await pi.tool("bg_kill", { taskId: "j2" })).text, /3s after SIGTERM and needed SIGKILL/);
  await pi.tool("bg_run", { command: "sleep 601" });
  assert.doesNotMatch((await pi.tool("bg_kill", { taskId: "j3" })).text, /SIGKILL/);
  assert.deepEqual(world.processes(/sleep/), []);
});

test("a watcher that quits with its input runs on if it is known to, and else is explained", async (t) => {
  const [world, pi] = await start(t, { graceSeconds: 0.3 });
  for (const name of ["tailwindcss", "rollup"]) fakeTool(world, name, "echo watching; cat");
  assert.ok((await pi.bash("tailwindcss -i a.css --watch")).data.running);
  await pi.tool("bg_run", { command: "rollup --watch" });
  assert.match((await pi.told())[0], /j2 completed[\s\S]*its input is closed\. Run it with a terminal/);
  assert.equal((await world.jobs())[1].status, "running");
});

test("ready means the application, not its debugger, and a port that opens later shows in the list", async (t) => {
  const [world, pi, gate] = await start(t);
  world.write(
    "app.js",
    `const poll = setInterval(() => {
    if (!require("fs").existsSync("gate")) return;
    clearInterval(poll);
    require("net").createServer().listen(0, "127.0.0.1", function () { require("fs").writeFileSync("port", "" + this.address().port); });
  }, 20);`,
  );
  const [started, wait] = await pi.turn(
    call("bg_run", { command: "node --inspect=0 app.js" }),
    call("bg_wait_for_task", { taskId: "j1", until: "ready" }),
  );
  assert.deepEqual([started.data.urls, wait.data.waiting], [[], true]);
  gate.open();
  const [notice] = await pi.told();
  const url = `http://127.0.0.1:${world.read("port")}`;
  assert.match(notice, new RegExp(`ready, listening on ${url}$`, "m"));
  assert.ok((await pi.command("/jobs")).includes(`app.js · ${url}\n`));
});

test("a server that speaks no HTTP gets no scheme", async (t) => {
  const [, pi] = await start(t);
  const { data } = await pi.tool("bg_run", {
    command: LISTENER.replace("require", "process.title = 'redis-server'; require"),
  });
  assert.match(data.urls.join(), /^127\.0\.0\.1:\d+$/);
});

test("a container's client is ready when an address that it printed listens, and no other program is", async (t) => {
  const [world, pi] = await start(t, { graceSeconds: 0.3 });
  const daemon = createServer().listen(0, "127.0.0.1");
  t.after(() => daemon.close());
  await once(daemon, "listening");
  const url = `http://localhost:${daemon.address().port}`;
  for (const name of ["docker", "vite"]) fakeTool(world, name, `echo "web-1  | serving on ${url}"; sleep 600; true`);
  const [client, other] = await pi.turn([bash("docker compose up"), bash("vite")]);
  assert.deepEqual([client.data.urls, other.data.urls], [[url.replace("localhost", "127.0.0.1")], []]);
});
