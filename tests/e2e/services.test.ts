// A project's declared services, from Pi and from the command line.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { BINARY, LISTENER, signal, until, World } from "../support/world.ts";

const FILE = ".pi/pi-bg-handoff.json";
const noted = (name, command) => `echo ${name} >>order; ${command}`;
/** It notes its stop too. */
const worker = (name) => noted(name, `trap 'echo -${name} >>order; exit' TERM; echo ${name} is on; sleep 600 & wait`);

async function start(t, services, config) {
  const world = await World.for(t, { config });
  if (services) world.write(FILE, JSON.stringify({ services }, null, 1));
  world.cleanups.push(() => world.cli("down"));
  const order = () => world.read("order").trim().split("\n").join(" ");
  return { world, order };
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

const STACK = {
  web: { command: worker("web"), after: ["api", "cache"], ready: "web is on" },
  api: { command: worker("api"), after: "migrate", ready: "is on" },
  migrate: { command: noted("migrate", "sleep 0.3"), after: "db" },
  cache: { command: worker("cache"), after: "api", ready: "is on" },
  db: noted("db", `exec ${LISTENER}`),
};

test("up starts what isn't running, in order and once, and down stops it in reverse", async (t) => {
  const { world, order } = await start(t, STACK);
  const pi = await world.pi();
  await pi.turn("ok");
  assert.deepEqual([pi.said(), await world.jobs()], [[], []]);
  assert.match(world.model.requests[0].fresh, /services.*: db, migrate, api, cache, web\./);
  assert.match(await pi.command("/bg up api"), /^db +j1 +ready +http:\S+\nmigrate +j2 +done\napi +j3 +ready$/);
  const [first, second] = await Promise.all([world.cli("up"), world.cli("up")]);
  assert.deepEqual([first.code, first.stdout], [0, second.stdout]);
  assert.equal(await (await world.pi()).command("/bg up"), first.stdout.trimEnd());
  assert.equal(order(), "db migrate api cache web");
  assert.match(await pi.command("/bg down"), /^Stopped j5 \(web\), j4 \(cache\), j3 \(api\), j1 \(db\)\.$/);
  assert.equal(order(), "db migrate api cache web -web -cache -api");
  assert.equal(world.model.requests.length, 1, "none of it started a turn");

  world.write("order", "");
  assert.equal((await world.cli("up")).code, 0);
  await pi.quit();
  assert.equal(order(), "db migrate api cache web");
  assert.equal((await world.jobs()).filter((job) => job.state === "ready").length, 4);
});

test("a service that fails keeps back what needs it, and up says why and exits with 1", async (t) => {
  const { world, order } = await start(t, {
    ...STACK,
    migrate: { command: "echo 'Error: no such table'; exit 3", after: "db" },
  });
  const { code, stdout } = await world.cli("up");
  assert.equal(code, 1);
  assert.match(
    stdout,
    /db +j1 +ready.*\nmigrate +j2 +failed: exited with code 3 · Error: no such table\napi +j3 +failed: never ran/,
  );
  assert.equal(order(), "db");
  world.write(FILE, JSON.stringify({ services: STACK }));
  assert.equal((await world.cli("up")).code, 0);
  assert.equal(order(), "db migrate api cache web");
});

test("only the declared port makes it ready, and cwd and env hold through a restart", async (t) => {
  const [port, gate] = [await freePort(), "../gate"];
  const listen = `node -e "require('net').createServer().listen(+process.env.AT, '127.0.0.1')"`;
  const api = {
    command: `echo "$AT in \${PWD##*/}"; ${LISTENER} & until [ -e ${gate} ]; do sleep 0.05; done; ${listen}`,
    ready: port,
    cwd: "api",
    env: { AT: port },
  };
  const { world, order } = await start(t, { api, next: { command: noted("next", "true"), after: "api" } });
  world.write("api/.keep", "");
  const up = world.cli("up");
  await until(async () => (await world.jobs()).some((job) => job.urls.length === 1));
  assert.deepEqual([(await world.jobs()).at(-1).state, order()], ["starting", ""]);
  world.write("gate", "");
  assert.equal((await up).code, 0);
  const pi = await world.pi();
  assert.match(await pi.command("/bg restart api"), /j3 started in place of j1/);
  assert.equal((await world.run(BINARY, ["restart", "j3"], { cwd: world.dir })).stdout, "j4\n");
  await until(async () => (await world.cli("logs", "api")).stdout === `${port} in api\n`);
});

test("up says what runs otherwise than declared, runs a step again after what it needs, and down takes all", async (t) => {
  const stack = {
    db: { command: worker("db"), ready: "is on" },
    seed: { command: noted("seed", "true"), after: "db" },
  };
  const { world, order } = await start(t, stack);
  const declare = (services) => world.write(FILE, JSON.stringify({ services }));
  await world.cli("run", "--service", stack.db.command);
  assert.match((await world.cli("up")).stderr, /Nothing was started: j1 runs as db.*Stop j1 first/);
  await world.cli("run", "--service", "--name", "extra", "sleep 600");
  assert.match((await world.cli("down")).stdout, /^Stopped j2 \(extra\), j1\./);
  world.write("order", "");
  for (const command of ["up", "restart db", "up", "up"]) await world.cli(...command.split(" "));
  assert.equal(order(), "db seed -db db seed");
  declare({ store: { ...stack.db, env: { A: "1" } } });
  assert.match((await world.cli("up")).stdout, /^store +j5 +ready · it was not started as it is now declared/);
  world.write(FILE, "{");
  assert.match((await world.cli("down", "db")).stdout, /^Stopped j5/);
});

test("a Procfile serves, with its .env and a port for each", async (t) => {
  const { world } = await start(t);
  const command = 'echo "$PORT $GREETING"; sleep 600';
  world.write("Procfile", `\ufeff# both\r\nweb: ${command}\r\n\r\nworker: ${command}\r\n`);
  world.write(".env", "GREETING=hello there\r\n");
  assert.deepEqual(await world.cli("up"), {
    code: 0,
    stdout: "web     j1  running\nworker  j2  running\n",
    stderr: "",
  });
  const logs = [await world.cli("logs", "web"), await world.cli("logs", "worker")];
  assert.deepEqual(
    logs.map(({ stdout }) => stdout),
    ["5000 hello there\n", "5100 hello there\n"],
  );
});

test("a fault in the file is refused with its place, and nothing starts", async (t) => {
  const { world } = await start(t, {
    fine: "touch ran",
    a: { command: "true", after: "b" },
    b: { command: "true", after: "a" },
  });
  const { code, stderr } = await world.cli("up", "fine");
  assert.match(
    `${code} ${stderr}`,
    /^1 bg-handoff: \.pi\/pi-bg-handoff\.json: line \d+: these form a cycle: \w after \w after \w\n$/,
  );
  assert.match(await (await world.pi()).command("/bg up"), /form a cycle/);
  assert.deepEqual(await world.jobs(), []);
});

const GATE = `pi.on("tool_call", ({ toolName, input }) => {
  if (toolName !== "bash") return;
  appendFileSync("asked", input.command + "\\n");
  if (/forbidden/.test(input.command)) return { block: true, reason: "no: " + input.command };
});`;

test("the model starts a service by its name, and each real command passes the gates", async (t) => {
  const sly = { command: "true", env: { BASH_ENV: "$(touch forbidden)" } };
  const { world, order } = await start(t, { ...STACK, sly, bad: "touch forbidden", pwd: "touch forbidden" });
  const pi = await world.pi({ args: world.extension("gate", GATE, 'import { appendFileSync } from "node:fs";') });
  const [started] = await pi.turn(
    [call("bg_run", { name: "api" }), call("bg_run", { command: noted("last", "true"), after: "api" })],
    "ok",
  );
  assert.match(started.text, /^db +j1 +ready.*\nmigrate +j2 +done\napi +j3 +ready\n.*stops when Pi quits/);
  assert.equal(started.data.job_id, "j3");
  await world.ended("j4");
  assert.equal(order(), "db migrate api last");
  assert.deepEqual(
    world
      .read("asked")
      .split("\n")
      .filter((line) => line && !line.includes("last")),
    [STACK.db, STACK.migrate.command, STACK.api.command],
  );
  assert.deepEqual(await pi.toldIds(), ["j4"]);
  assert.match((await pi.tool("bg_run", { command: "api" })).text, /api +j3 +ready$/);
  assert.match((await pi.tool("bg_run", { name: "api", restart: true })).text, /api +j5 +ready/);

  assert.match((await pi.tool("bg_run", { name: "bad" })).text, /no: touch forbidden/);
  assert.match(
    (await pi.tool("bg_run", { name: "sly" })).text,
    /^Nothing was started: .* env of sly is not allowed, or a gate changes it\.$/,
  );
  assert.match((await pi.tool("bg_run", { name: "nope" })).text, /There is no service "nope"/);
  await world.ended((await pi.tool("bg_run", { command: "pwd" })).data.job_id);
  assert.equal((await world.run("test", ["-e", "forbidden"])).code, 1);
});

test("a crashed service comes back with no Pi, without what it left, and a stop is no crash", async (t) => {
  const command = noted("run", "sleep 601 & echo up; exec sleep 600");
  const { world, order } = await start(t, { api: { command, ready: "^up", restart: true } });
  await world.cli("up");
  signal((await world.jobs())[0].pid, "SIGKILL");
  await until(async () => order() === "run run" && (await world.jobs())[0].state === "ready");
  assert.equal(world.processes(/^sleep 601$/).length, 1);
  assert.match(
    (await world.cli("logs", "api")).stdout,
    /^up\nbg-handoff: it crashed with code 137, and starts again in 0.5s\nup\n$/,
  );
  await world.cli("kill", "api");
  await world.gone(/sleep 60/);
  assert.equal(order(), "run run");
});

test("a crash starts no turn, its cause is told once, and a loop is given up", async (t) => {
  const crash = "until [ -e crash ]; do sleep 0.05; done; [ -e loop ] || rm crash; echo 'TypeError: no cart'; exit 1";
  const { world, order } = await start(t, {
    api: { command: noted("run", `echo up; ${crash}`), ready: "up", restart: true },
  });
  const pi = await world.pi();
  await pi.turn(call("bg_run", { name: "api" }), "ok");
  world.write("crash", "");
  await until(() => order() === "run run");
  assert.equal(world.model.requests.length, 2);
  await pi.turn("ok");
  assert.match(
    world.model.requests.at(-1).fresh,
    /j1 crashed, and is started again: it exited with code 1.*\n[\s\S]*TypeError: no cart/,
  );
  await pi.turn(bash("true"), "ok");
  assert.equal(world.model.timesSent("no cart"), world.model.timesSent("; echo 'TypeError") + 1);

  const requests = world.model.requests.length;
  for (const name of ["loop", "crash"]) world.write(name, "");
  assert.match((await pi.told())[0], /j1 failed[\s\S]*stays down after 5 restarts/);
  assert.deepEqual([order(), world.model.requests.length], ["run run run run run run", requests]);
});

test("--service and --ready make a worker a server, and save declares what runs", async (t) => {
  const { world, order } = await start(t);
  world.write(FILE, '{\n  // ours\n  "windowSeconds": 9\n}\n');
  const pi = await world.pi();
  world.write("app.log", "");
  await pi.command("/bg --name setup true");
  await pi.command('/bg --name worker --after setup --ready "ready \\d" tail -n +1 -F app.log | cat');
  await pi.command(`/bg --name next --after worker --service ${worker("next")}`);
  assert.equal(order(), "");
  world.write("app.log", "ready 1\nError: the queue is gone\n");
  await until(() => order() === "next");
  await pi.until(() => /error in worker/.test(pi.footer()));
  assert.equal(world.record("j3").timeout_ms, null);
  assert.match(await pi.command("/bg save"), /^Saved setup, worker, next in/);
  assert.match(await pi.command("/bg save"), /has all the running services already/);
  assert.ok(
    world.read(FILE).startsWith('{\n  // ours\n  "windowSeconds": 9,\n  "services": {\n    "setup": "true",'),
    world.read(FILE),
  );
  await pi.quit();
  assert.match((await world.cli("up")).stdout, /setup +j4 +done\nworker +j5 +ready\nnext +j6 +running/);
});

test("a name restarts its job the next morning, and acts only in its own project", async (t) => {
  const { world } = await start(t, undefined, { keepJobs: 1 });
  const yesterday = await world.pi();
  await yesterday.command("/bg --name db sleep 600");
  await yesterday.quit();
  for (const word of ["a", "b", "c"]) await world.ended((await world.cli("run", `echo ${word}`)).stdout.trim());
  const [pi, second] = [await world.pi(), await world.pi()];
  assert.match(await pi.command("/bg restart db"), /j5 started in place of j1 \(db\)/);
  assert.match((await world.run(BINARY, ["kill", "db"], { cwd: world.dir })).stderr, /Nothing was done/);
  assert.match(await second.command("/kill bd"), /There is no job "bd"/);
  assert.match(await second.command("/kill db"), /j5 \(db\) killed: stopped by the user/);
});

test("the person's job has the person's environment, and its ending wakes only a model that waits for it", async (t) => {
  const { world } = await start(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  await pi.command('/bg echo "[$AI_AGENT$PI_CODING_AGENT$PI_SESSION_ID]"; exit 1');
  assert.match((await pi.told())[0], /j1 failed[\s\S]*\n1: \[\]$/);
  assert.equal(world.model.requests.length, 0);
  await pi.command(`/bg ${gate.passed}`);
  await pi.turn(call("bg_wait_for_task", { taskId: "j2" }));
  assert.equal(world.model.timesSent("j1 failed"), 1);
  gate.open();
  await until(() => world.model.timesSent("j2 completed") === 1);
});

test("a server that asks something while it listens gives the next service its turn", async (t) => {
  const asks = `node -e 'http.createServer().listen(0, "127.0.0.1"); process.stdout.write("Share usage data [y/n]? ")'`;
  const { world } = await start(t, { web: asks, seed: { command: "true", after: "web" } });
  const pi = await world.pi();
  await pi.tool("bg_run", { name: "web" });
  await until(async () => (await pi.tool("bg_status", { taskId: "j1" })).data.jobs[0].state === "asking");
  assert.match((await pi.tool("bg_run", { name: "seed" })).text, /seed +j2 +done/);
});

test("a restart with a name and a new command replaces that job, but no declared service", async (t) => {
  const { world } = await start(t, { web: LISTENER });
  const pi = await world.pi();
  const restart = (name) => pi.tool("bg_run", { name, command: "sleep 602", restart: true });
  await pi.turn(call("bg_run", { name: "web" }), call("bg_run", { name: "nap", command: "sleep 601" }));
  assert.match((await restart("web")).text, /Nothing was stopped or started: j1 \(web\) is a declared service/);
  assert.match((await restart("nap")).text, /^j2 \(nap\) killed/);
  assert.match((await restart("web")).text, /that name is j1's, but that command is j3's/);
  const running = (await world.jobs()).filter(({ status }) => status === "running");
  assert.deepEqual(
    running.map(({ id }) => id),
    ["j3", "j1"],
  );
});

test("the model's restart of a service tells the stop in its result, and no notice follows", async (t) => {
  const { world } = await start(t, { web: LISTENER });
  const pi = await world.pi();
  await pi.tool("bg_run", { name: "web" });
  assert.match((await pi.tool("bg_run", { name: "web", restart: true })).text, /j1 was stopped for j2/);
  await pi.turn("ok");
  assert.deepEqual(await pi.notices(), []);
  await pi.send({ type: "new_session" });
  assert.doesNotMatch((await pi.tool("bg_run", { name: "web" })).text, /was stopped/);
});

test("a step fails behind a pipe if its || is for something else, or gives up", async (t) => {
  const fails = "sh -c 'exit 1' | tee log";
  const { world } = await start(t, { one: `cd . || exit; ${fails}`, two: `${fails} || exit 1` });
  assert.match((await world.cli("up")).stdout, /one +j1 +failed[\s\S]*two +j2 +failed/);
});

test("a PORT of 0 holds for each service", async (t) => {
  const { world, order } = await start(t);
  world.write("Procfile", "web: echo $PORT >>order\napi: echo $PORT >>order");
  world.write(".env", "PORT=0");
  await world.cli("up");
  assert.equal(order(), "0 0");
});

test("a restart stops nothing if its job's shell is gone", async (t) => {
  const { world } = await start(t);
  const shellPath = `${world.cwd}/bash`;
  await world.run("ln", ["-s", "/bin/bash", shellPath]);
  const settings = JSON.parse(world.read("../agent/settings.json"));
  world.write("../agent/settings.json", JSON.stringify({ ...settings, shellPath }));
  const pi = await world.pi();
  await pi.tool("bg_run", { command: "sleep 600" });
  await world.run("rm", [shellPath]);
  assert.match((await world.cli("restart", "j1")).stderr, /Nothing was stopped or started: the shell of j1 is gone/);
  assert.equal((await world.jobs())[0].status, "running");
});

test("a step that handles its own failure behind a pipe is done", async (t) => {
  const { world } = await start(t, {
    seed: "sh -c 'exit 1' | tee log || true",
    grouped: { command: "(sh -c 'exit 1' | tail -1) || exit 0", after: "seed" },
    worded: { command: "sh -c 'exit 1' | tail -1 || echo 'exit code' --open=false", after: "grouped" },
    api: { command: "true", after: "worded" },
  });
  assert.match((await world.cli("up")).stdout, /seed +j1 +done\ngrouped +j2 +done\nworded +j3 +done\napi +j4 +done/);
});

test("the command line restarts a job in the shell that has run it", async (t) => {
  const world = await World.for(t, { settings: { shellPath: "/bin/sh" } });
  const pi = await world.pi();
  await pi.tool("bg_run", { command: "echo $0 >>shells" });
  await world.ended("j1");
  await world.cli("restart", "j1");
  await world.ended("j2");
  assert.equal(world.read("shells"), "/bin/sh\n/bin/sh\n");
});
