// A second extension, over the event bus.
import assert from "node:assert/strict";
import { test } from "node:test";
import { call } from "../support/model.ts";
import { NAVIGATION } from "../support/pi.ts";
import { until, World } from "../support/world.ts";

const CLIENT = `
  for (const kind of ["response", "terminal"])
    pi.events.on(\`pi-background-tasks:\${kind}:v1\`, (frame) => appendFileSync("frames", JSON.stringify(frame) + "\\n"));
  pi.registerCommand("emit", { handler: async (json) => pi.events.emit("pi-background-tasks:request:v1", JSON.parse(json)) });
  ${NAVIGATION}`;
const REQUEST = "pi-background-tasks.extension-request.v1";
const job = (command, rest) => ({
  name: "build",
  command,
  isAgent: false,
  notifyOnCompletion: true,
  triggerOnCompletion: true,
  ...rest,
});

async function start(t, more = () => [], config = undefined) {
  const world = await World.for(t, { config });
  const client = world.extension("client", CLIENT, 'import { appendFileSync } from "node:fs";');
  const pi = await world.pi({ args: [...client, ...more(world)] });
  const frames = () =>
    world
      .read("frames")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const emit = async (frame) => {
    const before = frames().length;
    await pi.command(`/emit ${JSON.stringify(frame)}`);
    return until(() =>
      frames()
        .slice(before)
        .find((it) => "ok" in it),
    );
  };
  let ids = 0;
  const ask = (operation, payload = {}) =>
    emit({ schema_version: REQUEST, request_id: `r${++ids}`, operation, payload });
  const endings = () => frames().flatMap((frame) => (frame.schema_version.includes("terminal") ? frame.task : []));
  return { world, pi, frames, emit, ask, endings };
}

test("it runs, reads and stops a job, and hears of each ending once", async (t) => {
  const { world, pi, frames, ask, endings } = await start(t);
  assert.deepEqual(await ask("capabilities"), {
    schema_version: "pi-background-tasks.extension-response.v1",
    request_id: "r1",
    operation: "capabilities",
    ok: true,
    result: {
      api_version: 1,
      run: true,
      run_is_agent: true,
      run_completion_trigger: true,
      status: true,
      logs: true,
      logs_bounded: true,
      kill: true,
    },
  });
  const command = "printf 'one\\n\\033[1mtwo\\n'\nsleep 600";
  const { result: task } = await ask(
    "run",
    job(command, { isAgent: true, triggerOnCompletion: false, timeoutSeconds: 90 }),
  );
  const { pid, startTime, outputPath, bytesWritten: _, ...rest } = task;
  const told = { notified: false, notifyOnCompletion: true, triggerOnCompletion: false };
  assert.deepEqual(rest, {
    id: "j1",
    name: "build",
    command,
    cwd: world.cwd,
    status: "running",
    isAgent: true,
    timeoutSeconds: 90,
    ...told,
  });
  assert.ok(pid > 1 && Math.abs(Date.now() - startTime) < 60_000 && outputPath.endsWith("j1/output.log"));
  await pi.command("/do-reload");
  await until(async () => (await ask("logs", { taskId: "j1" })).result.text === "one\ntwo\n");
  const { task: read, ...head } = (await ask("logs", { taskId: "j1", maxBytes: 3, tail: false })).result;
  assert.deepEqual(
    [head, read.bytesWritten],
    [{ path: outputPath, text: "one", bytesRead: 3, truncated: true, tail: false }, 12],
  );
  assert.match(await pi.command("/logs build 4"), /^two\n\[Full output: /);

  await pi.turn(call("bg_run", { command: "true", after: "j1" }));
  assert.deepEqual(
    (await ask("status")).result.tasks.map((it) => it.status),
    ["running", "running"],
  );
  assert.match((await ask("kill", { taskId: "j1" })).result.message, /^j1/);
  await pi.told();
  await ask("run", job("exit 3", { notifyOnCompletion: false }));
  await until(() => endings().length === 3);
  await pi.turn("ok");
  await pi.command("/do-reload");
  await ask("status");
  assert.deepEqual(
    endings()
      .map((it) => `${it.id} ${it.status} ${it.exitCode}`)
      .sort(),
    ["j1 killed undefined", "j2 failed undefined", "j3 failed 3"],
  );
  const place = (matches) => frames().findIndex(matches) + 1 || assert.fail(`no frame with ${matches}`);
  assert.ok(place((it) => it.result?.id === "j3") < place((it) => it.task?.id === "j3"));
  assert.ok(place((it) => it.operation === "kill") < place((it) => it.task?.id === "j1"));
  assert.deepEqual((await pi.toldIds()).sort(), ["j1", "j2"]);
});

test("a malformed request says why, and starts nothing", async (t) => {
  const { world, emit, ask } = await start(t);
  const again = { schema_version: REQUEST, request_id: "r1", operation: "run", payload: job("touch ran") };
  for (const [reply, error] of [
    [await ask("pause"), /operation must be one of/],
    [await ask("run", { ...job("touch ran"), isAgent: "no" }), /isAgent must be a boolean/],
    [await ask("run", job(" ")), /command must be a text/],
    [await ask("run", job("touch ran", { cwd: "/" })), /unknown field cwd/],
    [await ask("status", null), /payload must be an object/],
    [await ask("kill", { taskId: "j9" }), /There is no job "j9"/],
    [await emit({ ...again, request_id: "r2" }), /used before/],
    [await emit({ ...again, schema_version: "v2" }), /schema_version/],
    [await emit(null), /schema_version/],
  ]) {
    assert.deepEqual([reply.ok, error.test(reply.error)], [false, true], reply.error);
  }
  assert.deepEqual(await world.jobs(), []);
});

test("where another extension owns bash, that runs what the bus asks for", async (t) => {
  const sandbox = `pi.registerTool({ name: "bash", label: "bash", description: "Boxed", parameters: { type: "object" },
    execute: async () => ({ content: [{ type: "text", text: "boxed" }] }) });`;
  const { world, ask, endings } = await start(t, (world) => world.extension("sandbox", sandbox));
  await ask("run", job("echo x >escaped"));
  await until(() => endings().length);
  assert.deepEqual([(await ask("logs", { taskId: "j1" })).result.text, world.read("escaped")], ["boxed", ""]);
});

test("each of many quick jobs has one terminal event, through pruning and a reload", async (t) => {
  const burst = `pi.registerCommand("burst", { handler: async (from) => {
    for (let at = Number(from); at < Number(from) + 100; at++) pi.events.emit("pi-background-tasks:request:v1", {
      schema_version: "${REQUEST}", request_id: \`b\${at}\`, operation: "run",
      payload: { name: "quick", command: \`true \${at}\`, isAgent: false, notifyOnCompletion: false, triggerOnCompletion: false },
    });
  } });`;
  const { pi, frames, endings } = await start(t, (world) => world.extension("burst", burst), { keepJobs: 1 });
  for (const from of [0, 100]) {
    await pi.command(`/burst ${from}`);
    await until(() => frames().filter((frame) => "ok" in frame).length === from + 100);
    assert.deepEqual(
      frames().flatMap((frame) => frame.error ?? []),
      [],
    );
    await pi.command("/do-reload");
  }
  await until(() => endings().length >= 200);
  await pi.turn("ok");
  assert.deepEqual([endings().length, new Set(endings().map((task) => task.id)).size], [200, 200]);
});
