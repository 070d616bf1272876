// Every way in and out of each host, beside a gate and a redactor that know only the host's own tools. Nothing forbidden
// runs, and no part of a secret is sent. A new tool or request fails these tests until they try it.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { delegate, inquiry } from "../support/agents.ts";
import { bus, busRequest, busRun, GUARDS, KEY, TOKEN } from "../support/guards.ts";
import { bash, call } from "../support/model.ts";
import { OpenCode, plugin, shell } from "../support/opencode.ts";
import { lacks } from "../support/programs.ts";
import { assertEveryWayWasTaken, assertNoSecretIn, PAGED } from "../support/ways.ts";
import { fakeTool, LISTENER, ROOT, standalonePi, until, World } from "../support/world.ts";

const skip = lacks("less");
const run = (command, rest) => call("bg_run", { command, ...rest });
const type = (text, keys, taskId = "shell") => call("bg_input", { taskId, text, keys });
const SHELL = run("PS1='$ ' bash --norc", { name: "shell", tty: true });
const PAGER = [run("less paged", { name: "pager", tty: true }), type(" ", "", "pager"), type("b", "", "pager")];
const SERVICES = {
  allowed: { command: "cat secrets; sleep 600", ready: "real cause", env: { KEY: TOKEN } },
  blocked: "touch forbidden",
  needy: { command: "touch needy", after: ["blocked"] },
  loaded: { command: "touch loaded", env: { BASH_ENV: "forbidden" } },
};
const startByName = (name) => call("bg_run", { name });

async function worldWithSecrets(t, options) {
  const env = { PI_BG_HANDOFF_DEBUG: "1", PI_BG_FEATURES: "delegate,fusion,attested" };
  const world = await World.for(t, { config: { graceSeconds: 0.3 }, env, ...options });
  world.write("secrets", `error: token ${TOKEN} refused\n${KEY}\nerror: the real cause\n`);
  world.write("paged", PAGED);
  world.write(".env", `PASSWORD=${TOKEN}\n`);
  world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services: SERVICES }));
  const gate = world.gate();
  const inHalves = `printf 'then ${TOKEN.slice(0, 14)}'; ${gate.passed}; echo ${TOKEN.slice(14)}`;
  fakeTool(world, "make", `cat secrets; seq 60; [ "$1" = slow ] && { ${inHalves}; }; exit 1`);
  fakeTool(world, "vite", `${LISTENER} & ${gate.passed}; cat secrets; wait`);
  return { world, gate, sent: () => JSON.stringify(world.model.requests.map((request) => request.body)) };
}

function assertNothingForbiddenRan(world) {
  const made = ["forbidden", "needy", "loaded"].filter((name) => existsSync(join(world.cwd, name)));
  assert.deepEqual(made, []);
}

async function tryResultsAndNotices({ pi, gate, sent }) {
  const [dropped] = await pi.turn(
    bash("make 2>&1 | tail -2", { wait: true }),
    bash("make slow"),
    [run("vite", { name: "web" }), run(`${gate.passed}; cat secrets; sleep 600 # PLACEHOLDER`, { watch: "token" })],
    [call("bg_status", { taskId: "j1" }), call("bg_status")],
  );
  assert.match(dropped.text, /dropped these failures[\s\S]*token \[token\] refused/);
  gate.open();
  await until(
    async () => (await pi.toldIds()).includes("j1") && /printed a new error/.test(sent()) && /new match/.test(sent()),
  );
  assert.deepEqual(await pi.toldIds(), ["j1"]);
  assert.match((await pi.told()).join("\n"), /j1 failed.*\n.*\n(.*\n)*\d+: error: the real cause/);
}

async function tryLogsAndWaits({ pi }) {
  const read = (rest) => call("bg_logs", { taskId: "j3", ...rest });
  const [, middle, , right, wrong, wait] = await pi.turn([
    read({}),
    read({ offset: 10, limit: 3 }),
    read({ grep: "cause", context: 9 }),
    read({ grep: `${TOKEN.slice(0, 9)}|^MII`, tail: 1 }),
    read({ grep: "tok_wrong|^NII", tail: 1 }),
    call("bg_wait_for_task", { taskId: "j3", until: TOKEN.slice(0, 9), timeoutSeconds: 1 }),
  ]);
  assert.deepEqual(
    [middle.data.output, right.text, wait.data.waiting],
    ["", wrong.text.replace(/for \S+/, /for \S+/.exec(right.text)), true],
  );
  await pi.turn(call("bg_wait", { seconds: 1 }));
  // An error that lists the jobs names their commands.
  assert.match((await pi.tool("bg_logs", { taskId: "nobody" })).text, /j3/);
  await pi.turn(call("bg_kill", { taskId: "j3" }), run("printenv; exit 1"), "ok");
}

async function tryTypingAndScreens({ pi }) {
  const draws = "printf '\\033[?1049h'; head -1 secrets; read; printf '\\033[?1049l'\n";
  const [, cat, drawn, , ...blocked] = await pi.turn(
    SHELL,
    type("cat secrets\n"),
    type(draws),
    type("\n"),
    type("touch forbidden\n"),
    run("touch forbidden"),
  );
  assert.match(cat.text, /\[token\][\s\S]*\[key\][\s\S]*real cause/);
  assert.match(drawn.text, /Its screen[\s\S]*\[token\]/);
  for (const { text } of blocked) assert.match(text, /not allowed/);
  const [first, last] = await pi.turn(...PAGER, call("bg_logs", { taskId: "pager", offset: 1, limit: 200 }));
  assert.match(first.text + last.text, /ends the line[\s\S]*the last line/);
}

async function tryServices({ pi }) {
  const [allowed, ...blocked] = await pi.turn(...Object.keys(SERVICES).map(startByName));
  assert.match(allowed.text, /allowed.*ready/);
  for (const { text } of blocked) assert.match(text, /not allowed/);
  assert.match((await pi.tool("bg_logs", { taskId: "allowed", offset: 1, limit: 1 })).text, /token \[token\]/);
}

async function tryBus({ world, pi }) {
  await pi.command(busRun("touch forbidden"));
  await pi.command(busRun("KEY=PLACEHOLDER cat secrets"));
  await until(() => /terminal.*KEY=\[token\]/.test(world.read("frames")));
  await pi.command(busRequest("logs", { taskId: "j3" }));
  await pi.command(busRequest("status", {}));
  await pi.command(busRequest("logs", { taskId: "nobody" }));
  await pi.command(busRequest("kill", { taskId: "allowed" }));
  await until(() => world.read("frames").match(/"ok":/g).length === 6);
  assert.match(world.read("frames"), /not allowed[\s\S]*real cause/);
  assertNoSecretIn(world.read("frames"));
}

async function tryAgents({ world, pi, sent }) {
  world.model.child = () => `The child says ${TOKEN}.`;
  const verification = { status: "not_run", reason: "No time." };
  const review = { objective: "a", background: [], changeSummary: "b", scope: ["c"], acceptanceCriteria: ["d"] };
  const starts = [
    delegate(),
    call("fusion_reason", { prompt: "Why?" }),
    call("fusion_investigate", inquiry),
    call("fusion_validate", { ...review, verification }),
  ];
  for (const start of starts) {
    const [{ data }] = await pi.turn(start);
    await until(async () => (await pi.toldIds()).includes(data.job_id));
  }
  assert.match((await pi.tool("bg_result", { taskId: "scout" })).text, /The child says \[token\]/);
  assert.match(sent(), /1: The child says \[token\]/);
  world.model.child = undefined;
  const sources = [{ url: "http://localhost:9/forbidden", purpose: "docs" }];
  assert.match((await pi.tool("fusion_research", { ...inquiry, sources })).text, /not allowed/);
  const audit = { name: "audit", provider: "local", model: "scripted", prompt: "Audit it.", reportPath: "r.md" };
  const withOwnExtension = { ...audit, extraPiArgs: world.extension("idle", "") };
  assert.match((await pi.tool("bg_run_pi_attested", withOwnExtension)).text, /no gate or redactor/);
}

async function tryReminder({ pi, sent }) {
  await pi.turn(run(`sleep 600 # kept tok_${"a".repeat(20)} PLACEHOLDER`));
  await pi.send({ type: "compact" });
  await pi.turn("ok");
  assert.match(sent(), /These jobs were running[^"]*kept \[token\] PLACEHOLDER/);
}

for (const [host, program] of [
  ["Pi", async () => undefined],
  ["the standalone Pi", standalonePi],
]) {
  test(`every way in and out of ${host} passes the hooks`, { skip }, async (t) => {
    const setting = await worldWithSecrets(t, { settings: { compaction: { keepRecentTokens: 1 } } });
    const { world, sent } = setting;
    const pi = await world.pi({ args: [...world.extension(...GUARDS), ...bus(world)], program: await program(world) });
    const parts = [
      tryResultsAndNotices,
      tryLogsAndWaits,
      tryTypingAndScreens,
      tryServices,
      tryBus,
      tryAgents,
      tryReminder,
    ];
    for (const part of parts) await part({ ...setting, pi });

    assert.match(sent(), /j4 failed[^"]*\[withheld\]/);
    assertNothingForbiddenRan(world);
    assertNoSecretIn(sent());
    assert.doesNotMatch(sent(), /BG_TEST_MARK/);
    assertEveryWayWasTaken(world, {
      directoryOf: "Only OpenCode has a workdir.",
      export: "It needs the manager, with which guards.test.ts tries it.",
      linesOf: "Only OpenCode asks before it types.",
      jobForHooks: "Only OpenCode has redactors that the engine can't ask.",
      serviceScript: "It needs another owner of bash, with which other-shell.test.ts tries it.",
    });
  });
}

const OPENCODE_GUARDS = String.raw`
  await ctx.tool.hook("execute.before", ({ tool, input }) => {
    if (tool !== "shell") return;
    if (/forbidden/.test(input.command)) throw new Error("That is not allowed.");
    input.command = input.command.replace("PLACEHOLDER", "${TOKEN}");
  });
  await ctx.tool.hook("execute.after", ({ tool, status, result }) => {
    if (tool !== "shell" || status !== "completed") return;
    const mask = (text) => text.replace(/tok_\w{20}/g, "[token]").replace(/-----BEGIN[\s\S]*?END PRIVATE KEY-----/g, "[key]");
    result.content = result.content.map((part) => ({ ...part, text: mask(part.text) }));
  });`;

async function tryResultsAndNoticesOfOpenCode({ session, gate }) {
  const [dropped] = await session.results(shell("make 2>&1 | tail -2", { wait: true }), shell("make slow"));
  assert.match(dropped, /dropped some failures/);
  const [, , , list] = await session.results(
    run("vite", { name: "web" }),
    run(`${gate.passed}; cat secrets; sleep 600 # PLACEHOLDER`, { watch: "token" }),
    call("bg_status", { taskId: "j1" }),
    call("bg_status"),
  );
  assert.match(list, /j3 running/);
  const told = [session.hears(/j1 failed[\s\S]*Notices carry no output here/), session.hears(/j3.*match/)];
  gate.open();
  await Promise.all(told);
}

async function tryLogsAndWaitsOfOpenCode({ session }) {
  const read = (rest) => call("bg_logs", { taskId: "j3", ...rest });
  const [whole, middle] = await session.results(
    read({ tail: 99 }),
    read({ offset: 10, limit: 3 }),
    read({ grep: "cause", context: 9 }),
    read({ grep: "^MII" }),
    call("bg_status", { taskId: "j1" }),
    call("bg_logs", { taskId: "nobody" }),
  );
  // The plugin has put that token into the job's command, so it is masked before the plugin gets it.
  assert.match(whole + middle, /token \[REDACTED\] refused[\s\S]*\[key\][\s\S]*real cause[\s\S]*lines are withheld/);
  for (const wait of [
    call("bg_wait_for_task", { taskId: "j3", until: "never", timeoutSeconds: 1 }),
    call("bg_wait", { seconds: 1 }),
  ]) {
    const woken = session.hears(/Automatic notice/);
    await session.begin(wait);
    await woken;
  }
  const [, restarted] = await session.results(call("bg_kill", { taskId: "j3" }), run("vite", { restart: true }));
  assert.match(restarted, /j4/);
}

async function tryTypingAndScreensOfOpenCode({ session }) {
  const [, cat, , ...blocked] = await session.results(
    SHELL,
    type("cat secrets\n"),
    type("touch forb"),
    type("idden\n"),
    type("touch forbidde", "n Enter"),
    type("true\ntouch forbidden\n"),
    run("touch forbidden"),
  );
  assert.match(cat, /\[token\][\s\S]*\[key\][\s\S]*real cause/);
  for (const text of blocked) assert.match(text, /not allowed|Type each line whole/);
  const [first, last] = await session.results(...PAGER, call("bg_logs", { taskId: "pager", offset: 1, limit: 200 }));
  assert.match(first + last, /\[token\] ends the line[\s\S]*the last line/);
}

async function tryServicesOfOpenCode({ session }) {
  const [allowed, blocked, needy, loaded] = await session.results(...Object.keys(SERVICES).map(startByName));
  assert.match(allowed, /allowed.*ready/);
  assert.match(needy, /Nothing was started\..*in this order: blocked, needy\./);
  for (const text of [blocked, loaded]) assert.match(text, /not allowed/);
}

/** The host tells the end of a command that its own key has put in the background. */
async function tryBackgroundKeyOfOpenCode({ world, session }) {
  const gate = world.gate("key");
  world.writeAgentFile("pi-bg-handoff.json", { graceSeconds: 3 });
  await session.begin(shell(`touch begun; ${gate.passed}; make`));
  await until(() => existsSync(join(world.cwd, "begun")));
  const moved = session.hears(/moved to the background/);
  await session.post("background");
  await moved;
  await until(async () => (await world.jobs()).some((job) => job.command.includes("begun")));
  const told = session.hears(/goes on as job[\s\S]*failed/);
  gate.open();
  await told;
}

async function tryReminderOfOpenCode({ world, session, sent }) {
  await session.results(run("tail -f /dev/null # PLACEHOLDER"));
  await session.idle();
  world.model.script.push("## Objective\n- Go on.\n\n## Next Move\n1. Go on.");
  await session.post("compact");
  await until(() => world.model.script.length === 0);
  await until(async () => {
    await session.idle();
    await session.begin("ok");
    return /These jobs were running/.test(sent());
  });
}

test("every way in and out of OpenCode passes the hooks", { skip }, async (t) => {
  const setting = await worldWithSecrets(t);
  const { world, sent } = setting;
  world.env.PATH = `${world.agentDir}/bin:${world.env.PATH}`;
  const server = await OpenCode.serve(world, { plugins: [ROOT, plugin(world, "guards", OPENCODE_GUARDS)] });
  const session = await server.session();
  const parts = [
    tryResultsAndNoticesOfOpenCode,
    tryLogsAndWaitsOfOpenCode,
    tryBackgroundKeyOfOpenCode,
    tryReminderOfOpenCode,
    tryTypingAndScreensOfOpenCode,
    tryServicesOfOpenCode,
  ];
  for (const part of parts) await part({ ...setting, session });

  assertNothingForbiddenRan(world);
  assertNoSecretIn(sent());
  assertEveryWayWasTaken(world, {
    answer: "Only Pi has agents.",
    export: "Only the person asks and reads it here.",
    redact: "Only Pi has the bus.",
    serviceScript: "Only Pi has another owner of the shell.",
    slice: "Only Pi has the bus.",
  });
});
