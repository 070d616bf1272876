// Jobs, some queued, watched or restarted, amid random aborts, reloads, session switches, suspensions, sub-agents, and kills and stops of Pi and of our
// processes. SOAK_JOBS and SOAK_SEED make other runs.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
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
const EXPECTED = /its engine stopped \(SIGKILL\)|^j\d+ (exited with|never ran)/;
const OF_RESTARTS = /in place of j|^Nothing was stopped|^That is already|^There is no job/;
const complaints = (pi) => pi.said().filter((text) => !EXPECTED.test(text) && !OF_RESTARTS.test(text));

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
    restart: () => pi.send({ type: "prompt", message: `/bg restart ${recent()?.id}` }),
    "restart from outside": () => world.cli("restart", String(recent()?.id)),
    nothing: () => pi.idle(),
  };
  // The dear kinds are rarer.
  const kinds = Object.keys(chaos).flatMap((kind) => Array(["sub-agent", "Pi kill"].includes(kind) ? 1 : 3).fill(kind));
  const untried = Object.keys(chaos);
  let commands = 0;
  const command = (also = "") =>
    `echo ${++commands} >>runs; ${also}sleep 0.${below(9)}${below(9)}; ${below(2) ? "exit 1" : `: >passed-${commands}`}`;
  const numberOf = ({ command }) => /^echo (\d+)/.exec(command)?.[1];
  /** One of the last jobs, most of which still run. */
  const recent = () => {
    const id = `j${made() - below(4)}`;
    const record = existsSync(join(world.store, "jobs", id, "job.json")) && world.record(id);
    return record && numberOf(record) ? record : undefined;
  };
  const queued = (before) =>
    before && { command: command(`[ -e passed-${numberOf(before)} ] || echo $$ >>too-early; `), after: before.id };
  const starts = [
    () => bash(command()),
    () => bash(command()),
    () => call("bg_run", { command: command() }),
    () => call("bg_run", queued(recent()) ?? { command: command() }),
    () => call("bg_run", { command: command('echo "match" $$.; '), watch: "^match" }),
  ];
  const made = () => readdirSync(world.store).includes("jobs") && readdirSync(join(world.store, "jobs")).length;
  while (made() < jobs || untried.length > 0) {
    const batch = Array.from({ length: 1 + below(9) }, () => starts[below(starts.length)]());
    // A command before a start is waited for, and so becomes no job.
    if (below(4)) batch.sort((a, b) => b.name.localeCompare(a.name));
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
  const records = ours.map((job) => ({ ...job, ...world.record(job.id) }));
  const idsOf = (counts) => records.flatMap((job) => (counts(job) ? job.id : [])).sort();
  // The command line's restart of a job that has ended is nobody's.
  const printsNothing = idsOf((job) => job.anchor && !job.queued && job.lines === 0);
  assert.deepEqual(told.sort(), printsNothing);
  const noticed = entries.flatMap((entry) => (entry.customType === "bg-job" ? entry.details.jobs : []));
  assert.equal(new Set(noticed.map((job) => job.id)).size, noticed.length);
  const receipts = entries.flatMap((entry) => (entry.message?.details ?? entry.details)?.receipts ?? []);
  const receipted = new Set(receipts.flatMap(({ key, ending }) => (ending ? key.split("@")[0] : [])));
  assert.deepEqual(
    idsOf((job) => job.anchor && !receipted.has(job.id)),
    [],
  );
  const reasons = ["exit", "stopped_with_pi", "skipped"];
  const isRestarted = (job) => job.reason === "stopped_by_user" && records.some((other) => other.replaces === job.id);
  assert.deepEqual(
    idsOf((job) => !reasons.includes(job.reason) && !isRestarted(job)),
    [],
  );

  const sent = entries.map((entry) => textOf(entry.content ?? entry.message?.content)).join("\n");
  for (const job of records.filter((job) => job.watch && job.anchor && job.lines > 0)) {
    const match = `1: ${readFileSync(job.log_path, "utf8").trim()}`;
    assert.ok(sent.includes(match), `${job.id} ${match}`);
    counts.matches++;
  }
  assert.equal(world.read("too-early"), "", "no job ran without its condition");
  const runs = world.read("runs").trim().split("\n");
  const repeats = runs.filter((number, at) => runs.indexOf(number) < at);
  for (const restart of records.filter((job) => job.replaces))
    if (repeats.includes(numberOf(restart))) repeats.splice(repeats.indexOf(numberOf(restart)), 1);
  assert.deepEqual(repeats, [], "no command ran twice unasked");
  counts.queued += idsOf((job) => job.after).length;
  counts.restarted += idsOf((job) => job.replaces).length;
  await until(
    async () => (await descriptors()).every((count, at) => count <= before[at]),
    () => `descriptors before: ${before}`,
  );
  assert.deepEqual(complaints(pi), []);
  counts.jobs += ours.length;
  counts.commands += runs.length;
}

test(`each of ${JOBS} endings is told exactly once, and nothing is left`, LINUX_ONLY, async (t) => {
  const [below, counts] = [
    randomFrom(Number(process.env.SOAK_SEED ?? 1)),
    { jobs: 0, commands: 0, queued: 0, matches: 0, restarted: 0 },
  ];
  while (counts.jobs < JOBS) {
    const world = await World.create({ config: { mode: "window", windowSeconds: 0.1, keepJobs: 1000 } });
    await round(world, Math.min(ROUND_JOBS, JOBS - counts.jobs), below, counts).finally(() => world.close());
  }
  t.diagnostic(JSON.stringify(counts));
});
