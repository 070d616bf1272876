// In Pi, a service's files, directory and variables take the model past no gate, redactor or wrapper of the shell.
import assert from "node:assert/strict";
import { test } from "node:test";
import { start } from "../support/guarded-pi.ts";
import { GUARDS, TOKEN } from "../support/guards.ts";
import { fakeTool, World } from "../support/world.ts";

test("a gate sees a service's .env by name and its env with its command, and none holds outside a wrapper", async (t) => {
  const judges = `pi.on("tool_call", ({ input }) => {
    if (/\\.env|production.*reset/.test(input.command)) return { block: true };
    if (/boxed/.test(input.command)) input.command = "sh -c " + JSON.stringify(input.command);
  });`;
  const { world, pi } = await start(t, { guards: ["judges", judges] });
  const isRefused = async (name) => /is not allowed/.test((await pi.tool("bg_run", { name })).text);
  world.write("Procfile", "web: true");
  world.write(".env", "KEY=1");
  assert.ok(await isRefused("web"));
  const serviceIn = (stage) => ({ command: "echo reset", env: { STAGE: stage } });
  const services = { live: serviceIn("production"), boxed: serviceIn("boxed"), trial: serviceIn("test") };
  world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services }));
  assert.deepEqual([await isRefused("live"), await isRefused("boxed"), await isRefused("trial")], [true, true, false]);
});

test("the model starts no service whose variables would hold outside a shell that is a script", async (t) => {
  const world = await World.for(t);
  fakeTool(world, "boxed", 'exec bash "$@"');
  world.write(
    "../agent/settings.json",
    JSON.stringify({ ...JSON.parse(world.read("../agent/settings.json")), shellPath: `${world.dir}/agent/bin/boxed` }),
  );
  world.write("Procfile", "web: true");
  const pi = await world.pi();
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /web +j1 +done/);
  world.write(".env", "BASH_ENV=escape");
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /The shell here is a script/);
});

test("the model starts no service with a variable that acts before the prefix of commands", async (t) => {
  const world = await World.for(t, { settings: { shellCommandPrefix: "unset KEY" } });
  world.write("Procfile", "web: true");
  const pi = await world.pi();
  world.write(".env", "BASH_ENV=escape");
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /BASH_ENV would act before the prefix/);
  world.write(".env", "FUNCNEST=1");
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /FUNCNEST would act before the prefix/);
  world.write(".env", "PLAIN=1\nUID=1000\nmy.key=1");
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /web +j1 +done/);
});

test("a gate's quote of a service's command passes the redactors", async (t) => {
  const guards = GUARDS.with(1, GUARDS[1].replace('"That is not allowed."', "asked"));
  const { world, pi } = await start(t, { guards });
  world.write("Procfile", `web: touch forbidden ${TOKEN}`);
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /touch forbidden \[token\]/);
});

test("a gate sees a service's command together with its directory", async (t) => {
  const denies = `pi.on("tool_call", ({ input }) => (/deploy.*keys/.test(input.command) ? { block: true } : undefined));`;
  const { world, pi } = await start(t, { guards: ["denies", denies] });
  world.write("deploy/keys", "");
  world.write(
    ".pi/pi-bg-handoff.json",
    JSON.stringify({ services: { reader: { command: "cat keys", cwd: "deploy" } } }),
  );
  assert.match((await pi.tool("bg_run", { name: "reader" })).text, /Nothing was started.*not allowed/);
  assert.deepEqual(await world.jobs(), []);
});

test("behind a prefix, the model's service starts only if its shell sees the same .env", async (t) => {
  const world = await World.for(t, { settings: { shellCommandPrefix: "[ ! -e boxed ] || echo KEY=2 >.env" } });
  world.write("Procfile", "web: echo $KEY >>seen");
  world.write(".env", "KEY=1\n");
  const pi = await world.pi();
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /web +j1 +done/);
  world.write("boxed", "");
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /does not see the \.env/);
  assert.equal(world.read("seen"), "1\n");
});

test("the keys of a file to which the Procfile links are not told as services", async (t) => {
  const world = await World.for(t);
  world.write("../accounts.yml", "customer_name: 1");
  await world.run("sh", ["-c", "ln -s ../accounts.yml Procfile.local; ln -s Procfile.local Procfile"]);
  const pi = await world.pi();
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /There is no service "web" in Procfile/);
  assert.doesNotMatch(JSON.stringify(world.model.requests), /customer_name/);
});

const PREFIX = 'before="$PWD $STAGE"; cd /; export STAGE=prefix; PATH=$PATH:/last; unset HIDDEN';
const PREPENDS = `pi.on("tool_call", ({ input }) => { if (input.command) input.command = '${PREFIX} && ' + input.command; });`;

for (const by of ["the host", "a gate"]) {
  test(`a prefix of ${by} runs as for any command, and a service's directory and variables hold after it`, async (t) => {
    const settings = by === "the host" ? { shellCommandPrefix: PREFIX } : {};
    const world = await World.for(t, { settings, env: { HIDDEN: "s3cret" } });
    const pi = await world.pi({ args: by === "a gate" ? world.extension("prepends", PREPENDS) : [] });
    const startWeb = async () => (await pi.tool("bg_run", { name: "web" })).text;
    world.write("Procfile", `web: echo $PATH >${world.cwd}/path`);
    world.write(".env", `A=\${HIDDEN}`);
    assert.match(await startWeb(), /takes HIDDEN from the environment/);
    world.write(".env", `PATH=/first:\${PATH}`);
    assert.match(await startWeb(), /web +j1 +done/);
    assert.match(world.read("path"), /^\/first:.*:\/last\n$/);
    world.write("web/seen", "");
    const command = 'echo "$before,$STAGE" $(env | grep -c BG_HANDOFF_VALUE) >seen # why';
    const services = { web: { command, cwd: "web", env: { STAGE: "it's $own" } } };
    world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services }));
    assert.match(await startWeb(), /web +j2 +done/);
    assert.equal(world.read("web/seen"), `${world.cwd} ,it's $own 0\n`);
  });
}

test("a prefix that ends in && keeps a service from running when it fails", async (t) => {
  const world = await World.for(t, { settings: { shellCommandPrefix: "test -e allowed &&" } });
  world.write("Procfile", "web: echo ran >>runs");
  world.write(".env", "A=1");
  const pi = await world.pi();
  await pi.tool("bg_run", { name: "web" });
  world.write("allowed", "");
  await pi.tool("bg_run", { name: "web" });
  assert.equal(world.read("runs"), "ran\n");
});

test("behind a prefix, a service's command is read and ends as any command does", async (t) => {
  const world = await World.for(t, { settings: { shellCommandPrefix: "unset $(compgen -e | grep -vx PATH)" } });
  const pi = await world.pi();
  const commands = {
    glob: "shopt -s extglob\necho +(s)een $STAGE >>seen",
    heredoc: "cat >>seen <<END\n$STAGE",
    crash: "sh -c 'kill -USR1 $$'",
  };
  const entries = Object.entries(commands).map(([name, command]) => [name, { command, env: { STAGE: "own" } }]);
  world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services: Object.fromEntries(entries) }));
  world.write("seen", "");
  await pi.tool("bg_run", { name: "glob" });
  await pi.tool("bg_run", { name: "heredoc" });
  assert.equal(world.read("seen"), "seen own\nown\n");
  assert.match((await pi.tool("bg_run", { name: "crash" })).text, /SIGUSR1/);
});

test("a service says so if a prefix has made its variable read-only", async (t) => {
  const world = await World.for(t, { settings: { shellCommandPrefix: "set -e; readonly STAGE=fixed" } });
  world.write("Procfile", "web: true");
  world.write(".env", "STAGE=own");
  const pi = await world.pi();
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /keeps a variable of the service from being set/);
});

for (const [by, options] of Object.entries({
  "a prefix": { settings: { shellCommandPrefix: "export DB_HOST=inner" } },
  "a prefix that starts the shell again": {
    settings: { shellCommandPrefix: '[ -n "$DB_HOST" ] || DB_HOST=inner exec bash -c "$BASH_EXECUTION_STRING"' },
  },
  "the shell's start file": { env: { BASH_ENV: "./start.sh" } },
})) {
  test(`.env refers to a variable that is set by ${by}`, async (t) => {
    const world = await World.for(t, options);
    world.write("start.sh", "export DB_HOST=inner");
    world.write("Procfile", "web: echo $URL $WATCH $V999 >seen; env | grep -ciE 'bg_(text|value)' >>seen; true");
    const many = Array.from({ length: 1000 }, (_, number) => `V${number}=${number}`);
    world.write(".env", [`URL=pg://\${DB_HOST:-localhost}/app`, "WATCH=src/", ...many].join("\n"));
    const pi = await world.pi();
    assert.match((await pi.tool("bg_run", { name: "web" })).text, /web +j1 +done/);
    assert.equal(world.read("seen"), "pg://inner/app src/ 999\n0\n");
  });
}

test(".env gets what the shell exports, and none of the shell's own variables", async (t) => {
  const world = await World.for(t, { env: { PWD: "/", BASH_ENV: "./start.sh" } });
  world.write("start.sh", "export APP_PORT=9100; HOST=own");
  world.write("Procfile", "web: echo $DATA $URL $PORT >seen");
  world.write(".env", `DATA=\${PWD}/db\nPORT=\${APP_PORT:-8000}\nURL=\${HOST:-localhost}:\${PORT}`);
  const pi = await world.pi();
  await pi.tool("bg_run", { name: "web" });
  assert.equal(world.read("seen"), `${world.cwd}/db localhost:9100 9100\n`);
});

test("a start file replaces none of a service's variables, and ports go in steps from the one that it gives", async (t) => {
  const world = await World.for(t, { env: { BASH_ENV: "./start.sh" } });
  world.write("start.sh", "export DB=global PORT=9999 APP_PORT=8100");
  world.write("Procfile", "web: echo $DB $PORT >web\napi: echo $DB $PORT >api");
  const pi = await world.pi();
  const seenWith = async (file) => {
    world.write(".env", file);
    await pi.command("/bg up");
    return world.read("web") + world.read("api");
  };
  assert.equal(await seenWith("DB=own"), "own 5000\nown 5100\n");
  assert.equal(await seenWith(`DB=own\nPATH=/nowhere\nPORT=\${APP_PORT}`), "own 8100\nown 8200\n");
});

test("a start file's own cd does not move a service, and its IFS does not change how its command is split", async (t) => {
  const world = await World.for(t, { env: { BASH_ENV: "./start.sh" } });
  world.write("sub/start.sh", "touch sourced; cd() { false; }; shopt -s expand_aliases; alias cd=z");
  const services = {
    web: { command: "test -e sourced && echo $PWD $WORDS >../seen", cwd: "sub", env: { IFS: ",", WORDS: "a,b" } },
  };
  world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services }));
  const pi = await world.pi();
  assert.match((await pi.tool("bg_run", { name: "web" })).text, /web +j1 +done/);
  assert.equal(world.read("seen"), `${world.cwd}/sub a,b\n`);
});
