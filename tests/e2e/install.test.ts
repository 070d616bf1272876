// Each way to install, from a copy of the checkout into a clean Pi folder.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, createReadStream, existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { OpenCode, shell } from "../support/opencode.ts";
import { lacks } from "../support/programs.ts";
import { BUILDING, PI_CLI, ROOT, World } from "../support/world.ts";

/** The fetcher's libraries come from the cache that the checkout's `npm ci` has filled. */
const CACHED = { npm_config_cache: String(execFileSync("npm", ["config", "get", "cache"])).trim() };

async function start(t) {
  const world = await World.for(t, {
    config: { mode: "window", windowSeconds: 0.2 },
    env: { PI_BG_FEATURES: "fusion" },
  });
  const source = join(world.dir, "source");
  const run = async (program, args, { cwd = source, env = {} } = {}) => {
    const offline = { npm_config_offline: "true", npm_config_audit: "false", npm_config_update_notifier: "false" };
    const { code, stdout, stderr } = await world.run(program, args, { cwd, env: { ...world.env, ...offline, ...env } });
    assert.equal(code, 0, `${program} ${args.join(" ")}\n${stdout}\n${stderr}`);
    return stdout.trim();
  };
  const files = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd: ROOT });
  for (const file of files.split("\0").filter((file) => file && existsSync(join(ROOT, file))))
    cpSync(join(ROOT, file), join(source, file));
  return { world, source, run };
}

async function works(world) {
  const [pi, gate] = [await world.pi({ extension: null }), world.gate()];
  const [result] = await pi.turn(bash(`echo early; ${gate.passed}; echo late; exit 3`));
  assert.deepEqual([result.data.job_id, result.data.running, pi.said()], ["j1", true, []]);
  assert.match(JSON.stringify(await pi.send({ type: "get_commands" })), /skill:background-commands/);
  gate.open();
  assert.match((await pi.told())[0], /j1 failed: exited with code 3[\s\S]*2: late/);

  // This answer takes the fetcher and all its libraries.
  const sources = [{ url: "no URL", purpose: "docs" }];
  const [refusal] = await pi.turn(
    call("fusion_research", { objective: "a", background: [], deliverable: "b", sources }),
  );
  assert.match(refusal.text, /can't be fetched: it is no http or https URL/);
}

test("the tarball needs no Rust and no install script, runs from its bundle, and brings the command", {
  skip: lacks("git") || (process.platform === "linux" && lacks("readelf")),
}, async (t) => {
  const { world, source, run } = await start(t);
  // Through a link to all of `node_modules`, npm would not pack what the libraries depend on.
  await run("npm", ["ci", "--omit=dev", "--ignore-scripts"], { env: CACHED });
  symlinkSync(join(ROOT, "node_modules/rolldown"), join(source, "node_modules/rolldown"));
  const tarball = join(source, (await run("npm", ["pack"], { env: BUILDING })).split("\n").at(-1));

  const tools = join(world.dir, "tools");
  mkdirSync(tools);
  for (const name of ["node", "npm", "sh", "bash", "sleep"]) symlinkSync(await run("which", [name]), join(tools, name));
  Object.assign(world.env, { PATH: tools, npm_config_ignore_scripts: "true" });
  await run("node", [PI_CLI, "install", `npm:bg-handoff@file:${tarball}`], { cwd: world.cwd });
  const modules = join(world.agentDir, "npm/node_modules");
  rmSync(join(modules, "bg-handoff/extension/pi/index.ts"));
  await works(world);

  assert.equal(await run(join(modules, ".bin/bg-handoff"), ["logs", "j1"]), "early\nlate");
  const session = await (await OpenCode.serve(world, { plugins: [join(modules, "bg-handoff")] })).session();
  assert.match((await session.results(shell("echo early; sleep 1; exit 3")))[0], /in the background as job j2/);
  await session.hears(/j2 failed: exited with code 3/, 0);
  if (process.platform !== "linux") return;
  const binary = join(modules, `bg-handoff/prebuilt/linux-${process.arch}/bg-handoff`);
  const layout = await run("readelf", ["--segments", "--sections", binary], { env: { PATH: process.env.PATH } });
  assert.match(layout, /\.text/);
  assert.doesNotMatch(layout, /INTERP|\.symtab/, "it is static and stripped");
  if (process.arch === "x64") assert.match(layout, /file type is DYN/, "it is position-independent");
});

test("an install from a git URL builds the engine", { skip: lacks("git") }, async (t) => {
  const { world, source, run } = await start(t);
  await run("git", ["init", "--quiet"]);
  await run("git", ["add", "."]);
  await run("git", ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--quiet", "-m", "All"]);
  await run("git", ["update-server-info"]);
  // Git's plain HTTP protocol needs only files.
  const server = createServer((request, response) => {
    const path = new URL(request.url, "http://localhost").pathname.replace(/^\/owner\/bg-handoff(\.git)?/, "");
    createReadStream(join(source, ".git", path))
      .on("error", () => response.writeHead(404).end())
      .pipe(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.cleanups.push(() => server.close());

  const url = `http://127.0.0.1:${server.address().port}/owner/bg-handoff`;
  await run("node", [PI_CLI, "install", url], { cwd: world.cwd, env: { ...BUILDING, ...CACHED } });
  await works(world);
});

test("cargo install gives the command line", { skip: lacks("git") }, async (t) => {
  const { world, run } = await start(t);
  await run("cargo", ["install", "--locked", "--path", ".", "--root", world.dir], { env: BUILDING });
  const command = join(world.dir, "bin/bg-handoff");
  const id = await run(command, ["run", "--", "echo installed; exit 4"]);
  assert.equal((await world.run(command, ["wait", id])).code, 4);
  assert.equal(await run(command, ["logs", id]), "installed");
});
