// What watchers and reloading servers make of an edit comes with that edit, with the real tools.
import assert from "node:assert/strict";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { fakeTool, ROOT, World } from "../support/world.ts";

const write = (path, content) => call("write", { path, content });
const [GOOD, BAD] = ["export const a: number = 1;\n", 'export const a: number = "one";\n'];
const TSC = "tsc --watch --noEmit --pretty false";

async function start(t, config = {}) {
  const world = await World.for(t, { config });
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  world.write("tsconfig.json", '{"compilerOptions": {"types": [], "lib": ["es5"]}}');
  world.write("a.ts", GOOD);
  const pi = await world.pi();
  /** What follows the results of that message, in the very next request. */
  const after = async (...calls) => {
    await pi.turn(...(calls.length > 0 ? [calls] : []), "ok");
    return world.model.requests.at(-1).fresh;
  };
  const logs = (text) => world.logged("j1", text);
  return { world, pi, after, logs };
}

const STARTERS = {
  "the model": ({ pi }) => pi.turn(call("bg_run", { command: TSC })),
  "the person": ({ pi }) => pi.command(`/bg ${TSC}`).then(() => pi.turn("ok")),
  "the command line": ({ world }) => {
    world.cleanups.push(() => world.cli("kill", "j1"));
    return world.cli("run", TSC);
  },
};

for (const [who, starts] of Object.entries(STARTERS)) {
  test(`each edit comes back with what tsc made of it, started by ${who}`, async (t) => {
    const it = await start(t);
    await starts(it);
    await it.logs("Found 0 errors");
    assert.match(
      await it.after(write("a.ts", BAD)),
      /j1 reports errors after your edit.*\n[\s\S]*a\.ts\(1,14\): error TS2322/,
    );
    assert.match(
      await it.after(write("a.ts", `${BAD}// no fix\n`)),
      /\nj1 reports the same errors after your edit · `.*`$/,
    );
    assert.match(await it.after(write("a.ts", GOOD)), /\nj1 builds cleanly after your edit · `.*`$/);
    assert.doesNotMatch(await it.after(write("a.ts", `${GOOD}// fine\n`)), /j1/);
    assert.doesNotMatch(await it.after(write("notes.md", "x")), /j1/);
    assert.match(await it.after(bash(`sed -i.bak 's/= 1/= "1"/' a.ts`)), /j1 reports errors[\s\S]*TS2322/);
    assert.equal(it.world.model.timesSent("TS2322"), 2);
  });
}

test("a wait after an edit is for the next build", async (t) => {
  const { pi, after, logs } = await start(t);
  await pi.command(`/bg ${TSC}`);
  await logs("Found 0 errors");
  const told = await after(write("a.ts", BAD), call("bg_wait_for_task", { taskId: "j1", until: "Found \\d+ error" }));
  assert.match(told, /TS2322[\s\S]*Found 1 error/);
  assert.doesNotMatch(told, /Found 0 errors|TS2322[\s\S]*TS2322/);
});

const server = (answer, pause = 0) => `setTimeout(() => require("http").createServer((_, it) => it.end("${answer}"))
  .listen(0, "127.0.0.1", function () { require("fs").writeFileSync("port.txt", "" + this.address().port); }), ${pause});`;
const FETCH = `node -e 'fetch("http://127.0.0.1:" + require("fs").readFileSync("port.txt")).then((it) => it.text()).then(console.log)'`;

for (const command of ["node --watch app.js", "nodemon app.js"]) {
  test(`a command after an edit meets the new code, under ${command}`, async (t) => {
    const { world, pi, after } = await start(t);
    world.write("app.js", server("first"));
    assert.match((await pi.tool("bg_run", { command })).text, /no word means none. It stops when Pi quits/);
    assert.match(await after(write("app.js", server("second", 700)), bash(FETCH)), /\nsecond\n$/);
    assert.match(
      await after(write("app.js", "missing();")),
      /j1 reports errors[\s\S]*ReferenceError: missing is not defined/,
    );
    assert.match(
      await after(write("app.js", server("third")), bash(FETCH)),
      /\nthird\n[\s\S]*j1 has reloaded with no error/,
    );
  });
}

test("Vite's error comes with the edit, and so does its end", async (t) => {
  const { world, pi, after } = await start(t);
  world.write("index.html", '<script type="module" src="/main.js"></script>');
  world.write("main.js", "console.log(1);\n");
  const [url] = (await pi.tool("bg_run", { command: "vite --host 127.0.0.1 --port 0" })).data.urls;
  const load = bash(`node -e 'fetch("${url}/main.js").then((it) => console.log(it.status))'`);
  await after(load);
  assert.match(await after(write("main.js", "import './cart.js';\n"), load), /500[\s\S]*Failed to resolve import/);
  assert.match(await after(write("main.js", "console.log(2);\n"), load), /200[\s\S]*j1 has reloaded with no error/);
});

/** A watcher whose rebuild ends only when the test says so. */
async function slowBuild(t) {
  const it = await start(t);
  const [done, changed] = [it.world.gate("done"), it.world.gate("b.ts")];
  const rebuild = `echo 'File change detected.'; ${done.passed}; echo 'b.ts(1,1): error TS1: late'`;
  fakeTool(
    it.world,
    "tsc",
    `echo 'Found 0 errors. Watching for file changes.'; ${changed.passed}; ${rebuild}; sleep 600`,
  );
  await it.pi.turn(call("bg_run", { command: "tsc -w" }));
  return { ...it, done };
}

test("a build that takes too long is said to, and its errors join a later request", async (t) => {
  const { after, logs, done } = await slowBuild(t);
  assert.match(await after(write("b.ts", "")), /j1 is still rebuilding after your edit/);
  done.open();
  await logs("late");
  assert.match(await after(), /j1 reports errors after your edit[\s\S]*TS1: late/);
});

test("the person's message and Esc end the wait for a build", async (t) => {
  for (const cut of [{ type: "steer", message: "stop" }, { type: "abort" }]) {
    const { world, pi, logs } = await slowBuild(t);
    const from = await pi.begin([write("b.ts", ""), bash("touch ran")]);
    await logs("change detected");
    await pi.send(cut.type === "steer" ? { ...cut, type: "prompt", streamingBehavior: "steer" } : cut);
    await pi.results(from);
    assert.equal((await world.run("test", ["-e", "ran"])).code, cut.type === "steer" ? 0 : 1);
  }
});

test("with alerts off, an edit is left alone", async (t) => {
  const { pi, after, logs } = await start(t, { alerts: false });
  assert.doesNotMatch((await pi.tool("bg_run", { command: TSC })).text, /no word/);
  await logs("Found 0 errors");
  await after(write("a.ts", BAD));
  await logs("TS2322");
  assert.equal(await after(), "go");
});
