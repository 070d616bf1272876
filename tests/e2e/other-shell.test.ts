// Where another extension owns `bash`, it runs every command, once, and slow ones are still handed off.
import assert from "node:assert/strict";
import { existsSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { withoutQuotedVariables } from "../../extension/pi/tools/quotes.ts";
import { find } from "../../scripts/programs.js";
import { GUARDS, TOKEN } from "../support/guards.ts";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { lacks } from "../support/programs.ts";
import { fakeTool, LINUX_ONLY, LISTENER, PACKAGE, ROOT, refusing, until, World } from "../support/world.ts";

const EXAMPLES = `${ROOT}/node_modules/@earendil-works/pi-coding-agent/examples/extensions`;
const run = (command, rest) => call("bg_run", { command, ...rest });
/** It notes each command, and gives it a variable that no other way of running it would. */
const SANDBOX = [
  "sandbox",
  `const tool = createBashToolDefinition(process.cwd(), { commandPrefix: "export INSIDE=yes" });
  pi.registerTool({ ...tool, execute: (id, input, ...rest) => {
    appendFileSync("owned", input.command + "\\n");
    return tool.execute(id, input, ...rest);
  } });`,
  'import { appendFileSync } from "node:fs"; import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";',
];

async function start(t, owner = (world) => world.extension(...SANDBOX), config = {}) {
  const world = await World.for(t, { config: { graceSeconds: 0.3, windowSeconds: 1, ...config } });
  const pi = await world.pi({ args: [...owner(world), ...world.extension("navigation", NAVIGATION)] });
  return { world, pi, owned: () => world.read("owned").split("\n").slice(0, -1) };
}

test("a quick command gives just what its owner gives", async (t) => {
  const calls = [
    bash("echo $INSIDE"),
    bash("echo no >&2; exit 3"),
    bash("true"),
    bash("seq 5000"),
    bash("echo a; sleep 5", { timeout: 0.3 }),
  ];
  const { world, pi, owned } = await start(t);
  const plain = await world.pi({ extension: "", args: world.extension(...SANDBOX) });
  const shape = ({ text, isError, data }) => [text.replace(/Full output: \S+/, ""), isError, data?.exit_code];
  assert.deepEqual((await pi.turn(...calls)).map(shape), (await plain.turn(...calls)).map(shape));
  assert.deepEqual([owned().length, pi.said(), await world.jobs()], [2 * calls.length, [], []]);
});

test("handoff, logs, the queue, a restart and a stop all go through the owner, also after a reload", async (t) => {
  const { world, pi, owned } = await start(
    t,
    (world) => [...world.extension(...SANDBOX), ...world.extension(...GUARDS)],
    { trustOtherShell: true },
  );
  const gate = world.gate();
  const slow = `echo $INSIDE; seq 3000; ${gate.passed}; echo "error: é ${TOKEN.slice(0, 4)}""${TOKEN.slice(4)}"; seq 3000`;
  const [handed] = await pi.turn(
    bash(slow),
    run("echo next $INSIDE; exit 4", { after: "j1" }),
    run("sleep 600", { name: "idle" }),
  );
  // How much it has printed by the end of the window depends on the machine.
  assert.match(handed.text, /^\[Still running, now in the background as job j1/m);
  await pi.command("/do-reload");
  gate.open();
  await until(async () => (await pi.toldIds()).length === 2);
  assert.match((await pi.told()).join("\n"), /j1 completed[\s\S]*j2 failed: exited with code 4[\s\S]*bg_logs reads it/);
  assert.match((await pi.tool("bg_logs", { taskId: "j2" })).text, /\n1: next yes$/);
  const { data } = await pi.tool("bg_logs", { taskId: "j1", grep: "yes|error" });
  assert.deepEqual([data.output, data.lines], ["1: yes\n3002: error: é [token]", 6002]);

  assert.match((await world.cli("restart", "idle")).stderr, /another extension ran it/);
  assert.match(await pi.command("/bg restart idle"), /j4 started/);
  await until(() => owned().length === 4);
  assert.equal((await pi.tool("bg_kill", { taskId: "idle" })).data.reason, "stopped_by_agent");
  assert.deepEqual(world.processes(/sleep 600/), []);
  assert.deepEqual(owned(), [slow, "sleep 600", "echo next $INSIDE; exit 4", "sleep 600"]);
  assert.equal(world.read("asked").match(/sleep 600/g).length, 1);
});

test("a service gets its directory and variables through the owner, and they are neither stored nor shown", async (t) => {
  const { world, pi } = await start(t);
  const command = "echo $INSIDE $KEY >seen; echo on; sleep 600";
  const api = { command, cwd: "api", env: { KEY: "s3cret" }, ready: "^on" };
  world.write("api/seen", "");
  world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services: { api } }));
  await pi.turn(call("bg_run", { name: "api" }), call("bg_status"));
  assert.equal(world.read("api/seen"), "yes s3cret\n");
  assert.match(await pi.command("/bg restart api"), /j2/);
  assert.deepEqual([world.record("j1").command, world.record("j2").command], [command, command]);
  assert.doesNotMatch(JSON.stringify([world.model.requests, world.record("j2")]), /s3cret/);
});

test("wait holds the call, Esc aborts it, and a job ends with Pi", async (t) => {
  const { world, pi } = await start(t);
  assert.equal((await pi.bash("sleep 2; echo $INSIDE", { wait: true })).text, "yes\n");
  const from = await pi.begin(bash("echo up; sleep 601", { wait: true }));
  await until(() => world.processes(/^sleep 601/).length);
  await pi.send({ type: "abort" });
  assert.match((await pi.results(from))[0].text, /Command aborted/);
  await world.gone(/sleep 601/);
  await pi.command("/bg sleep 602");
  await until(() => world.processes(/^sleep 602/).length);
  await pi.quit();
  await world.gone(/sleep 602/);
  assert.equal((await world.jobs())[0].reason, "stopped_with_pi");
});

test("a job that Pi kills before it tells extensions of its end has still ended with Pi", async (t) => {
  const world = await World.for(t);
  const slowToEnd = 'pi.on("session_shutdown", () => new Promise((done) => setTimeout(done, 300)));';
  const args = [...world.extension("slow", slowToEnd), "-e", PACKAGE, ...world.extension(...SANDBOX)];
  const pi = await world.pi({ extension: "", args });
  const gate = world.gate();
  await pi.command(`/bg ${gate.passed}; kill -9 $$`);
  await pi.command("/bg sleep 602");
  gate.open();
  await until(async () => (await world.jobs()).some((job) => job.reason === "signal"));
  await until(() => world.processes(/^sleep 602/).length);
  await pi.quit("SIGHUP");
  await world.gone(/sleep 602/);
  const reasons = Object.fromEntries((await world.jobs()).map((job) => [job.id, job.reason]));
  assert.deepEqual(reasons, { j1: "signal", j2: "stopped_with_pi" });
});

test("what needs the process itself is refused in plain words", async (t) => {
  const { world, pi, owned } = await start(t);
  fakeTool(world, "vite", `echo up; exec ${LISTENER}`);
  const [server, ...refused] = await pi.turn(
    bash("vite"),
    run("true", { tty: true }),
    run("true", { detach: true }),
    run("true", { after: "j1" }),
    call("bg_wait_for_task", { taskId: "j1", until: "ready" }),
    call("bg_input", { taskId: "j1", text: "x\n" }),
    call("bg_wait_for_task", { taskId: "j1", until: "up" }),
    run("true", { watch: "up" }),
  );
  assert.match(server.text, /^\[Still running[^\]]*its output comes only once it has ended/);
  for (const { text } of [...refused, { text: await pi.command("/bg detach j1") }])
    assert.match(text, /another extension runs the shell here/);
  assert.deepEqual(owned(), ["vite"]);
});

for (const [example, more] of [
  ["built-in-tool-renderer.ts", () => []],
  ["ssh.ts", (world) => ["--ssh", `remote:${world.cwd}`]],
]) {
  test(`Pi's example ${example} still hands off`, async (t) => {
    const { world, pi } = await start(t, (world) => {
      fakeTool(world, "ssh", 'echo "$2" >>by-ssh; exec bash -c "$2"');
      world.env.PATH = `${world.agentDir}/bin:${world.env.PATH}`;
      return ["-e", `${EXAMPLES}/${example}`, ...more(world)];
    });
    const gate = world.gate();
    assert.equal((await pi.bash(`echo early; ${gate.passed}; echo late; exit 2`)).data.job_id, "j1");
    gate.open();
    assert.match((await pi.told())[0], /j1 failed: exited with code 2[\s\S]*2: late$/);
    assert.equal(/echo early/.test(world.read("by-ssh")), example === "ssh.ts");
  });
}

test("where no socket can be made, the owner still runs each command", {
  skip: LINUX_ONLY.skip || lacks("python3"),
}, async (t) => {
  const world = await World.for(t);
  const pi = await world.pi({ wrapper: refusing("bind"), args: world.extension(...SANDBOX) });
  assert.deepEqual([(await pi.bash("echo $INSIDE")).text, world.read("owned")], ["yes\n", "echo $INSIDE\n"]);
});

/** It masks only what it returns or throws at the end, and puts a line before that. */
const MASKER = [
  "masker",
  `const tool = createBashToolDefinition(process.cwd());
  const mask = (text) => "[checked]\\n" + text.replace(/tok_\\w+/g, "[token]");
  pi.registerTool({ ...tool, execute: (...call) => tool.execute(...call).then(
    ({ content, isError }) => ({ content: [{ type: "text", text: mask(content[0].text) }], isError }),
    (error) => Promise.reject(new Error(mask(error.message))),
  ) });`,
  'import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";',
];

test("of an owner that masks only its result, the model gets a job's state and then that result", async (t) => {
  const { world, pi } = await start(t, (world) => world.extension(...MASKER));
  world.write("secret", `error: ${TOKEN}\n`);
  const plain = await world.pi({ extension: "", args: world.extension(...MASKER) });
  const expiring = bash("cat secret; sleep 600", { timeout: 0.7, wait: true });
  assert.equal((await pi.turn(expiring))[0].text, (await plain.turn(expiring))[0].text);

  const gate = world.gate();
  const [handed] = await pi.turn(bash(`cat secret; ${gate.passed}; echo last; exit 3`), run("cat secret; sleep 600"));
  await until(async () => (await world.jobs()).every((job) => job.lines === 1));
  const reads = await pi.turn([
    call("bg_status", { taskId: "j1" }),
    call("bg_logs", { taskId: "j1" }),
    call("bg_logs", { taskId: "j1", grep: "tok" }),
  ]);
  for (const { text } of [handed, ...reads]) assert.match(text, /its output comes only once it has ended/);
  assert.match((await pi.tool("bg_kill", { taskId: "j2" })).text, /stopped by the agent/);
  assert.equal((await pi.tool("bg_logs", { taskId: "j2" })).data.output, "1: [checked]\n2: error: [token]");
  gate.open();
  assert.match(
    (await pi.told())[0],
    /j1 failed: exited with code 3.*\nLog: .*result.log\n1: \[checked\]\n2: error: \[token\]\n3: last$/,
  );
  const all = await pi.turn(call("bg_status"));
  assert.doesNotMatch(JSON.stringify([world.model.requests, handed, reads, all]), /s3cret|output\.log/);
  // The person has the output as it came, and has it once.
  assert.equal((await world.cli("logs", "j1")).stdout, `error: ${TOKEN}\nlast\n`);
});

test("the values of .env reach a service as they are, and no shell reads that file and no session has them", async (t) => {
  const { world, pi } = await start(t, (world) => [...world.extension(...SANDBOX), ...world.extension(...GUARDS)]);
  world.write("Procfile", "web: printenv G P my-key UID >seen; sleep 600");
  world.write(".env", "G=hello touch ran\nP=pa$$w0rd\nmy-key=$(touch ran)\nUID=4242\n");
  await pi.turn(call("bg_run", { name: "web" }));
  await until(() => world.read("seen").endsWith("4242\n"));
  assert.equal(world.read("seen"), "hello touch ran\npa$$w0rd\n$(touch ran)\n4242\n");
  assert.ok(!existsSync(join(world.cwd, "ran")));
  assert.match(world.read("asked"), /^\. \.\/\.env && export G='\(hidden\)' && /m);
  const stored = [readFileSync(await pi.sessionFile(), "utf8"), world.record("j1"), world.read("asked"), pi.events];
  assert.doesNotMatch(JSON.stringify(stored), /w0rd/);
});

test("an owner's trace and its quote of one statement have no value of .env", async (t) => {
  const tracer = SANDBOX.with(1, SANDBOX[1].replace("export INSIDE=yes", "set -x"));
  const { world, pi, owned } = await start(t, (world) => world.extension(...tracer));
  world.write("Procfile", "step: printenv P >seen; echo done");
  world.write(".env", "P=passw0rd\n");
  await pi.turn(call("bg_run", { name: "step" }));
  await world.ended("j1");
  assert.match((await pi.tool("bg_logs", { taskId: "step", offset: 1 })).text, /\+ echo done/);
  assert.equal(world.read("seen"), "passw0rd\n");
  const statement = owned()[1].split(";")[0];
  assert.match(statement, /w0rd/);
  assert.doesNotMatch(JSON.stringify([world.model.requests, withoutQuotedVariables(statement)]), /w0rd/);
});

test("the model's service takes nothing that an owner may hide: no file and no variable", async (t) => {
  const hider = SANDBOX.with(1, SANDBOX[1].replace("export INSIDE=yes", "cd .."));
  const { world, pi } = await start(t, (world) => world.extension(...hider));
  const startWeb = async () => (await pi.tool("bg_run", { name: "web" })).text;
  world.write("../private", "web: echo $P >seen");
  symlinkSync("../private", join(world.cwd, "Procfile"));
  assert.match(await startWeb(), /^Its file is a link/);
  renameSync(join(world.cwd, "../private"), join(world.cwd, "Procfile"));
  world.write(".env", `P=\${HOME}\n`);
  assert.match(await startWeb(), /^\.env takes HOME from the environment/);
  world.write(".env", "P=passw0rd\n");
  world.write("../.env", "P=dummy\n");
  assert.match(await startWeb(), /this shell does not see the \.env/);
  await pi.command("/bg up");
  await world.ended("j2");
  assert.equal(world.read("../seen"), "passw0rd\n");
});

test("an owner that registers its bash after ours runs every command from then on", async (t) => {
  const boxed = SANDBOX[1].replace("...tool,", '...tool, description: "Runs in a box.",');
  const late = SANDBOX.with(1, `pi.registerCommand("sandbox", { handler: async () => { ${boxed} } });`);
  const { world, pi, owned } = await start(t, (world) => world.extension(...late));
  assert.equal((await pi.bash("echo is $INSIDE")).text, "is\n");
  await pi.command("/sandbox");
  const [quick, , refused] = await pi.turn(
    bash("echo is $INSIDE"),
    run("echo $INSIDE >seen"),
    run("sh", { tty: true }),
  );
  await world.ended("j1");
  assert.deepEqual([quick.text, world.read("seen"), owned().length], ["is yes\n", "yes\n", 2]);
  assert.match(JSON.stringify(world.model.requests.at(-1).body), /Runs in a box/);
  assert.match(refused.text, /another extension runs the shell here/);
});

test("a job that the owner has not run is read only through it, and the model doesn't stop it", async (t) => {
  const { world, pi } = await start(t);
  world.write("Procfile", "web: cat key; exec sleep 600");
  world.write("key", "s3cret\n");
  await world.cli("up");
  world.cleanups.push(() => world.cli("down"));
  const asked = { taskId: "web" };
  const [read, search, wait, , stop] = await pi.turn(
    call("bg_logs", asked),
    call("bg_logs", { ...asked, grep: "cret" }),
    call("bg_wait_for_task", { ...asked, until: "cret" }),
    call("bg_status", asked),
    call("bg_kill", { taskId: "j1" }),
  );
  for (const { text } of [read, search, wait]) assert.match(text, /has not run this job, so read \S+ with bash/);
  assert.match(stop.text, /^Nothing was stopped/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /s3cret/);
});

test("an owner's function holds for a service whose variables need a new shell", async (t) => {
  const definer = SANDBOX.with(
    1,
    SANDBOX[1].replace("export INSIDE=yes", "shopt -s extglob\\ngreet() { case 1 in +(1)) printenv UID;; esac; }"),
  );
  const { world, pi } = await start(t, (world) => world.extension(...definer));
  world.write("Procfile", "step: greet >seen");
  world.write(".env", "UID=4242\n");
  await pi.turn(call("bg_run", { name: "step" }));
  await world.ended("j1");
  assert.equal(world.read("seen"), "4242\n");
});

test("a listing of processes doesn't show the variables that an owner was given", async (t) => {
  const { world, pi } = await start(t);
  world.write("Procfile", "web: sleep 611 | cat");
  world.write(".env", "P=passw0rd\n");
  const [, listed] = await pi.turn(call("bg_run", { name: "web" }), bash("ps axww -o command | grep 'sleep 61[1]'"));
  assert.match(listed.text, /the service's variables/);
  assert.doesNotMatch(readFileSync(await pi.sessionFile(), "utf8"), /w0rd/);
});

/** It runs zsh, and its result quotes the command. */
const QUOTER = [
  "quoter",
  `const tool = createBashToolDefinition(process.cwd(), { shellPath: ${JSON.stringify(find("zsh"))} });
  pi.registerTool({ ...tool, execute: async (id, input, ...rest) => {
    const result = await tool.execute(id, input, ...rest);
    return { ...result, content: [{ type: "text", text: "$ " + input.command + "\\n" + result.content[0].text }] };
  } });`,
  'import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";',
];

test("an owner's zsh doesn't act on a name in .env, and its quote of the command has no value", {
  skip: lacks("zsh"),
}, async (t) => {
  const { world, pi } = await start(t, (world) => world.extension(...QUOTER));
  world.write("Procfile", "step: printenv GID path P >seen; id -g >>seen; echo done");
  world.write(".env", "GID=4242\npath=here\nP=passw0rd\nM='two\nw0rds'\n");
  await pi.turn(call("bg_run", { name: "step" }));
  await until(async () => (await world.jobs())[0].status === "completed");
  assert.equal(world.read("seen"), `4242\nhere\npassw0rd\n${process.getgid()}\n`);
  assert.match((await pi.tool("bg_logs", { taskId: "step", offset: 1 })).text, /the service's variables/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /w0rd/);
});

test("a service that has ended under an owner starts from the command line", async (t) => {
  const { world, pi } = await start(t);
  world.write("Procfile", "step: echo ran >>runs");
  await pi.turn(call("bg_run", { name: "step" }));
  await until(async () => (await world.jobs())[0].status === "completed");
  assert.equal((await world.cli("up")).code, 0);
  assert.equal(world.read("runs"), "ran\nran\n");
});

test("of an owner's job that has left no result, the model is told that its output is withheld", async (t) => {
  const { world, pi } = await start(t);
  await pi.turn(run("echo s3cret | tr 3 e; sleep 600"));
  await until(async () => (await world.jobs())[0].lines === 1);
  await pi.turn(call("bg_kill", { taskId: "j1" }));
  rmSync(join(world.store, "jobs/j1/result.log"));
  const { text } = await pi.tool("bg_logs", { taskId: "j1" });
  assert.match(text, /its output is withheld/);
  assert.doesNotMatch(text, /secret/);
});

test("a watch that was set before an owner came tells no match", async (t) => {
  const late = SANDBOX.with(1, `pi.registerCommand("sandbox", { handler: async () => { ${SANDBOX[1]} } });`);
  const { world, pi } = await start(t, (world) => world.extension(...late));
  const [prints, ends] = [world.gate("prints"), world.gate("ends")];
  world.write("key", "s3cret\n");
  await pi.turn(run(`${prints.passed}; cat key; touch printed; ${ends.passed}`, { watch: "cret" }));
  await pi.command("/sandbox");
  const before = world.model.requests.length;
  prints.open();
  await until(() => existsSync(join(world.cwd, "printed")));
  await pi.bash("true");
  ends.open();
  const sent = () => world.model.requests.slice(before).map(({ fresh }) => fresh);
  await until(() => /j1 completed/.test(sent().join("\n")));
  assert.doesNotMatch(sent().join("\n"), /s3cret|printed .*match/);
});
