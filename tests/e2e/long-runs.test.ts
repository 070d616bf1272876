// A long build or test run that the model waits for comes back as its digest.
import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { test } from "node:test";
import { lacks } from "../support/programs.ts";
import { World } from "../support/world.ts";

async function start(t, config = {}) {
  const world = await World.for(t, { config });
  const suite = `import os, pytest
@pytest.mark.parametrize("n", range(int(os.environ.get("N", 1200))))
def test_total(n):
    assert n != int(os.environ.get("BAD", -1)), "the cart lost an item"
`;
  world.write("test_cart.py", suite);
  return { world, pi: await world.pi() };
}

const pathIn = (text) => text.match(/Full output: (\S+)\]/)[1];

test("a pass is short, a failure has its cause, and the rest is in a private file", {
  skip: lacks("pytest"),
}, async (t) => {
  const { pi } = await start(t);
  for (const count of [200, 1200]) {
    const pass = await pi.bash(`cd . && N=${count} pytest -v`, { wait: true });
    assert.ok(!pass.isError && Buffer.byteLength(pass.text) < 1500, pass.text);
    assert.match(pass.text, new RegExp(`${count} passed[\\s\\S]*Exit code 0`));
    assert.equal(readFileSync(pathIn(pass.text), "utf8"), pass.data.output);
    assert.equal(statSync(pathIn(pass.text)).mode & 0o077, 0);
  }
  const failure = await pi.bash("BAD=7 pytest -v", { wait: true });
  assert.ok(failure.isError && Buffer.byteLength(failure.text) <= 8000, failure.text);
  assert.match(failure.text, /the cart lost an item[\s\S]*1 failed, 1199 passed[\s\S]*\n\nCommand exited with code 1$/);
  assert.ok(failure.text.split("PASSED").length < 4, failure.text);
  assert.match((await pi.bash("BAD=7 pytest -v; N=300 pytest -v", { wait: true })).text, /the cart lost an item/);
});

test("output that is short, asked for or not waited for stays whole", { skip: lacks("pytest") }, async (t) => {
  const { pi } = await start(t, { graceSeconds: 60 });
  const passes = async (command, rest = { wait: true }) =>
    (await pi.bash(command, rest)).text.split("PASSED").length - 1;
  assert.equal(await passes("N=20 pytest -v"), 20);
  assert.equal(await passes("N=200 pytest -v && cat test_cart.py"), 200);
  assert.equal(await passes("N=200 pytest -v | grep PASSED"), 200);
  assert.equal(await passes("N=200 pytest -v --durations=3"), 200);
  assert.equal(await passes("N=200 pytest -v", {}), 200);
  await pi.command("/bg-handoff digestLongRuns off");
  assert.equal(await passes("N=200 pytest -v"), 200);
});
