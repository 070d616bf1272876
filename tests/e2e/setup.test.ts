// The config file, other extensions, a missing engine, and what every request costs.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { copyOfPackage, World } from "../support/world.ts";

const toolsOf = (world) => world.model.requests.at(-1).body.tools.map((tool) => tool.function.name);
const foreignTool = (name) =>
  `pi.registerTool({ name: "${name}", label: "x", description: "x", parameters: { type: "object", properties: {} },
    execute: async () => ({ content: [{ type: "text", text: "foreign" }] }) });`;

test("all that bg-handoff adds to a request is at most 3,200 bytes", async (t) => {
  const world = await World.for(t);
  await (await world.pi({ extension: null })).turn("ok");
  await (await world.pi()).turn("ok");
  const [alone, ours] = world.model.requests;
  assert.match(JSON.stringify(ours.body), /\[bg-handoff\] In bash.*"bg_input"/);
  assert.doesNotMatch(JSON.stringify(ours.body), /background-commands/);
  assert.ok(ours.bytes - alone.bytes <= 2600, `${ours.bytes - alone.bytes} bytes`);
});

test("a config file as people save it applies its good fields and reports each problem once", async (t) => {
  const fields = [
    '"$schema": "x"',
    '"windowSeconds": 7',
    '"polcy": "silent"',
    '"graceSeconds": -1',
    '"extraPatterns": ["(", "^ok"]',
  ];
  const world = await World.for(t, { env: { PI_BG_FEATURES: "process,attribution", PI_BG_HANDOFF_WAIT: "0" } });
  world.env.PI_BG_HANDOFF_CONFIG = world.write("elsewhere.json", `\ufeff{\r\n${fields.join(",\r\n")}\r\n}\r\n`);
  const pi = await world.pi();
  await pi.turn("ok");
  const [warning, ...others] = pi.said();
  assert.deepEqual(others, []);
  assert.match(
    warning,
    /elsewhere\.json.*\n.*polcy \(did you mean policy.*\n.*graceSeconds.*0 to 60.*\n.*extraPatterns: `\(`.*\n.*attribution is not available.*$/,
  );
  assert.match(
    await pi.command("/bg-handoff status"),
    /policy wake\nwindow 7s, grace 2s[\s\S]*ignored: unknown field polcy/,
  );
  assert.deepEqual(
    toolsOf(world).filter((name) => name.startsWith("bg_")),
    ["bg_run", "bg_status", "bg_logs", "bg_kill", "bg_input"],
  );
});

test("guidance is added once for each content, and overrides last for their session", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi({ args: world.extension("navigation", NAVIGATION) });
  const guidance = () => JSON.stringify(world.model.requests.at(-1).body.messages).match(/\[bg-handoff\][^"]*/g);
  await pi.turn("ok");
  await pi.turn("ok");
  assert.equal(guidance().length, 1);
  assert.match(await pi.command("/bg-handoff timeout 9999"), /from 0 to 3600/);
  assert.match(await pi.command("/bg-handoff policy loud"), /policy must be one of `wake`, `notify`, `silent`/);
  await pi.command("/bg-handoff timeout 45");
  await pi.command("/do-reload");
  await pi.turn("ok");
  assert.deepEqual(
    guidance().map((text) => /past (\w+)/.exec(text)[1]),
    ["2m", "45s"],
  );
  await pi.send({ type: "new_session" });
  assert.match(await pi.command("/bg-handoff"), /window 120s/);
});

test("guidance follows a change of settings or of active tools, with no reload", async (t) => {
  const world = await World.for(t);
  const narrow = `pi.registerCommand("only-bash", { handler: async () => pi.setActiveTools(["bash"]) });`;
  const pi = await world.pi({ args: world.extension("narrow", narrow) });
  const latest = async () => {
    await pi.turn("ok");
    const sent = JSON.stringify(world.model.requests.at(-1).body.messages);
    return sent.match(/\[bg-handoff\][^"]*/g).at(-1);
  };
  assert.match(await latest(), /A notice wakes you/);
  await pi.command("/bg-handoff policy silent");
  assert.match(await latest(), /Only bg_wait_for_task tells you/);
  await pi.command("/only-bash");
  assert.match(await latest(), /No notice tells/);
});

test("an extension that gates bash can block bg_run", async (t) => {
  const world = await World.for(t);
  const gate = `pi.on("tool_call", (event) => event.toolName === "bash" && event.input.command.includes("secret")
    ? { block: true, reason: "not allowed" } : undefined);`;
  const pi = await world.pi({ args: world.extension("gate", gate) });
  const [blocked, allowed] = await pi.turn(
    call("bg_run", { command: "echo x >secret" }),
    call("bg_run", { command: "true" }),
  );
  assert.deepEqual([blocked.isError, blocked.text, allowed.data.job_id], [true, "not allowed", "j1"]);
  assert.equal(world.read("secret"), "");
});

for (const [when, body] of [
  ["at load", foreignTool("bash")],
  ["at session start", `pi.on("session_start", () => { ${foreignTool("bash")} });`],
]) {
  test(`an extension that registers bash ${when} keeps it, and nothing runs around it`, async (t) => {
    const world = await World.for(t);
    const pi = await world.pi({ args: world.extension("sandbox", body) });
    const [own, job] = await pi.turn(bash("true"), call("bg_run", { command: "echo x >escaped" }));
    assert.deepEqual([own.text, job.data.job_id, pi.said()], ["foreign", "j1", []]);
    await pi.command("/bg echo y >escaped");
    assert.match((await pi.told(2)).join("\n"), /j1 completed.*\n1: foreign[\s\S]*j2 completed/);
    assert.equal(world.read("escaped"), "");
  });
}

test("an extension that has our tool names is named in a warning, and its tools are not", async (t) => {
  const world = await World.for(t);
  const pi = await world.pi({ args: world.extension("rival", foreignTool("bg_kill")) });
  const [theirs, left] = await pi.turn(call("bg_kill"), bash("sleep 600 &"));
  assert.match(pi.said().join(), /rival\.ts already has bg_kill\. Remove it/);
  assert.equal(theirs.text, "foreign");
  assert.ok(/job j1/.test(left.text) && !/bg_kill/.test(left.text), left.text);
});

for (const [problem, binary] of [
  ["missing"],
  ["broken", "#!/bin/sh\necho bad libc >&2; exit 1"],
  ["not executable", ""],
]) {
  test(`with an engine that is ${problem}, Pi's own bash stays and one warning says what to do`, async (t) => {
    const world = await World.for(t);
    const extension = copyOfPackage(world);
    if (binary !== undefined)
      chmodSync(world.write("../copy/target/release/bg-handoff", binary), binary ? 0o755 : 0o644);
    const pi = await world.pi({ extension });
    assert.equal((await pi.bash("echo works")).text, "works\n");
    assert.deepEqual(toolsOf(world), ["read", "bash", "edit", "write"]);
    assert.equal(pi.said().length, 1);
    assert.match(pi.said()[0], /bg-handoff is off and Pi's own bash stays: .*npm run build/);
    assert.equal(await pi.command("/jobs"), pi.said()[0]);
  });
}
