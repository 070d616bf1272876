// The patience table in real Pi. Each handoff says why it happened, so no test needs a stopwatch.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { fakeTool, LISTENER, until, World } from "../support/world.ts";

/** Here `make N` and `vite N` take N seconds. */
async function start(t, config, options = {}) {
  const world = await World.for(t, { config: { graceSeconds: 0.3, policy: "notify", ...config }, ...options });
  fakeTool(world, "make", 'echo "building ${PYTHONUNBUFFERED' + '-buffered}"; sleep $1');
  fakeTool(world, "nodemon", 'echo watching; eval "$1"');
  return [world, await world.pi()];
}

const why = (result) => (result.data?.running ? /after [\d.]+s: (.*?)\./.exec(result.text)[1] : "foreground");
const explain = async (world, command) => JSON.parse((await world.cli("explain", "--json", command)).stdout);

test("Python keeps its buffer, except in a server and in what starts as a job", async (t) => {
  const [world, pi] = await start(t);
  const [awaited, server] = await pi.turn(bash("make 0", { wait: true }), bash("nodemon 'make 600'"));
  assert.equal(awaited.text, "building buffered\n");
  assert.match(server.text, /building 1/);
  await pi.tool("bg_run", { command: "make 0 >built" });
  await until(() => world.read("built") === "building 1\n");
});

test("auto: known commands go after the grace, and others wait for the window", async (t) => {
  const [, pi] = await start(t, { extraPatterns: ["^sleep 60(?!0)"] });
  const commands = ["make 600", "nodemon 'sleep 600'", "cd . && sleep 601", "sleep 1", "echo make 1 $PYTHONUNBUFFERED"];
  const results = await pi.turn(commands.map((command) => bash(command)));
  const [slow, server] = ["it is known to be slow", "it is a known server or watcher"];
  assert.deepEqual(results.map(why), [slow, server, slow, "foreground", "foreground"]);
  assert.deepEqual([results[0].data.output, results[4].text], ["building buffered", "make 1\n"]);
});

test("a server goes when it listens, even one that no table knows, and a chatty one at its limit", async (t) => {
  const [, pi] = await start(t, { windowSeconds: 8, graceSeconds: 1 });
  const chatter = "while :; do echo .; sleep 0.1; done";
  const commands = [`${LISTENER} & ${chatter}`, chatter].map((inner) => `nodemon ${JSON.stringify(inner)}`);
  const [known, chatty, unknown] = await pi.turn([...commands, LISTENER].map((command) => bash(command)));
  assert.match(known.text, /known server[\s\S]*Listening on http:\/\/127\.0\.0\.1:\d+/);
  assert.match(chatty.text, /after (8|9)[\d.]*s: it is a known server/);
  assert.deepEqual([why(unknown), unknown.data.urls.length], ["it listens on a port", 1]);
});

test("the other modes, switched for the session", async (t) => {
  const [world, pi] = await start(t, { windowSeconds: 0.6 });
  const reasons = async (setting, ...calls) => {
    await pi.command(`/bg-handoff ${setting}`);
    return (await pi.turn(calls)).map(why);
  };
  const window = "it reached the end of the foreground window";
  assert.deepEqual(await reasons("patterns", bash("sleep 1.2"), bash("make 600")), [
    "foreground",
    "it is known to be slow",
  ]);
  assert.deepEqual(await reasons("window", bash("make 601"), bash("nodemon 'sleep 600'")), [window, window]);
  assert.deepEqual(await reasons("off", bash("make 1.2")), ["foreground"]);
  assert.equal((await pi.bash("echo $PPID")).text, `${pi.child.pid}\n`, "Pi's own tool runs it");
  assert.ok((await pi.tool("bg_run", { command: "true" })).data.running);
  await pi.command("/bg-handoff auto");
  const timed = [bash("make 1.2", { timeout: 60 }), bash("make 602")];
  assert.deepEqual(await reasons("explicit-timeout foreground", ...timed), ["foreground", "it is known to be slow"]);
  assert.deepEqual(await reasons("timeout 0", bash("true")), ["the foreground window is 0"]);
  assert.equal((await explain(world, "true")).patience_seconds, 0.6, "the file is untouched");
});

test("history outlasts a restart, and two Pis write it at once", async (t) => {
  const [world, pi] = await start(t, { windowSeconds: 2.5 });
  const other = await world.pi();
  const quick = (from) => Array.from({ length: 8 }, (_, at) => `make 0.00${from + at}`);
  await pi.turn(bash("true"));
  assert.deepEqual(readdirSync(world.store), ["passed"], "an ordinary command leaves no history");
  const batch = (from) => quick(from).map((command) => bash(command));
  await Promise.all([pi.turn(batch(10)), other.turn(batch(20))]);
  const varying = "make $(cat seconds)";
  world.write("seconds", "0");
  await pi.turn(bash(varying), bash("sleep 600"));
  for (const job of await world.jobs()) if (job.command !== "sleep 600") await world.ended(job.id);
  await Promise.all([pi.quit(), other.quit()]);

  for (const command of [...quick(10), ...quick(20)])
    assert.equal((await explain(world, command)).rule, "quick_before");
  assert.doesNotMatch(readFileSync(join(world.store, "history.json"), "utf8"), /make|sleep|project/);
  world.write("seconds", "1");
  const results = await (await world.pi()).turn(bash(varying), bash("sleep 600"));
  assert.deepEqual(results.map(why), ["foreground", "it outlasted the window last time"]);
});

test("a steering message hands the command off, so that the model gets it now", async (t) => {
  const [world, pi] = await start(t, {});
  const from = await pi.begin(bash("echo started; sleep 600"));
  await pi.event((event) => event.partialResult?.content[0], from);
  await pi.send({ type: "prompt", message: "change of plan", streamingBehavior: "steer" });
  assert.equal(why((await pi.results(from))[0]), "the user sent a message");
  assert.match(world.model.requests.at(-1).fresh, /job j1[\s\S]*change of plan$/);
});

test("a codemode script waits for its result, and past the window gets the job", async (t) => {
  const [, pi] = await start(t, { windowSeconds: 2.5 }, { settings: { defaultTools: ["bash", "codemode"] } });
  const code = `const done = await tools.bash({ command: "make 0.8" }), going = await tools.bash({ command: "make 600" });
    return [done.exit_code, going.job_id, going.running, "exit_code" in going, going.output].join()`;
  assert.match((await pi.turn(call("codemode", { code })))[0].text, /0,j1,true,false,building buffered/);
});

test("in print mode a slow command stays in the foreground, but not a server", async (t) => {
  const [world] = await start(t, {});
  world.model.script.push(bash("make 1"), bash("nodemon 'sleep 600'"), "done");
  const pi = world.spawnPi(["-p", "go"]);
  pi.child.stdin.end();
  assert.deepEqual([await pi.exited, pi.stdout], [0, "done\n"]);
  assert.equal(world.model.requests[1].fresh, "building buffered\n");
  assert.match(world.model.requests[2].fresh, /job j1/);
  assert.match(pi.stderr, /stopping j1 with Pi/);
});

test("a line that the parser can't handle still runs", async (t) => {
  const [, pi] = await start(t, {});
  const heredoc = `wc -c <<E\n${"$x ".repeat(35_000)}\nE`;
  const results = await pi.turn(bash(heredoc), bash("echo {\u{f0001}"));
  assert.deepEqual(
    results.map((result) => result.text.trim()),
    ["35001", "{\u{f0001}"],
  );
});
