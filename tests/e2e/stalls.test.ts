// A job that can't go on says so, with real tools; one that can says nothing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { lacks } from "../support/programs.ts";
import { fakeTool, LISTENER, ROOT, until, World } from "../support/world.ts";

async function start(t, config = {}) {
  const world = await World.for(t, { config, env: { npm_config_update_notifier: "false" } });
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  return [world, await world.pi({ args: world.extension("navigation", NAVIGATION) }), world.gate()];
}

function jestProject(world, script, body) {
  world.write("package.json", JSON.stringify({ scripts: { test: script }, jest: { watchman: false } }));
  world.write("a.test.js", `test("adds", () => { ${body}; expect(1 + 1).toBe(3); });`);
}

test("Jest with an open handle gives an awaited call its result, behind a tail too, and no notice repeats it", async (t) => {
  const [world, pi] = await start(t);
  jestProject(world, "jest", "require('net').createServer().listen(0, '127.0.0.1')");
  const { text } = await pi.bash("npm test 2>&1 | tail -60", { wait: true });
  assert.match(
    text,
    /Received: 2[\s\S]*Tests: +1 failed[\s\S]*job j1[\s\S]*It has printed its final tally, but has not exited.*bg_kill/,
  );
  await pi.command("/do-reload");
  await pi.bash("sleep 8");
  assert.deepEqual(await pi.notices(), []);
});

test("a watcher behind npm test is known by its body, and waiting for its end is not in vain", async (t) => {
  const [world, pi] = await start(t);
  jestProject(world, "jest --watchAll", "");
  const [started] = await pi.turn(bash("npm test", { wait: true }), call("bg_wait_for_task", { taskId: "j1" }));
  assert.match(started.text, /it is a known server or watcher/);
  assert.match((await pi.told())[0], /j1 has printed errors, and stays in watch mode/);
  assert.equal(world.model.timesSent("Received: 2"), 1);
  assert.match(await pi.command("/bg-wait status"), /No wait is armed/);
});

test("pytest that a thread keeps alive wakes the model once, with its failure, and print mode then ends", {
  skip: lacks("pytest"),
}, async (t) => {
  const world = await World.for(t);
  world.write(
    "test_a.py",
    "import threading\n\ndef test_adds():\n    threading.Thread(target=threading.Event().wait).start()\n    assert 1 + 1 == 3\n",
  );
  world.model.script.push(call("bg_run", { command: "pytest" }), "waiting", "it fails");
  const pi = world.spawnPi(["-p", "go"]);
  pi.child.stdin.end();
  assert.deepEqual([await pi.exited, pi.stdout, world.model.requests.length], [0, "it fails\n", 3]);
  assert.match(
    world.model.requests[2].fresh,
    /j1 has printed its final tally[\s\S]*assert \(1 \+ 1\) == 3[\s\S]*1 failed in/,
  );
});

test("a crash under nodemon ends a wait for ready, and the fix in the next message is not taken for another", async (t) => {
  const [world, pi] = await start(t, { graceSeconds: 0 });
  world.write("app.js", "undefinedName();");
  const ready = call("bg_wait_for_task", { taskId: "api", until: "ready" });
  const fix = call("write", { path: "app.js", content: "require('net').createServer().listen(0, '127.0.0.1')" });
  await pi.turn([call("bg_run", { command: "nodemon app.js", name: "api" }), ready], [fix, ready], "done");
  const [, crashed, fixed, ...more] = world.model.requests.map((request) => request.fresh);
  assert.match(crashed, /j1 has crashed[\s\S]*ReferenceError: undefinedName[\s\S]*app crashed/);
  assert.match(fixed, /j1 \(api\) is ready/);
  assert.deepEqual(more, []);
});

test("a prompt that no result has shown is told once, under the job's policy, and so is the next", async (t) => {
  const [world, pi, gate] = await start(t, { policy: "notify" });
  await pi.tool("bg_run", {
    command: `${gate.passed}; read -p 'Overwrite? [y/N] ' a; ${world.gate("more").passed}; read -p 'Path: ' b`,
    tty: true,
  });
  gate.open();
  assert.match((await pi.told())[0], /j1 is waiting for input.*\nAnswer with bg_input\.\n1: Overwrite\? \[y\/N\] $/);
  assert.equal(world.model.requests.length, 2);
  await pi.tool("bg_input", { taskId: "j1", text: "y" });
  const from = await pi.begin(call("bg_input", { taskId: "j1", text: "\n" }));
  await until(async () => (await world.jobs())[0].unfinished_line === undefined);
  await pi.send({ type: "abort" });
  await pi.results(from);
  world.gate("more").open();
  assert.match((await pi.told(2))[1], /2: Path: $/);
});

test("a prompt with no terminal, and silence, each end an awaited call", async (t) => {
  const [, pi] = await start(t, { stallSeconds: 4 });
  const hang = (print) =>
    bash(`node -e 'process.stdout.write("${print}"); setInterval(() => {}, 1e6)'`, { wait: true });
  const [prompt, silent] = await pi.turn([hang("Continue? (y/n) "), hang("working\\n")]);
  assert.match(prompt.text, /^Continue\? \(y\/n\) \n[\s\S]*has no terminal.*bg_run and tty: true/);
  assert.match(silent.text, /It may be stuck: no output and no use of the CPU for 4s/);
});

test("of many quiet jobs, only the one that may be stuck is told, and once", async (t) => {
  const [world, pi] = await start(t, { stallSeconds: 2, policy: "notify" });
  const hang = (mark) => `node -e 'setInterval(() => {}, 1e6)' ${mark}`;
  const goingOn = [
    "sleep 600",
    LISTENER,
    "tail -f /dev/null",
    "kill -STOP $$",
    `echo '5 passed in 1.2s'; node -e 'setInterval(() => { for (const end = Date.now() + 40; Date.now() < end; ); }, 400)'`,
    "echo 'Tests: 5 passed'; sleep 60",
    "printf 'Continue? '; read -r answer; sleep 60",
  ].map((command) => call("bg_run", { command }));
  const terminals = ["printf 'Building... '; sleep 600", "printf 'Step 1: '; sleep 600", "read -p 'Shown: ' a"];
  const [stuck] = await pi.turn([
    call("bg_run", { command: `echo started; ${hang("stuck")}` }),
    ...goingOn,
    ...terminals.map((command) => call("bg_run", { command, tty: true })),
    call("bg_run", { command: hang("detached"), detach: true, name: "detached" }),
    bash(`${hang("leftover")} &`),
  ]);
  world.cleanups.push(() => world.cli("kill", "detached"));
  await pi.command(`/bg ${hang("person")}`);
  await pi.bash("sleep 10");
  const notices = await pi.told();
  assert.deepEqual(notices.join("\n").match(/^j\d+ .*(?= · )/gm), [
    `${stuck.data.job_id} may be stuck: no output and no use of the CPU for 2s`,
  ]);
  assert.match(notices[0], /1: started$/);
});

test("the tally of one run is not taken for that of the run after it", { skip: lacks("pytest") }, async (t) => {
  const [world, pi] = await start(t);
  world.write("test_a.py", "def test_a():\n    pass\n");
  world.write("test_b.py", "import time\n\ndef test_b():\n    time.sleep(9)\n    assert False\n");
  const { data, text } = await pi.bash("pytest test_a.py && pytest test_b.py", { wait: true });
  assert.equal(data.exit_code, 1, text);
});

test("print mode lets a script finish, whatever it prints", async (t) => {
  const world = await World.for(t);
  const script = (words, at) =>
    bash(`printf '${words}'; node -e 'setTimeout(() => {}, 7000)'; echo ${at} >>done`, { wait: true });
  world.model.script.push(["Waiting for changes to propagate...\\n", "12 passed\\n"].map(script));
  const pi = world.spawnPi(["-p", "go"]);
  pi.child.stdin.end();
  assert.deepEqual([await pi.exited, world.read("done").length, world.model.requests.length], [0, 4, 2]);
});

test("a loop that only repeats an error shows it at its start, and is told; one that writes a file is not", {
  skip: lacks("python3"),
}, async (t) => {
  const [world, pi] = await start(t, { stallSeconds: 5 });
  world.write("fill.py", "import time\nfor row in range(24):\n    open('rows', 'a').write('x')\n    time.sleep(0.5)\n");
  const [loop, filled] = await pi.turn(
    call("bg_run", { command: 'until [ "$(no-such-tool)" = done ]; do sleep 0.5; done' }),
    bash("python3 fill.py | tail -3", { wait: true }),
  );
  assert.match(loop.text, /no-such-tool: command not found/);
  assert.equal(filled.data.exit_code, 0, filled.text);
  assert.match((await pi.told())[0], /j1 may be stuck: it has only repeated itself for 5s/);
});

test("a test run that starts a server and then hangs is told", async (t) => {
  const [world, pi] = await start(t, { stallSeconds: 3 });
  world.write("package.json", JSON.stringify({ scripts: { test: `${LISTENER} & wait` } }));
  assert.match((await pi.bash("npm test", { wait: true })).text, /It may be stuck/);
});

test("an editor with no terminal ends an awaited call", { skip: lacks("git") }, async (t) => {
  const [world, pi] = await start(t);
  fakeTool(world, "vim", "echo 'Vim: Warning: Output is not to a terminal' >&2; exec tail -f /dev/null");
  const commit = "git init -q && EDITOR=vim git -c user.name=a -c user.email=a@localhost commit --allow-empty";
  assert.match((await pi.bash(commit, { wait: true })).text, /has opened an editor, which has no terminal/);
});
