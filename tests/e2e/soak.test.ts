// Jobs amid random aborts, reloads, session switches, suspensions, sub-agents, and kills and stops of Pi and of our
// processes. SOAK_JOBS and SOAK_SEED make other runs.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { bash, call, textOf } from "../support/model.ts";
import { subAgents } from "../support/pi.ts";
import { randomFrom } from "../support/random.ts";
import { LINUX_ONLY, ROOT, signal, until, World } from "../support/world.ts";

const JOBS = Number(process.env.SOAK_JOBS ?? 80);
/** A long soak goes in rounds, each with a store of its own, so that no job is pruned before it is counted. */
const ROUND_JOBS = 250;
/** Pi refuses if a wake has just begun. */
const RELOAD = `pi.registerCommand("do-reload", { handler: (_args, ctx) => ctx.reload().catch(() => {}) });`;
const CHILD_JOB = "tail -f /dev/null";

/** Two kills of the engine in a row may leave a command to Pi's own bash, which is said. So is another session's failure. */
const complaints = (pi) => pi.said().filter((text) => !/its engine stopped \(SIGKILL\)|^j\d+ exited with/.test(text));

async function round(world, jobs, below, counts) {
  const args = [...world.extension("reload", RELOAD), ...world.extension(...subAgents(ROOT))];
  let pi = await world.pi({ args });
  const sessions = [];
  for (let made = 0; made < 3; made++) {
    await pi.send({ type: "new_session" });
    await pi.turn(bash("true"));
    sessions.push(await pi.sessionFile());
  }
  const descriptors = async () =>
    [pi.child.pid, await pi.engine()].map((pid) =>
      process.platform === "linux" ? readdirSync(`/proc/${pid}/fd`).length : 0,
    );
  let active = sessions[2];
  const before = await descriptors();
  world.model.fallback = ({ fresh }) => (fresh.startsWith("child") ? call("bg_run", { command: CHILD_JOB }) : "ok");

  const stopBriefly = async (pids) => {
    for (const pid of pids) signal(pid, "SIGSTOP");
    await delay(below(300));
    for (const pid of pids) signal(pid, "SIGCONT");
  };
  const atRest = async () => {
    await pi.idle();
    // An abort may have dropped the prompt that a step was for.
    world.model.script.length = 0;
  };
  const chaos = {
    abort: () => pi.send({ type: "abort" }),
    reload: () => pi.idle().then(() => pi.send({ type: "prompt", message: "/do-reload" })),
    // To another: Pi reads the new session before it ends the old, so a switch to the same one would fork it.
    switch: () =>
      pi.send({ type: "switch_session", sessionPath: sessions.toSpliced(sessions.indexOf(active), 1)[below(2)] }),
    "engine kill": async () => signal(await pi.engine(), "SIGKILL"),
    suspension: () => stopBriefly([pi.child.pid]),
    stop: () => stopBriefly(world.processes(/bg-handoff (serve|keep)$/).flatMap(({ pid }) => (below(2) ? pid : []))),
    "sub-agent": async () => {
      await atRest();
      await pi.turn(call("sub_agent", { prompt: "child", ending: below(2) ? "quit" : "dispose" }));
    },
    "Pi kill": async () => {
      await atRest();
      const from = await pi.begin([call("bg_status"), bash("sleep 600", { timeout: 5 })]);
      await pi.event((event) => event.type === "tool_execution_end" && event.toolName === "bg_status", from);
      assert.deepEqual(complaints(pi), []);
      await pi.quit("SIGKILL");
      pi = await world.pi({ args: [...args, "--session", active] });
    },
    nothing: () => pi.idle(),
  };
  // The dear kinds are rarer.
  const kinds = Object.keys(chaos).flatMap((kind) => Array(["sub-agent", "Pi kill"].includes(kind) ? 1 : 3).fill(kind));
  const untried = Object.keys(chaos);
  let commands = 0;
  const command = () => `echo ${++commands} >>runs; sleep 0.${below(9)}${below(9)}; exit ${below(2)}`;
  const made = () => readdirSync(world.store).includes("jobs") && readdirSync(join(world.store, "jobs")).length;
  while (made() < jobs || untried.length > 0) {
    const start = () => (below(2) ? bash(command()) : call("bg_run", { command: command() }));
    const batch = Array.from({ length: 1 + below(9) }, start);
    const from = await pi.begin(below(4) ? batch : [call("bg_status"), ...batch]);
    await pi.event(below(2) ? "tool_execution_start" : "tool_execution_end", from);
    const kind = untried.pop() ?? kinds[below(kinds.length)];
    counts[kind] = (counts[kind] ?? 0) + 1;
    active = await pi.sessionFile();
    await chaos[kind]();
  }
  await atRest();
  await world.settled();

  for (const sessionPath of sessions) {
    await pi.send({ type: "new_session" });
    await pi.send({ type: "switch_session", sessionPath });
    await pi.turn("ok");
  }
  // By the texts alone: a notice tells an ending, and so does a list that is the first to give its output.
  const entries = sessions.flatMap((path) =>
    readFileSync(path, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  );
  const texts = entries.map((entry) =>
    textOf(
      entry.customType === "bg-job"
        ? entry.content
        : entry.message?.toolName === "bg_status"
          ? entry.message.content
          : "",
    ),
  );
  const told = texts.join("\n").match(/^j\d+(?= (completed|failed|killed).*\n(Log: .*\n)?\[no output)/gm);
  const twice = told.find((id, at) => told.indexOf(id) < at);
  assert.equal(
    twice,
    undefined,
    JSON.stringify(entries.filter((_, at) => new RegExp(`^${twice} `, "m").test(texts[at]))),
  );
  const all = await world.jobs();
  const ours = all.filter((job) => job.command !== CHILD_JOB);
  assert.deepEqual(told.sort(), ours.map((job) => job.id).sort());
  assert.deepEqual(
    ours.filter((job) => !["exit", "stopped_with_pi"].includes(job.reason)),
    [],
  );
  const runs = world.read("runs").trim().split("\n");
  assert.equal(new Set(runs).size, runs.length, "no command ran twice");
  await until(
    async () => (await descriptors()).every((count, at) => count <= before[at]),
    () => `descriptors before: ${before}`,
  );
  assert.deepEqual(complaints(pi), []);
  counts.jobs += ours.length;
  counts.commands += runs.length;
}

test(`each of ${JOBS} endings is told exactly once, and nothing is left`, LINUX_ONLY, async (t) => {
  const [below, counts] = [randomFrom(Number(process.env.SOAK_SEED ?? 1)), { jobs: 0, commands: 0 }];
  while (counts.jobs < JOBS) {
    const world = await World.create({ config: { mode: "window", windowSeconds: 0.1, keepJobs: 1000 } });
    await round(world, Math.min(ROUND_JOBS, JOBS - counts.jobs), below, counts).finally(() => world.close());
  }
  t.diagnostic(JSON.stringify(counts));
});
