// What whole pieces of work cost, in requests to the model.
import assert from "node:assert/strict";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { fakeTool, LISTENER, until, World } from "../support/world.ts";

/** Here `make` and `vite` run their argument. */
async function start(t, config = {}, options = {}) {
  const world = await World.for(t, { config: { graceSeconds: 0.3, ...config }, ...options });
  for (const name of ["make", "vite"]) fakeTool(world, name, 'eval "$1"');
  return [world, await world.pi(), world.gate()];
}

const SERVER = `require("http").createServer((_, answer) => answer.end(require("fs").readFileSync("page")))
  .listen(0, "127.0.0.1", function () { require("fs").writeFileSync("port", "" + this.address().port); console.log("up"); })`;
const FETCH = `node -e 'fetch("http://127.0.0.1:" + require("fs").readFileSync("port")).then((r) => r.text()).then(console.log)'`;

test("a slow command with wait costs what it costs in plain Pi, and gives the same result", async (t) => {
  const [world, pi] = await start(t, { windowSeconds: 0.5 });
  const step = bash("make 'sleep 1.5; echo built; exit 2'", { wait: true });
  const [ours] = await pi.turn(step, "done");
  const [plain] = await (await world.pi({ extension: null })).turn(step, "done");
  assert.deepEqual([ours.text, ours.isError, world.model.requests.length], [plain.text, true, 4]);
  assert.deepEqual(await world.jobs(), []);
});

test("a command with wait is still handed off for a server, and for the user's message", async (t) => {
  const [, pi] = await start(t);
  const [known, unknown] = await pi.turn([bash("vite 'sleep 600'", { wait: true }), bash(LISTENER, { wait: "true" })]);
  assert.match(known.text, /known server/);
  assert.match(unknown.text, /listens on a port\. Do not run it again while it runs[\s\S]*It is ready/);
  const from = await pi.begin(bash("echo started; sleep 600", { wait: true }));
  await pi.event((event) => event.partialResult?.content[0], from);
  await pi.send({ type: "prompt", message: "stop that", streamingBehavior: "steer" });
  assert.match((await pi.results(from))[0].text, /the user sent a message/);
});

test("the profile bg-bash drops wait, and its tools are declared as before", async (t) => {
  const [world, pi] = await start(t, { profile: "bg-bash", windowSeconds: 0.2 });
  assert.ok((await pi.bash("sleep 600", { wait: true })).data.running);
  assert.doesNotMatch(JSON.stringify(world.model.requests[0].body), /wait: true|"wait"/);
});

for (const command of ["node app.js", "vite 'node app.js'"]) {
  test(`writing, starting, checking and stopping a server is one message: ${command}`, async (t) => {
    const [world, pi] = await start(t, { windowSeconds: 20, extraPatterns: ["fetch"] });
    const [, , started, checked, read, stopped] = await pi.turn(
      [
        call("write", { path: "app.js", content: SERVER }),
        call("write", { path: "page", content: "hello" }),
        call("bg_run", { command, name: "api" }),
        bash(`sleep 1; ${FETCH}`),
        call("bg_logs", { taskId: "api" }),
        call("bg_kill", { taskId: "API" }),
      ],
      "done",
    );
    assert.match(started.text, /Started job j1 \(api\)[\s\S]*Listening on http:\/\/127\.0\.0\.1:\d+[\s\S]*It is ready/);
    assert.equal(checked.text, "hello\n");
    assert.match(read.text, /^\[j1 \(api\) running/);
    assert.match(stopped.text, /^j1 \(api\) killed/);
    assert.deepEqual([world.model.requests.length, await pi.toldIds()], [2, []]);
  });
}

test("a name is an id for the person and the command line too, unless two running jobs have it", async (t) => {
  const [world, pi] = await start(t);
  await pi.turn(["web", "db", "db"].map((name, at) => call("bg_run", { command: `sleep 60${at}`, name })));
  assert.match((await pi.tool("bg_kill", { taskId: "db" })).text, /Several running jobs are named "db": j3, j2/);
  assert.match((await pi.tool("bg_kill", { taskId: "api" })).text, /The jobs are: j3 \(db\), j2 \(db\), j1 \(web\)/);
  assert.match(await pi.command("/kill web"), /j1 \(web\) killed/);
  await pi.command("/kill j3");
  assert.match((await world.cli("kill", "db")).stdout, /j2 \(db\) killed/);
});

test("an edit lands before a later command, while commands run side by side", async (t) => {
  const world = await World.for(t);
  const slowWrites = `pi.on("tool_result", async ({ toolName }) => {
    if (toolName !== "write") return;
    await new Promise((resolve) => setTimeout(resolve, 300));
    appendFileSync("file", " landed");
  });`;
  const pi = await world.pi({ args: world.extension("slow", slowWrites, 'import { appendFileSync } from "node:fs";') });
  const write = call("write", { path: "file", content: "edit" });
  const [, first, second] = await pi.turn([
    write,
    bash(`cat file; ${world.gate().passed}`),
    bash("cat file; touch gate"),
  ]);
  assert.deepEqual([first.text, second.text], ["edit landed", "edit landed"]);
});

test("consecutive starts begin together, and an ending is left to a notice in the same request", async (t) => {
  const [world, pi, gate] = await start(t);
  const commands = [`${gate.passed}; echo "error: bo"om; exit 1`, "touch gate"];
  const [first] = await pi.turn(
    commands.map((command) => call("bg_run", { command })),
    "done",
  );
  assert.match(first.text, /^\[Started job j1[\s\S]*It has ended; its notice follows\.\]$/);
  assert.match(world.model.requests[1].fresh, /j1 failed[\s\S]*1: error: boom[\s\S]*j2 completed/);
  assert.equal(world.model.requests.length, 2);
});

test("a known server that is silent but busy is not handed off until it listens", async (t) => {
  const [world, pi] = await start(t);
  world.write("slow.js", `for (const end = Date.now() + 1500; Date.now() < end; ); ${SERVER}`);
  const results = await pi.turn(bash("vite 'node slow.js'"), call("bg_run", { command: "vite 'node ./slow.js'" }));
  assert.deepEqual(
    results.map(({ data }) => [data.urls.length, data.output]),
    [
      [1, "up"],
      [1, "up"],
    ],
  );
});

test("a slow command and a script's call return at once, and a detached job says how to stop it", async (t) => {
  const [world, pi] = await start(t, {}, { settings: { defaultTools: ["bash", "codemode"] } });
  const code = `return (await tools.bg_run({ command: ${JSON.stringify(`sleep 1; ${LISTENER}`)} })).urls.length + " urls"`;
  const [slow, script, detached] = await pi.turn(
    call("bg_run", { command: `make 'sleep 1; exit 1'`, notifyOnCompletion: false }),
    call("codemode", { code }),
    call("bg_run", { command: "sleep 600", detach: true }),
  );
  assert.ok(slow.data.running, slow.text);
  assert.match(script.text, /0 urls/);
  const [, stop] = /Stop it with bg_kill, or later from any shell with: (.*)/.exec(detached.text);
  assert.match((await world.run("sh", ["-c", stop])).stdout, /j3 killed/);
});

test("a dialogue costs one request a question, and each line is sent once", async (t) => {
  const [world, pi] = await start(t);
  world.write(
    "ask.sh",
    `read -p "Name: " name; sleep 1.5; echo "hello $name"; echo "Ready? [y/N]"; read a; echo noted; read b; echo "error: $b"; exit 1`,
  );
  const type = (text) => call("bg_input", { taskId: "ask", text });
  const ask = call("bg_run", { command: "bash ask.sh", tty: true, name: "ask" });
  const [started, second, third, last] = await pi.turn(ask, type("Ann\n"), type("\n"), type("no\n"), "done");
  assert.match(started.text, /^Name: \n[\s\S]*It is waiting for input\. Answer with bg_input/);
  assert.match(second.text, /waiting for input\]\n1: Name: Ann\n2: hello Ann\n3: Ready\? \[y\/N\]$/);
  assert.match(third.text, /\]\n4:\n5: noted$/);
  assert.match(last.text, /failed: exited with code 1.*\n6: no\n7: error: no$/);
  assert.deepEqual([world.model.requests.length, await pi.toldIds(), world.model.timesSent("hello Ann")], [5, [], 1]);
});

const startAndWait = (command, rest) => [
  call("bg_run", { command, name: "it" }),
  call("bg_wait_for_task", { taskId: "it", ...rest }),
];
const armed = (pi) => pi.until(() => /waiting/.test(pi.footer()));

test("a message that ends in a wait costs no further request", async (t) => {
  const [world, pi, gate] = await start(t);
  const from = await pi.begin(startAndWait(`make '${gate.passed}; echo built'`), "done");
  await armed(pi);
  gate.open();
  await pi.results(from);
  assert.match(
    world.model.requests[1].fresh,
    /Started job j1[\s\S]*Waiting up to 15m for j1 \(it\)[\s\S]*j1 completed[\s\S]*1: built$/,
  );
  assert.equal(world.model.requests.length, 2);
});

test("a wait for a line that the start's own result shows is over at once", async (t) => {
  const [, pi] = await start(t);
  const [, wait] = await pi.turn(startAndWait("vite 'echo compiled; sleep 600'", { until: "compiled" }));
  assert.match(wait.text, /printed a match/);
});

for (const how of ["steer", "followUp", "abort", "failure"]) {
  test(`a held turn goes on at a ${how}, and its wait still wakes the model`, async (t) => {
    const [world, pi, gate] = await start(t, { policy: "notify" });
    const from = await pi.begin([
      ...(how === "failure" ? [bash("false")] : []),
      ...startAndWait(`make '${gate.passed}'`),
    ]);
    await armed(pi);
    if (how === "abort") await pi.send({ type: "abort" });
    else if (how !== "failure") await pi.send({ type: "prompt", message: "a question", streamingBehavior: how });
    await pi.results(from);
    assert.equal(world.model.requests.length, { steer: 2, followUp: 3, abort: 1, failure: 2 }[how]);
    gate.open();
    await until(() => /j1 completed/.test(world.model.requests.at(-1).fresh));
  });
}

test("print mode stays for a known test run that holds a port", async (t) => {
  const [world] = await start(t);
  world.write(
    "suite.js",
    `const server = require("net").createServer().listen(0, "127.0.0.1"); setTimeout(() => server.close(() => console.log("passed")), 4000)`,
  );
  world.model.script.push(
    call("bg_run", { command: "make 'node suite.js'" }),
    "early",
    ({ fresh }) => /1: (.*)/.exec(fresh)[1],
  );
  const pi = world.spawnPi(["-p", "go"]);
  pi.child.stdin.end();
  assert.deepEqual([await pi.exited, pi.stdout], [0, "passed\n"]);
});

test("a result that the model must act on is not held back by a wait after it", async (t) => {
  const [world, pi] = await start(t);
  const wait = (taskId) => call("bg_wait_for_task", { taskId });
  await pi.turn(
    [call("bg_run", { command: "read -p 'One? ' a; read -p 'Two? ' b", tty: true }), wait("j1")],
    [call("bg_input", { taskId: "j1", text: "y\n" }), wait("j1")],
    [
      call("bg_run", { command: "make 'sleep 600'" }),
      call("bg_run", { command: "echo 'error: bo'om; false" }),
      wait("j3"),
      wait("j2"),
    ],
    "done",
  );
  assert.equal(world.model.timesSent("error: boom"), 1);
});

test("a server behind a build step ends an awaited call, and doesn't hold print mode", async (t) => {
  const [world] = await start(t);
  world.model.script.push(bash(`make true && ${LISTENER}`, { wait: true }), "up");
  const pi = world.spawnPi(["-p", "go"]);
  pi.child.stdin.end();
  assert.deepEqual([await pi.exited, pi.stdout], [0, "up\n"]);
  assert.match(world.model.requests[1].fresh, /it listens on a port[\s\S]*It is ready/);
});
