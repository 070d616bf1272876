// A project's `.env` is read as its app would read it, and none of its files can exhaust memory or time.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { GUARDS } from "../support/guards.ts";
import { call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import { BINARY, LINUX_ONLY, until, World } from "../support/world.ts";

const FILE = ".pi/pi-bg-handoff.json";
const PRINTS_ENVIRONMENT = "console.log(JSON.stringify(process.env))";

/** Each line with the value that it is to give where python-dotenv and Node differ. */
const LINES = [
  ['ORIGINS=["http://a","http://b"]'],
  ['HOSTS={"host":"db"}'],
  ['SPACED={"a": 1}'],
  ["QUOTE=it's"],
  ["PATTERN=^\\d+$"],
  ["WINDOWS=C:\\tools\\new"],
  ["my-key=1"],
  ["WORDS=hello touch ran # why"],
  ["PASSWORD=pa$$w0rd"],
  ['export NEWLINE="a\\nb"'],
  ["SINGLE='a\\nb $HOME'"],
  ['BLOCK="-----BEGIN\nA=b\n-----END"'],
  ["EMPTY="],
  ["USER=app"],
  ["PORT=:8080"],
  ['TAB="a\\tb"', "a\\tb"],
  ["COLOUR=#fff", "#fff"],
  ["TICKS=`touch ran`", "`touch ran`"],
  // biome-ignore-start lint/suspicious/noTemplateCurlyInString: these are lines of a .env
  ["URL=postgres://${USER}@db", "postgres://app@db"],
  ["DEFAULT=${UNSET:-b}", "b"],
  // biome-ignore-end lint/suspicious/noTemplateCurlyInString: these are lines of a .env
];

test("a service gets the values on which python-dotenv and Node agree", { skip: lacks("dotenv") }, async (t) => {
  const world = await World.for(t, { env: { USER: "login" } });
  world.write(".env", `${LINES.map(([line]) => line).join("\n")}\nno assignment\n`);
  world.write("Procfile", `web: node -e '${PRINTS_ENVIRONMENT}' >seen`);
  const up = await world.cli("up");
  assert.match(
    up.stdout,
    /^web +j1 +done\nLine 23 of \.env is left out.*\nDotenv libraries may differ on line 18 and 2 more/,
  );
  const ours = JSON.parse(world.read("seen"));
  const byPython = JSON.parse((await world.run("dotenv", ["list", "--format=json"])).stdout);
  const byNode = JSON.parse(
    (await world.run(process.execPath, ["--env-file=.env", "-e", PRINTS_ENVIRONMENT], { env: {} })).stdout,
  );
  for (const [line, value] of LINES) {
    const name = /([\w-]+)=/.exec(line)[1];
    assert.equal(byPython[name] === byNode[name], value === undefined, line);
    assert.equal(ours[name], value ?? byPython[name], line);
  }
  assert.ok(!existsSync(join(world.cwd, "ran")));
});

test("a folder named .env is none", async (t) => {
  const world = await World.for(t);
  mkdirSync(join(world.cwd, ".env"));
  world.write("Procfile", "web: true");
  assert.deepEqual(await world.cli("up"), { code: 0, stdout: "web  j1  done\n", stderr: "" });
});

const many = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const service = (fields) => JSON.stringify({ services: { a: "true", b: { command: "true", ...fields } } });
// biome-ignore lint/suspicious/noTemplateCurlyInString: this is a line of a .env
const DOUBLING = { Procfile: "web: true", ".env": `A=x\n${"A=${A}${A}\n".repeat(40)}` };

/** The files, the command that reads them, and what it says. */
const HOSTILE = [
  [DOUBLING, "up", /\.env: line 17: the variables take more than 128 KB/],
  [
    { [FILE]: JSON.stringify({ extraPatterns: many(200, (at) => `\\w{40}${at}`) }) },
    "explain",
    /more than 32 MB together/,
  ],
  [{ [FILE]: `{${many(90, () => `"extraPatterns": ["${"(?=\\\\w{9})".repeat(9)}"]`)}}` }, "explain", /set twice/],
  [{ [FILE]: `{${many(80_000, (at) => `"f${at}":1`)}}` }, "explain", /80000 fields; the limit is 100/],
  [{ [FILE]: service({ after: many(150_000, () => "a") }) }, "up", /after has 150000 names; the limit is 200/],
  [
    {
      [FILE]: JSON.stringify({
        services: Object.fromEntries(many(200, (at) => [`s${at}`, { command: "true", ready: `\\w{60}${at}` }])),
      }),
    },
    "up",
    /ready: the patterns would take more than 32 MB/,
  ],
  [{ [FILE]: service({ env: Object.fromEntries(many(50_000, (at) => [`V${at}`, ""])) }) }, "up", /50000 variables/],
  [{ [FILE]: JSON.stringify({ extraPatterns: many(100, () => "(?i)[\\s\\S]".repeat(500)) }) }, "explain", /32 MB/],
  [{ [FILE]: JSON.stringify({ extraPatterns: [`(?i)[${"\\p{Any}".repeat(1100)}]`] }) }, "explain", /32 MB/],
  [{ [FILE]: `{"services": ${"[".repeat(500_000)}` }, "up", /not valid JSON/],
  [{ Procfile: many(70_000, (at) => `s${at}: true`).join("\n") }, "up", /70000 services; the limit is 200/],
  [
    { "../agent/pi-bg-handoff.json": JSON.stringify({ extraPatterns: many(20_000, (at) => `\\w+${at}`) }) },
    "explain",
    /20000 patterns; the limit is 1000/,
  ],
];

test("past a limit a file is refused, within 200 MB and 3 s of CPU time", { skip: lacks("prlimit") }, async (t) => {
  for (const [files, command, refusal] of HOSTILE) {
    const world = await World.for(t);
    for (const [name, text] of Object.entries(files)) world.write(name, text);
    const args = command === "explain" ? [command, "make"] : [command];
    const { code, stderr } = await world.run("prlimit", [`--data=${200 << 20}`, "--cpu=3", BINARY, ...args]);
    assert.match(stderr, refusal);
    assert.equal(code, command === "up" ? 1 : 0);
  }
});

async function peakMegabytes(pi) {
  const status = readFileSync(`/proc/${await pi.engine()}/status`, "utf8");
  return Number(/VmHWM:\s+(\d+)/.exec(status)[1]) / 1024;
}

test(".env is not read until a service is asked for", LINUX_ONLY, async (t) => {
  const world = await World.for(t);
  for (const [name, text] of Object.entries(DOUBLING)) world.write(name, text);
  const pi = await world.pi();
  await pi.bash("true");
  assert.equal(world.model.timesSent("with only its name: web."), 1);
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /more than 128 KB/);
  assert.ok((await peakMegabytes(pi)) < 100);
});

test("beside a redactor, a search of 150 MB in long lines takes under 100 MB", LINUX_ONLY, async (t) => {
  const world = await World.for(t, { config: { policy: "silent" } });
  writeFileSync(join(world.cwd, "line"), `${"filler ".repeat(2140)}tok_s3cret0123456789abcd`);
  const pi = await world.pi({ args: world.extension(...GUARDS) });
  await pi.tool("bg_run", { command: 'yes "$(cat line)" | head -10000; sleep 600' });
  await until(async () => (await world.jobs())[0].lines === 10_000);
  const [{ data }] = await pi.turn(call("bg_logs", { taskId: "j1", grep: "tok", tail: 1 }));
  assert.deepEqual([data.matches, data.output.endsWith("filler [token]")], [10_000, true]);
  const peak = await peakMegabytes(pi);
  assert.ok(peak < 100, `${peak} MB`);
});

test("beside a hook on requests, a search keeps no more long lines than it can show", LINUX_ONLY, async (t) => {
  const world = await World.for(t, { config: { policy: "silent" } });
  writeFileSync(join(world.cwd, "line"), "filler ".repeat(4300));
  const pi = await world.pi({ args: world.extension("looks", 'pi.on("context", () => {});') });
  await pi.tool("bg_run", { command: 'yes "$(cat line)" | head -5000; sleep 600' });
  await until(async () => (await world.jobs())[0].lines === 5000);
  const [first] = await pi.turn(call("bg_logs", { taskId: "j1", grep: "filler", limit: 5000 }));
  const [last] = await pi.turn(call("bg_logs", { taskId: "j1", grep: "filler", tail: 5000 }));
  assert.match(first.data.output, /^\[line 1\]\n(filler ){4299}/);
  assert.match(last.data.output, /^\[line 5000\]\n(filler ){4299}/);
  const peak = await peakMegabytes(pi);
  assert.ok(peak < 100, `${peak} MB`);
});
