// `after`: a queued job runs only on a fact, and the model hears what holds it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { fakeTool, LISTENER, ROOT, until, World } from "../support/world.ts";

const run = (command, rest) => call("bg_run", { command, ...rest });
const SHIP = "echo yes >shipped";

async function start(t, config = {}, hook = "") {
  const world = await World.for(t, { config: { graceSeconds: 0.2, policy: "notify", ...config } });
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  return { world, pi: await world.pi({ args: world.extension("navigation", NAVIGATION + hook) }) };
}

test("a job waits in the queue for a success or a server, and never runs after a failure", async (t) => {
  const { world, pi } = await start(t);
  const gate = world.gate();
  const results = await pi.turn([
    run(`${gate.passed}; echo built >order`, { name: "build" }),
    run(`echo server >>order; ${LISTENER}`, { name: "api", after: "build" }),
    run("echo client >>order; exit 3", { name: "client", after: "api:ready" }),
    run("echo never >>order", { after: "client" }),
  ]);
  assert.match(results[1].text, /Queued job j2 \(api\)[\s\S]*It starts once j1 succeeds/);
  assert.match((await pi.tool("bg_run", { command: "true", after: "db" })).text, /There is no job "db"/);
  await pi.command("/do-reload");
  await pi.until(() => pi.footer() === "bg 1 running · 3 queued");
  assert.deepEqual(
    (await world.jobs()).map((job) => job.status),
    ["queued", "queued", "queued", "running"],
  );
  gate.open();
  assert.equal((await world.ended("j4")).reason, "skipped");
  assert.equal(world.read("order"), "built\nserver\nclient\n");
  assert.deepEqual((await pi.toldIds()).sort(), ["j1", "j3", "j4"]);
  assert.equal(world.model.timesSent("j4 failed: never ran, since j3 did not succeed"), 1);
});

test("the queue outlasts a restart of the job that waits, and of the one that it waits for", async (t) => {
  const { world, pi } = await start(t);
  const gate = world.gate();
  await pi.command(`/bg -n db ${gate.passed}; echo db >>order`);
  await pi.command("/bg -n api --after db echo api >>order");
  await pi.command("/bg -n web --after api echo web >>order");
  assert.match(await pi.command("/bg restart api"), /^j4 queued after j1/);
  assert.equal((await world.cli("restart", "db")).stdout, "j5\n");
  assert.match((await world.cli("restart", "j1")).stderr, /already running here as j5/);
  gate.open();
  assert.equal((await world.ended("j3")).status, "completed");
  assert.equal(world.read("order"), "db\napi\nweb\n");
});

test("a queued job that is stopped, or whose Pi quits, never runs", async (t) => {
  const { world, pi } = await start(t);
  const gate = world.gate();
  await pi.turn([
    run(gate.passed, { detach: true }),
    run("echo a >ran", { after: "j1" }),
    run("echo b >ran", { after: "j1" }),
    call("bg_kill", { taskId: "j2" }),
  ]);
  await pi.quit();
  assert.match(pi.said().at(-1), /j1 goes on, detached: until.*\n.*stopping j3 with Pi: echo b/);
  gate.open();
  await world.gone(/./);
  assert.equal(world.read("ran"), "");
});

test("a test that listens for a while holds its queue, which is told once, and its failure skips it", async (t) => {
  const { world, pi } = await start(t);
  world.write(
    "smoke.js",
    "require('net').createServer().listen(0, '127.0.0.1'); setInterval(() => require('fs').existsSync('gate') && process.exit(1), 50)",
  );
  const [, queued] = await pi.turn([run("node smoke.js", { name: "smoke" }), run(SHIP, { after: "smoke" })]);
  assert.ok(queued.durationMs < 2000, "waiting tells nothing");
  assert.match((await pi.told())[0], /j2 is still queued, since j1 \(smoke\) listens on[\s\S]*after: "smoke:ready"/);
  world.gate().open();
  assert.equal((await world.ended("j2")).reason, "skipped");
  await pi.toldIds();
  assert.deepEqual([world.read("shipped"), world.model.timesSent("still queued")], ["", 1]);
});

test("a failure that a pipe hides skips the next job", async (t) => {
  const { world, pi } = await start(t);
  fakeTool(world, "make", 'echo "$1"; [ "$1" = check ]');
  world.write("verify.sh", "exit 1");
  const lines = ["make test 2>&1 | tail -5", "sh verify.sh | tee out | tail -1", "make check 2>&1 | tail -5"];
  const reasons = [];
  for (const line of lines) {
    const [, { data }] = await pi.turn([run(line, { name: "tests" }), run("true", { after: "tests" })]);
    reasons.push((await world.ended(data.job_id)).reason);
  }
  assert.deepEqual(reasons, ["skipped", "skipped", "exit"]);
});

test("a job after the real tsc --watch waits for a clean build", async (t) => {
  const { world, pi } = await start(t);
  world.write("tsconfig.json", '{"compilerOptions": {"noEmit": true, "types": []}}');
  world.write("a.ts", "const count: number = 'one';");
  await pi.turn([run("tsc --watch", { name: "types" }), run(SHIP, { after: "types" })]);
  await until(async () => (await pi.toldIds()) && world.model.timesSent("still queued, since j1 (types) has printed"));
  assert.equal(world.read("shipped"), "");
  world.write("a.ts", "const count: number = 1;");
  assert.equal((await world.ended("j2")).status, "completed");
});

test("print mode ends once the model knows that a crashed server holds the queue", async (t) => {
  const world = await World.for(t);
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  world.write("app.js", "undefinedName();");
  world.model.script.push([run("nodemon app.js", { name: "api" }), run(SHIP, { after: "api" })]);
  const pi = world.spawnPi(["-p", "go"]);
  pi.child.stdin.end();
  assert.deepEqual([await pi.exited, world.read("shipped")], [0, ""]);
  assert.equal(world.model.timesSent("still queued, since j1 (api) has crashed"), 1);
  assert.ok(world.model.timesSent("ReferenceError: undefinedName") > 0);
});

test("the same command in another Pi is no restart", async (t) => {
  const { world, pi } = await start(t);
  const gate = world.gate();
  await pi.turn([run(gate.passed, { name: "tests" }), run(SHIP, { after: "tests" })]);
  await (await world.pi()).turn(run(gate.passed));
  await pi.command("/kill tests");
  gate.open();
  assert.deepEqual([(await world.ended("j2")).reason, world.read("shipped")], ["skipped", ""]);
});

test("after names this message's job, however long a hook takes over it", async (t) => {
  const hook = `pi.on("tool_call", async ({ toolName, input }) => {
    if (toolName === "bash" && input.command === "exit 1") await new Promise((done) => setTimeout(done, 1500));
    if (toolName === "bash" && input.command === "forbidden") return { block: true };
  });`;
  const { world, pi } = await start(t, {}, hook);
  await pi.turn(run("true", { name: "build" }));
  await pi.turn([run("exit 1", { name: "build" }), run(SHIP, { after: "Build" })]);
  assert.deepEqual([world.record("j3").after, (await world.ended("j3")).reason], ["j2", "skipped"]);
  await pi.turn(run("true", { name: "build" }));
  const [, blocked] = await pi.turn([run("forbidden", { name: "build" }), run(SHIP, { after: "build" })]);
  const [early] = await pi.turn([run(SHIP, { after: "build" }), run("true", { name: "build" })]);
  assert.match(blocked.text, /Nothing was started.*did not start/);
  assert.match(early.text, /Nothing was started.*comes later/);
  assert.equal(world.read("shipped"), "");
});

test("a restart keeps its condition, and one that could never start stops nothing", async (t) => {
  const { world, pi } = await start(t);
  await pi.command(`/bg -n db ${LISTENER}`);
  await pi.command("/bg -n api --after db:ready echo api >>runs; sleep 600");
  await until(() => world.read("runs"));
  await pi.command("/kill db");
  assert.match(await pi.command("/bg restart api"), /Nothing was stopped or started: j2 runs after j1 \(db\)/);
  assert.match((await world.cli("restart", "api")).stderr, /Nothing was stopped or started/);
  await pi.command("/bg restart db");
  await pi.command("/bg restart api");
  await until(() => world.read("runs") === "api\napi\n");
  assert.deepEqual([world.record("j4").after, world.record("j4").after_ready], ["j3", true]);

  await pi.turn([run("sleep 601", { name: "a" }), run("true", { name: "b", after: "a" })]);
  const { text } = await pi.tool("bg_run", { command: "sleep 601", restart: true, after: "b" });
  assert.match(text, /Nothing was stopped or started: j5 would wait for j6 \(b\)/);
  assert.deepEqual(
    (await world.jobs()).slice(0, 2).map((job) => job.status),
    ["queued", "running"],
  );
});

test("a start does not overtake the command before it, however that comes back", async (t) => {
  const { world, pi } = await start(t);
  fakeTool(world, "make", `${world.gate().passed}; sleep 0.5; echo "$1" >built`);
  world.gate().open();
  await pi.turn([bash("make old"), run("cp built served")]);
  assert.equal(await until(() => world.read("served")), "old\n");

  const gate = world.gate("second");
  const from = await pi.begin([
    bash(`echo begun; ${gate.passed}; make new`),
    run("cp built served"),
    bash("cp served checked"),
    call("bg_kill", { taskId: "j1" }),
  ]);
  await pi.event((event) => /begun/.test(JSON.stringify(event.partialResult ?? "")), from);
  await pi.send({ type: "steer", message: "how is it going?" });
  const [, queued, ...refused] = await pi.results(from);
  assert.match(queued.text, /Queued job j3[\s\S]*once j2 succeeds/);
  for (const { text } of refused) assert.match(text, /This call was not made, since it follows j2/);
  gate.open();
  await world.ended("j3");
  assert.deepEqual([world.read("served"), world.read("checked")], ["new\n", ""]);
});
