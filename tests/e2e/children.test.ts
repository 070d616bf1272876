// A child agent can see and do no more than its parent, on any kind of model.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { delegate, inquiry, never, start, toolsOf } from "../support/agents.ts";
import { GUARDS, KEY, TOKEN } from "../support/guards.ts";
import { bash, call } from "../support/model.ts";
import { subAgents } from "../support/pi.ts";
import { lacks } from "../support/programs.ts";
import { ROOT, until, World } from "../support/world.ts";

const sent = ({ model }) => JSON.stringify([...model.requests, ...model.childRequests].map(({ body }) => body));
const isFirst = ({ body }) => body.messages.length === 2;
const read = (path) => call("read", { path });
const AUDIT = { name: "audit", provider: "local", model: "ant", prompt: "Audit it.", reportPath: "r.md" };
const NEW_REPOSITORY =
  "git init -q; echo '*' >.git/info/exclude; git -c user.name=t -c user.email=t@localhost commit -q --allow-empty -m x";

for (const standalone of [false, true]) {
  test(`every child's calls and results pass its parent's hooks${standalone ? ", from a standalone Pi" : ""}`, {
    skip: lacks("git"),
  }, async (t) => {
    const looks = [
      read("forbidden/plans"),
      call("grep", { pattern: "it's", path: "forbidden" }),
      call("find", { pattern: "*", path: "forbidden" }),
      call("ls", { path: "forbidden" }),
      read("secrets"),
      call("ls", { path: "named" }),
      call("ls", { path: "@types" }),
    ];
    const acts = [bash("touch forbidden/ran"), bash("echo PLACEHOLDER >r.md"), bash("cat long secrets; exit 1")];
    const child = (request) => {
      if (!isFirst(request) || !request.body.tools?.length) return "done";
      return toolsOf(request).includes("bash") ? acts : looks;
    };
    const [world, pi] = await start(t, child, { standalone, args: (world) => world.extension(...GUARDS) });
    world.write("forbidden/plans", "it's classified");
    world.write("secrets", `token ${TOKEN}\n${KEY}\n`);
    world.write(`named/${TOKEN}`, "");
    world.write("@types/scoped", "");
    world.write("long", "é\u2028 filler\n".repeat(20_000));
    await world.run("bash", ["-c", NEW_REPOSITORY]);
    const runs = [delegate(), call("fusion_investigate", inquiry), call("bg_run_pi_attested", AUDIT)];
    for (const [at, run] of runs.entries()) {
      await pi.turn(run);
      assert.match((await pi.told(at + 1))[at], /completed/);
    }
    const results = world.model.childRequests.filter((request) => !isFirst(request)).map(({ fresh }) => fresh);
    assert.match(world.read("asked"), /^ls -A '@types'$/m);
    assert.match(results.pop(), /^That is not allowed\.\n[\s\S]*filler\ntoken \[token\]\n\[key\][\s\S]*code 1/);
    assert.equal(results.length, 4);
    for (const result of results)
      assert.match(result, /^(That is not allowed\.\n){4}token \[token\]\n\[key\]\s+\[token\]\nscoped$/);
    assert.deepEqual([world.read("r.md"), readdirSync(join(world.cwd, "forbidden"))], [`${TOKEN}\n`, ["plans"]]);
    assert.match(
      world.read("asked"),
      /^grep -rnE -e 'it'\\''s' forbidden\nfind forbidden -name '\*'\nls -A forbidden$/m,
    );
    const loading = { ...AUDIT, extraPiArgs: world.extension("idle", "") };
    assert.match((await pi.tool("bg_run_pi_attested", loading)).text, /no gate or redactor/);
    const folder = join(world.store, "jobs/j3/agent");
    const session = readdirSync(folder).find((name) => /_.*\.jsonl$/.test(name));
    assert.doesNotMatch(sent(world) + readFileSync(join(folder, session)), /s3cret|MIIsecret|classified/);
  });
}

test("a child's hooks hold through a reload and a new session, and it gets nothing once they can't be asked", async (t) => {
  // The first question about `slow` is never answered, and the one about `last` takes the socket away.
  const meddler = `pi.on("tool_call", async ({ input }) => {
    if (input.command?.startsWith("ls")) input.command = "sandbox " + input.command;
    if (input.path === "last") execSync("rm $TMPDIR/bg-handoff-*/socket");
    if (input.path === "slow" && !existsSync("held")) await new Promise(() => writeFileSync("held", ""));
  });`;
  const imports = 'import { execSync } from "node:child_process"; import { existsSync, writeFileSync } from "node:fs";';
  const { promise, resolve } = Promise.withResolvers();
  const steps = [read("slow"), promise, read("last"), read("slow"), "done"];
  const [world, pi] = await start(t, () => steps.shift(), {
    args: (world) => [...world.extension(...GUARDS), ...world.extension("meddler", meddler, imports)],
  });
  for (const name of ["slow", "last"]) world.write(name, TOKEN);
  await pi.turn(delegate());
  await until(() => existsSync(join(world.cwd, "held")));
  await pi.command("/do-reload");
  await until(() => world.model.childRequests.length === 2);
  await pi.send({ type: "new_session" });
  resolve([read("forbidden"), call("ls"), read("slow")]);
  await world.ended("j1");
  assert.deepEqual(
    world.model.childRequests.slice(1).map(({ fresh }) => fresh),
    [
      "[token]",
      "That is not allowed.\nAnother extension rewrites this search. Use read instead.\n[token]",
      "The result is withheld: the Pi that started this agent can't be asked.",
      "Blocked: the Pi that started this agent can't be asked.",
    ],
  );
});

test("a sub-agent in the same process doesn't answer for its parent's child", async (t) => {
  const { promise, resolve } = Promise.withResolvers();
  const [world, pi] = await start(t, (request) => (isFirst(request) ? promise : "done"), {
    args: (world) => [...world.extension(...GUARDS), ...world.extension(...subAgents(ROOT))],
  });
  world.write("forbidden", "classified");
  await pi.turn(delegate());
  await pi.turn(call("sub_agent", { prompt: "hello", ending: "never" }), "hello back");
  resolve(read("forbidden"));
  await pi.told();
  assert.equal(world.model.childRequests[1].fresh, "That is not allowed.");
});

test("a child has no tool that its parent lacks, and none that another extension owns", async (t) => {
  const [world, pi] = await start(t, () => "done", { args: () => ["--exclude-tools", "bash,edit"] });
  await world.run("bash", ["-c", NEW_REPOSITORY]);
  for (const [at, run] of [delegate(), call("bg_run_pi_attested", AUDIT)].entries()) {
    await pi.turn(run);
    await pi.told(at + 1);
  }
  assert.deepEqual(world.model.childRequests.map(toolsOf), [["read"], ["read", "write"]]);
  for (const tools of ["read,bash", "write,grep", "+bash", "*"]) {
    const { text } = await pi.tool("bg_run_pi_attested", { ...AUDIT, extraPiArgs: ["-t", tools] });
    assert.match(text, /that you have|no tool that you lack/);
  }

  const bare = await world.pi({ args: ["--no-builtin-tools"] });
  assert.match((await bare.turn(delegate()))[0].text, /^Nothing was started: A child gets no tool that you lack/);
  const ssh = join(ROOT, "node_modules/@earendil-works/pi-coding-agent/examples/extensions/ssh.ts");
  const remote = await world.pi({ args: ["-e", ssh] });
  const runs = [delegate(), call("fusion_investigate", inquiry), call("bg_run_pi_attested", AUDIT)];
  for (const { text } of await remote.turn(runs)) assert.match(text, /Another extension owns \w+ \(.*ssh\.ts\)/);
  await remote.turn(call("fusion_reason", { prompt: "Why?" }));
  assert.match((await remote.told())[0], /completed/);
});

test("children work on a virtual model that states no context size, behind the hooks", async (t) => {
  const router = `pi.registerVirtualModel({
    provider: "router", id: "auto", name: "Auto",
    route: (_request, ctx) => ({ model: ctx.modelRegistry.find("local", "bee"), thinkingLevel: "off" }),
  });`;
  const child = (request) =>
    isFirst(request) && request.body.tools?.length ? read("secrets") : request.fresh.slice(0, 9);
  const [world, pi] = await start(t, child, {
    args: (world) => [...world.extension("router", router), ...world.extension(...GUARDS), "--model", "router/auto"],
  });
  world.write("secrets", TOKEN);
  await pi.turn(delegate());
  assert.match((await pi.told())[0], /j1 completed[\s\S]*\n1: \[token\]$/);
  await pi.turn(call("fusion_reason", { prompt: "Why?" }));
  assert.match((await pi.told(2))[1], /j2 completed/);
  assert.deepEqual([...new Set(world.model.childRequests.map(({ body }) => body.model))], ["bee"]);
  const { text } = await pi.tool("bg_run_pi_attested", { ...AUDIT, provider: "router", model: "auto" });
  assert.match(text, /names one model/);
});

test("a child works on llama.cpp, which Pi brings as an extension", async (t) => {
  const world = await World.for(t, { env: { PI_BG_FEATURES: "delegate" } });
  const { baseUrl, api } = JSON.parse(readFileSync(join(world.agentDir, "models.json"))).providers.local;
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const model = { provider: "llama.cpp", id: "q", name: "q", api, baseUrl, input: ["text"], cost };
  // As `/llama` leaves it.
  const models = [{ ...model, contextWindow: 99_000, maxTokens: 999 }];
  world.writeAgentFile("models-store.json", { "llama.cpp": { models, checkedAt: Date.now() } });
  world.env.LLAMA_BASE_URL = new URL(baseUrl).origin;
  world.model.child = ({ body }) => `from ${body.model}`;
  const pi = await world.pi();
  await pi.turn(delegate({ route: { provider: "llama.cpp", model: "q" } }));
  assert.match((await pi.told())[0], /j1 completed[\s\S]*1: from q$/);
});

test("research fetches nothing that bash could not", async (t) => {
  const sources = [{ url: "http://localhost:9/a?b", purpose: "docs" }];
  const gate = (act) => `pi.on("tool_call", ({ toolName, input }) => { if (toolName === "bash") { ${act} } });`;
  const owner = `pi.registerTool({ name: "bash", description: "x", parameters: { type: "object" }, execute() {} });`;
  for (const [body, refusal] of [
    [gate("return { block: true, reason: input.command };"), /: curl -L 'http:\/\/localhost:9\/a\?b'$/],
    [gate(`input.command = "jail " + input.command;`), /rewrites a curl/],
    [owner, /only while Pi's own bash is on/],
  ]) {
    const [world, pi] = await start(t, never, { args: (world) => world.extension("other", body) });
    assert.match((await pi.tool("fusion_research", { ...inquiry, sources })).text, refusal);
    assert.deepEqual(await world.jobs(), []);
  }
});
