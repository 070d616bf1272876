// Jobs amid random aborts, reloads, session switches and engine kills. SOAK_JOBS and SOAK_SEED make other runs.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { LINUX_ONLY, signal, until, World } from "../support/world.ts";

const JOBS = Number(process.env.SOAK_JOBS ?? 60);

test(`each of ${JOBS} endings is told exactly once, and nothing is left`, LINUX_ONLY, async (t) => {
  let state = Number(process.env.SOAK_SEED ?? 1);
  const below = (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
  const world = await World.for(t, { config: { mode: "window", windowSeconds: 0.1, keepJobs: 1000 } });
  const pi = await world.pi({ args: world.extension("navigation", NAVIGATION) });
  const sessions = [];
  for (let made = 0; made < 3; made++) {
    await pi.send({ type: "new_session" });
    await pi.turn(bash("true"));
    sessions.push(await pi.sessionFile());
  }
  const descriptors = (pid) => readdirSync(`/proc/${pid}/fd`).length;
  const before = [descriptors(pi.child.pid), descriptors(await pi.engine())];

  const chaos = {
    abort: () => pi.send({ type: "abort" }),
    reload: () => pi.idle().then(() => pi.send({ type: "prompt", message: "/do-reload" })),
    switch: () => pi.send({ type: "switch_session", sessionPath: sessions[below(3)] }),
    kill: async () => signal(await pi.engine(), "SIGKILL"),
    nothing: () => pi.idle(),
  };
  const [counts, ids] = [{}, new Set()];
  let commands = 0;
  const command = () => `echo ${++commands} >>runs; sleep 0.${below(9)}${below(9)}; exit ${below(2)}`;
  while (ids.size < JOBS) {
    const batch = Array.from({ length: 1 + below(5) }, () =>
      below(2) ? bash(command()) : call("bg_run", { command: command() }),
    );
    const from = await pi.begin(batch);
    const type = below(2) ? "tool_execution_start" : "tool_execution_end";
    await pi.event(type, from);
    const name = Object.keys(chaos)[below(5)];
    counts[name] = (counts[name] ?? 0) + 1;
    await chaos[name]();
    for (const job of await world.jobs()) ids.add(job.id);
  }
  await pi.idle();
  await world.settled();
  for (const job of await world.jobs()) ids.add(job.id);

  const told = [];
  for (const sessionPath of sessions) {
    await pi.send({ type: "switch_session", sessionPath });
    told.push(...(await pi.toldIds()));
  }
  assert.deepEqual(told.sort(), [...ids].sort());
  const runs = world.read("runs").trim().split("\n");
  assert.equal(new Set(runs).size, runs.length, "no command ran twice");
  const after = async () => [descriptors(pi.child.pid), descriptors(await pi.engine())];
  await until(
    async () => (await after()).every((count, at) => count <= before[at]),
    () => `descriptors before: ${before}`,
  );
  assert.deepEqual(pi.said(), []);
  t.diagnostic(`${told.length} jobs of ${runs.length} commands, amid ${JSON.stringify(counts)}`);
});
