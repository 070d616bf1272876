// What a pipe hides: an exit code, the end of a run, or output.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { BINARY, fakeTool, until, World } from "../support/world.ts";

/** Here `make` runs its argument. */
async function start(t) {
  const world = await World.for(t, { config: { graceSeconds: 0.3 } });
  fakeTool(world, "make", 'eval "$1"');
  return [world, await world.pi(), world.gate()];
}

const tempFiles = (world) => readdirSync(world.env.TMPDIR).filter((name) => /^(pi-bash|bg-handoff)/.test(name));

const SUITE =
  "echo 'FAIL cart.test.js'; echo 'Error: expected 3, got 4'; seq -f 'ok %g' 300; echo 'Tests: 1 failed, 300 passed'; exit 1";

test("a line with a tail does exactly what it does in plain Pi", async (t) => {
  const [world, pi] = await start(t);
  const lines = [
    `make 'seq 500; exit 3' 2>&1 | tail -4; echo "\${PIPESTATUS[*]} $?"`,
    "set -o pipefail; make 'seq 50; exit 3' | grep 1 | tail -n 2",
    "echo before; make 'printf \"a\\nb\"' | tail -1 && make 'seq 90000' | tail -3000; echo after",
    'make \'echo "Error: expected here"; seq 99; echo "5 passed"\' | tail -2',
    "make 'rm $TMPDIR/bg-handoff-*.fifo 2>/dev/null; true' | tail",
    "PATH=$(dirname $(command -v make)):$(dirname $(command -v tail)); make 'echo one' | tail -9",
  ];
  const steps = lines.map((line) => bash(line, { wait: true }));
  const seen = (results) =>
    results.map(({ text, data }) => [
      text.replace(/pi-bash-\w+|\n\n\[Not a success: .* code 3, .*/, ""),
      data.output,
      data.exit_code,
    ]);
  assert.deepEqual(seen(await pi.turn(...steps)), seen(await (await world.pi({ extension: null })).turn(...steps)));
  await world.settled();
  assert.equal(tempFiles(world).length, 2, "the two full outputs");
});

test("failures that a tail dropped are added to the result, with the whole log", async (t) => {
  const [world, pi] = await start(t);
  world.write("suite.sh", SUITE);
  const { text, data } = await pi.bash("make '. suite.sh' 2>&1 | tail -2", { wait: true });
  assert.deepEqual([data.output, data.exit_code], ["ok 300\nTests: 1 failed, 300 passed\n", 0]);
  const [, path] =
    /failed with code 1, which the pipe hides\.\]\n\[`tail` dropped these failures\. Whole output: (.*)\]\n1: FAIL cart\.test\.js\n2: Error: expected 3, got 4$/.exec(
      text,
    ) ?? assert.fail(text);
  assert.equal(readFileSync(path, "utf8"), (await world.run("bash", ["suite.sh"])).stdout);
});

test("a job behind a tail shows its progress, and its notice its failures", async (t) => {
  const [world, pi, gate] = await start(t);
  world.write("suite.sh", `echo starting; ${gate.passed}; ${SUITE}`);
  const { data } = await pi.bash("make '. suite.sh' 2>&1 | tail -20; echo end");
  await until(async () => (await world.jobs())[0].lines === 1);
  gate.open();
  assert.match(
    (await pi.told())[0],
    /j1 ended after \S+ with code 0, but `make .*` failed with code 1[\s\S]*3: Error: expected 3, got 4/,
  );
  assert.equal(readFileSync(data.log_path, "utf8"), `${(await world.run("bash", ["suite.sh"])).stdout}end\n`);
});

test("a tail's note holds only failures, of whichever of the line's runs", async (t) => {
  const [, pi] = await start(t);
  const broken = `make 'echo "a.c:1:1: error: boom"; seq -f "line %g" 50; echo "make: *** [a.o] Error 1"; exit 2' | tail -3`;
  const [failed, fine] = await pi.turn(
    bash(`${broken}; make 'echo "5 passed"' | tail -3`, { wait: true }),
    bash(`make 'echo "rm: x: No such file or directory"; seq 50' | tail -1`, { wait: true }),
  );
  assert.ok(/1: a\.c:1:1: error: boom/.test(failed.text) && !/line 20/.test(failed.text), failed.text);
  assert.equal(fine.text, "50\n");
});

test("a run that head cuts short is no success, in a result and in a notice", { skip: lacks("pytest") }, async (t) => {
  const [world, pi] = await start(t);
  world.write(
    "test_many.py",
    `import pytest, select
@pytest.mark.parametrize("n", range(40))
def test_one(n, capfd):
    if n == 25:
        with capfd.disabled():
            closed = select.poll()
            closed.register(1, select.POLLERR)
            closed.poll(5000)
    assert n != 35
`,
  );
  const { text, data } = await pi.bash("pytest -v 2>&1 | head -20", { wait: true });
  assert.match(
    text,
    /PASSED.*\n+\[Not a success: `pytest -v` exited with code \d+: it failed, or the pipe cut it short/,
  );
  assert.equal(data.exit_code, 0);
  await pi.tool("bg_run", { command: "make yes | head -2" });
  await until(() => world.model.timesSent("with code 0, but the pipe cut `make yes` short"));
});

test("a server that head has ended is said to be so, in a result and in a notice", async (t) => {
  const [world, pi, gate] = await start(t);
  fakeTool(world, "vite", `[ "$1" = dev ] && ${gate.passed}; exec yes 'GET / 200'`);
  assert.match((await pi.bash("vite 2>&1 | head -8")).text, /\[Not a success: `head` ended the server `vite` by/);
  await pi.tool("bg_run", { command: "vite dev 2>&1 | head -8" });
  gate.open();
  const [notice] = await pi.told();
  assert.match(notice, /`head`.*`vite dev`/);
  assert.doesNotMatch(notice, /j1 completed/);
});

test("a job's headline gives the real exit code of a known piped command, whatever it printed", async (t) => {
  const [world, pi] = await start(t);
  const lines = {
    "make 'echo fine; exit 7' | tee out": /^j1 ended after \S+ with code 0, but `make .*` failed with code 7/,
    "make 'echo Tests: 1 failed' | sort": /^j2 completed/,
    "set -o pipefail; make 'echo a.c:1:1: error: no; echo done' | tail -1": /^j3 completed/,
    "make yes | head -1; (cd . && make 'exit 4') | cat": /^j4 ended .* but `\(cd .*` failed with code 4/,
    "set -o pipefail; make 'exit 5' | cat": /^j5 failed: exited with code 5/,
  };
  const env = { ...world.env, PATH: `${join(world.cwd, "../agent/bin")}:${world.env.PATH}` };
  for (const [index, [command, expected]] of Object.entries(lines).entries()) {
    await world.run(BINARY, ["run", command], { env });
    await world.ended(`j${index + 1}`);
    assert.match((await pi.tool("bg_status", { taskId: `j${index + 1}` })).text, expected);
  }
  const stored = (id) => JSON.parse(readFileSync(join(world.store, "jobs", id, "ending.json"), "utf8")).piped;
  assert.deepEqual(stored("j1"), { command: "make 'echo fine; exit 7'", may_be_cut: false, code: 7 });
  assert.equal(stored("j2"), undefined);
  await until(() => tempFiles(world).length === 0);
});

test("what a later command has printed is not among the failures that a tail dropped", async (t) => {
  const [, pi] = await start(t);
  const line = `make 'seq 30; echo "FAIL: test_x"; seq 9; exit 1' 2>&1 | tail -1; echo 'fatal: later'`;
  const { text } = await pi.bash(line, { wait: true });
  assert.match(text, /dropped these failures[\s\S]*FAIL: test_x/);
  assert.equal(text.match(/fatal: later/g).length, 1);
});

test("a run that passed is not said to have failed", async (t) => {
  const [, pi] = await start(t);
  for (const options of ["", "set -o pipefail; "]) {
    const line = `${options}make 'echo "conftest.c:1:1: error: no"; seq 50' | tail -1`;
    assert.equal((await pi.bash(line, { wait: true })).text, "50\n");
  }
});

test("a command that only feeds a build has not failed when the build closes the pipe", async (t) => {
  const [, pi] = await start(t);
  assert.equal((await pi.bash("yes | make 'echo built' | cat", { wait: true })).text, "built\n");
});

test("a tail that changes its text holds nothing back from the log", async (t) => {
  const [world, pi] = await start(t);
  world.write("own.sh", 'tail() { command tail "$@" | sed "s/^/> /"; }');
  const { data } = await pi.bash(". ./own.sh; make 'seq 9' | tail -1; echo later; sleep 600");
  await until(() => readFileSync(data.log_path, "utf8").endsWith("9\n> 9\nlater\n"));
});

test("a watch or a wait on output that a filter may hold back says so", async (t) => {
  const [, pi] = await start(t);
  const { text } = await pi.tool("bg_run", { command: "sleep 600 | grep up", watch: "up" });
  assert.match(text, /`\| grep` may hold its output back/);
  await pi.tool("bg_wait_for_task", { taskId: "j1", until: "up", timeoutSeconds: 1 });
  assert.match((await pi.told())[0], /`\| grep` may hold its output back/);
});

test("a tapped command leaves no file when Pi is killed", async (t) => {
  const [world, pi] = await start(t);
  await pi.begin(bash("make 'seq 50000; sleep 600' | tail -1", { wait: true }));
  await until(() => world.processes(/^sleep 600/).length === 1 && tempFiles(world).some((name) => /log$/.test(name)));
  pi.child.kill("SIGKILL");
  await until(() => tempFiles(world).length === 0);
});
