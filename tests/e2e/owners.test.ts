// A job belongs to one agent on one machine, and to no later release's files.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION, subAgents } from "../support/pi.ts";
import { BINARY, BUILDING, copyOfPackage, ROOT, until, World } from "../support/world.ts";

const subAgent = (ending, ...steps) => [call("sub_agent", { prompt: "work", ending }), ...steps, "child done", "ok"];

for (const ending of ["quit", "dispose"]) {
  test(`a sub-agent that ends by ${ending} takes its own jobs and engine with it, and no other's`, async (t) => {
    const world = await World.for(t);
    const pi = await world.pi({ args: [...world.extension(...subAgents(ROOT)), ...world.extension("go", NAVIGATION)] });
    const server = "tail -f /dev/null";
    await pi.turn(call("bg_run", { command: server }), call("bg_run", { command: world.gate().passed }));
    await pi.command("/do-reload");
    await pi.turn(
      ...subAgent(ending, bash("true"), call("bg_run", { command: "tail -n 1 -f /dev/null" }), call("bg_status")),
    );
    assert.match(world.model.requests.at(-2).fresh, /^j3 running[^(]*\nj2 running.*\(another agent\)/);
    await until(() => world.processes(/serve$/).length === 1 && world.processes(/keep$/).length === 2);
    assert.deepEqual(
      (await world.jobs()).map((job) => job.reason),
      ["stopped_with_session", undefined, undefined],
    );
    world.gate().open();
    await pi.told();
    assert.deepEqual(await pi.toldIds(), ["j2"]);
  });
}

test("a parent keeps its jobs through a change of session, and doesn't take a living sub-agent's", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi({ args: world.extension(...subAgents(ROOT)) });
  await pi.tool("bg_run", { command: "sleep 600" });
  await pi.turn(...subAgent("never", call("bg_run", { command: "tail -f /dev/null" })));
  await pi.send({ type: "new_session" });
  assert.match((await pi.tool("bg_status", {})).text, /^j2 .*\(another agent\).*\nj1 .*\(another session\)/);
});

const OTHER_PIDS = ["-rpf", "--mount-proc"];
test("a job of another machine is left alone", {
  skip: spawnSync("unshare", [...OTHER_PIDS, "true"]).status !== 0,
}, async (t) => {
  const world = await World.for(t);
  const [pi, gate] = [await world.pi(), world.gate()];
  await pi.tool("bg_run", { command: gate.passed });
  // A socket on a shared disk refuses a process of another kernel, as a plain file does.
  const socket = join(world.store, "jobs/j1/socket");
  renameSync(socket, `${socket}.real`);
  writeFileSync(socket, "");
  const elsewhere = (...args) => world.run("unshare", [...OTHER_PIDS, BINARY, ...args]);
  assert.equal(JSON.parse((await elsewhere("ls", "--json")).stdout)[0].status, "running");
  for (const command of ["kill", "wait"]) assert.match((await elsewhere(command, "j1")).stderr, /another machine/);

  world.model.script.push([call("bg_status"), call("bg_wait_for_task", { taskId: "j1" })]);
  const session = world.write("copy.jsonl", readFileSync(await pi.sessionFile()));
  const other = world.spawnPi(["-p", "go"], { wrapper: ["unshare", ...OTHER_PIDS], args: ["--session", session] });
  other.child.stdin.end();
  assert.equal(await other.exited, 0);
  assert.match(world.model.requests.at(-1).fresh, /j1 started \S+ ago on another machine[\s\S]*can't be reached/);
  assert.ok(existsSync(socket) && !existsSync(join(world.store, "jobs/j1/ending.json")));
  renameSync(`${socket}.real`, socket);
  gate.open();
  assert.match((await pi.told())[0], /j1 completed/);
});

test("marks of a later format are never changed or pruned", async (t) => {
  const world = await World.for(t, { config: { keepJobs: 0 } });
  const [pi, gate] = [await world.pi(), world.gate()];
  await pi.tool("bg_run", { command: `echo hello; ${gate.passed}` });
  const [path, later] = [join(world.store, "jobs/j1/marks.json"), '{"format":2,"unheard":"of"}'];
  writeFileSync(path, later);
  await until(async () => (await pi.tool("bg_logs", { taskId: "j1" })).text.includes("1: hello"));
  gate.open();
  await pi.told();
  await pi.command("/bg-clear");
  await pi.quit();
  assert.equal(readFileSync(path, "utf8"), later);
  assert.match((await world.cli("ls")).stderr, /marks\.json: it is from a later version/);
});

const RELEASE = "1944894";
const hasRelease = spawnSync("git", ["cat-file", "-e", RELEASE], { cwd: ROOT }).status === 0;

test(`after an update, the jobs of release ${RELEASE}'s keepers go on, and are read, stopped and told`, {
  skip: !hasRelease,
}, async (t) => {
  const world = await World.for(t);
  const source = join(ROOT, "target/releases", RELEASE);
  mkdirSync(source, { recursive: true });
  execFileSync("tar", ["-x", "-C", source], {
    input: execFileSync("git", ["archive", RELEASE], { cwd: ROOT, maxBuffer: 1 << 26 }),
  });
  // It has libraries that the checkout has not, and only the developer's own environment knows the way to them.
  execFileSync("cargo", ["fetch", "--quiet", "--locked", "--target", "host-tuple"], { cwd: source });
  // As the unit tests are built, whose libraries it can then use.
  const build = ["build", "--locked", "--target-dir", "target", "--config", "profile.dev.debug=false"];
  const built = await world.run("cargo", build, { cwd: source, env: { ...world.env, ...BUILDING } });
  assert.equal(built.code, 0, built.stderr);
  cpSync(join(source, "target/debug/bg-handoff"), join(source, "target/release/bg-handoff"));
  const extension = join(world.dir, "copy");
  cpSync(source, extension, { recursive: true });

  const pi = await world.pi({
    extension,
    args: [...world.extension("go", NAVIGATION), ...world.extension(...subAgents(extension))],
  });
  const [more, end] = [world.gate("more"), world.gate("end")];
  await pi.turn(
    call("bg_run", { command: `echo old; ${more.passed}; echo new; ${end.passed}; exit 3` }),
    call("bg_run", { command: "read word; echo got $word; sleep 600", tty: true }),
    call("bg_run", { command: "sleep 601" }),
  );
  await until(async () => (await pi.tool("bg_logs", { taskId: "j1" })).text.includes("1: old"));
  assert.equal(world.record("j1").machine, undefined, "it is the old keeper");

  copyOfPackage(world, BINARY);
  await pi.command("/do-reload");
  assert.match(await pi.command("/bg-handoff doctor"), /j1: keeper protocol 0/);
  await pi.turn(...subAgent("quit"));
  assert.equal((await pi.tool("bg_status", {})).data.jobs.filter((job) => job.status === "running").length, 3);
  more.open();
  await until(async () => (await pi.tool("bg_logs", { taskId: "j1" })).text.includes("2: new"));
  assert.equal((await pi.tool("bg_kill", { taskId: "j2" })).data.status, "killed");
  end.open();
  assert.match((await pi.told())[0], /j1 failed: exited with code 3/);
  assert.deepEqual([await pi.toldIds(), pi.said().length], [["j1"], 1]);

  const stale = await world.pi({ extension: copyOfPackage(world, join(source, "target/release/bg-handoff")) });
  assert.equal((await stale.bash("echo works")).text, "works\n");
  assert.match(stale.said().join(), /built from another version.*npm run build/);
});
