// A scratch Pi folder, a working directory and a scripted model, with every process started in it accounted for.
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { homedir, tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { SEARCH_PATH } from "../../scripts/programs.js";
import { Model } from "./model.ts";
import { Pi } from "./pi.ts";
import { DEADLINE_MS, signal, until } from "./process.ts";
import { lacks } from "./programs.ts";

export { signal, until };

export const ROOT = fileURLToPath(new URL("../..", import.meta.url)).replace(/\/$/, "");
/** The benchmark runs an unpacked tarball. */
export const PACKAGE = process.env.UNPACKED ?? ROOT;
const ENGINE_FOLDER = PACKAGE === ROOT ? "target/release" : `prebuilt/${process.platform}-${process.arch}`;
export const BINARY = join(PACKAGE, ENGINE_FOLDER, "bg-handoff");
/** PI_CLI runs the tests on another version of Pi. */
export const PI_CLI = process.env.PI_CLI ?? join(ROOT, "node_modules/.bin/pi");
/** Pi's loader keeps what it has compiled in the temporary folder. With none of that, a start takes a quarter longer. */
const LOADER_CACHE = join(ROOT, "node_modules/.cache/pi-loader");
export const LINUX_ONLY = { skip: process.platform !== "linux" };

/** Whether a keeper adopts orphans. `npm run test:portable` has Linux refuse that, as macOS does. */
export const ADOPTS = process.platform === "linux" && !process.env.BG_TEST_PORTABLE;

/** macOS hides the environment of its own programs, so there a process is also known by where it works. */
function pidsWorkingIn(dir) {
  const listing = spawnSync("lsof", ["-w", "-d", "cwd", "-Fpn"], { encoding: "utf8", maxBuffer: 1 << 28 }).stdout;
  const rows = [...listing.matchAll(/^p(\d+)\n(?:f.*\n)?n(.*)$/gm)];
  return rows.flatMap(([, pid, cwd]) => (`${cwd}/`.startsWith(`${dir}/`) ? [pid] : []));
}

export class World {
  dir = realpathSync(mkdtempSync(join(tmpdir(), "bgh-")));
  cwd = join(this.dir, "project");
  model = new Model();
  /** Run in reverse order at the end. */
  cleanups = [];
  #mark = randomUUID();

  /** For a test: at its end, Pi is quit, and any process that is still left fails it. */
  static async for(t, options = {}) {
    const skip = lacks("ps");
    if (skip) {
      t.skip(skip);
      throw new Error(skip);
    }
    const world = await World.create(options);
    t.after(() => world.close());
    return world;
  }

  static async create({ config, settings = {}, env = {}, agentDir = "agent", moreModels = [] } = {}) {
    const world = new World();
    world.agentDir = join(world.dir, agentDir);
    world.store = join(world.agentDir, "bg-handoff");
    for (const path of [world.cwd, world.agentDir, join(world.dir, "tmp"), LOADER_CACHE])
      mkdirSync(path, { recursive: true });
    symlinkSync(LOADER_CACHE, join(world.dir, "tmp/jiti"));
    const provider = { baseUrl: await world.model.listen(), api: "openai-completions", apiKey: "none" };
    const models = [{ id: "scripted", contextWindow: 100_000_000 }, ...moreModels];
    world.writeAgentFile("models.json", { providers: { local: { ...provider, models } } });
    const defaults = {
      defaultProvider: "local",
      defaultModel: "scripted",
      quietStartup: true,
      retry: { enabled: false },
    };
    world.writeAgentFile("settings.json", { ...defaults, ...settings });
    if (config) world.writeAgentFile("pi-bg-handoff.json", config);
    world.env = {
      // Built from nothing: a machine's own PYTHONUNBUFFERED or PI_* would hide faults.
      PATH: `${dirname(process.execPath)}:${SEARCH_PATH}:${ROOT}/tests/support/bin`,
      HOME: world.dir,
      TMPDIR: join(world.dir, "tmp"),
      LANG: process.platform === "linux" ? "C.UTF-8" : "en_US.UTF-8",
      PI_CODING_AGENT_DIR: world.agentDir,
      PI_OFFLINE: "1",
      NODE_COMPILE_CACHE: join(ROOT, "node_modules/.cache/node"),
      BG_TEST_MARK: world.#mark,
      ...env,
    };
    return world;
  }

  writeAgentFile(name, content) {
    writeFileSync(join(this.agentDir, name), typeof content === "string" ? content : JSON.stringify(content));
  }

  write(name, content) {
    const path = join(this.cwd, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  }

  read(name) {
    return existsSync(join(this.cwd, name)) ? readFileSync(join(this.cwd, name), "utf8") : "";
  }

  /** `passed` is a shell command that ends once `open` has been called. */
  gate(name = "gate") {
    return { passed: `until [ -e ${name} ]; do sleep 0.05; done`, open: () => this.write(name, "") };
  }

  /** Another extension, from the body of its factory. Returns Pi's arguments for it. */
  extension(name, body, imports = "") {
    return ["-e", this.write(`../${name}.ts`, `${imports}\nexport default function (pi) {\n${body}\n}`)];
  }

  /** Pi in RPC mode, ready for a prompt. */
  async pi(options = {}) {
    const pi = this.spawnPi(["--mode", "rpc"], options);
    await pi.send({ type: "get_state" });
    return pi;
  }

  spawnPi(modeArgs, { args = [], extension = PACKAGE, wrapper = [], program = [process.execPath, PI_CLI] } = {}) {
    const pi = new Pi(this, [...wrapper, ...program, ...(extension ? ["-e", extension] : []), ...args, ...modeArgs]);
    this.cleanups.push(() => pi.quit());
    return pi;
  }

  /** The command line. */
  cli(...args) {
    return this.run(BINARY, args);
  }

  run(program, args, options = {}) {
    return new Promise((resolve) => {
      const settings = { cwd: this.cwd, env: this.env, maxBuffer: 1 << 28, ...options };
      const done = (error, stdout, stderr) =>
        resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr });
      execFile(program, args, settings, done).stdin.end();
    });
  }

  async jobs() {
    return JSON.parse((await this.cli("ls", "--json")).stdout);
  }

  /** Resolves to the job's report once it has ended. */
  async ended(id) {
    await this.cli("wait", id);
    return (await this.jobs()).find((job) => job.id === id);
  }

  /** Resolves once the job's log holds that text. */
  logged(id, text) {
    return until(async () => (await this.cli("logs", id)).stdout.includes(text));
  }

  record(id) {
    return JSON.parse(readFileSync(join(this.store, "jobs", id, "job.json"), "utf8"));
  }

  /** The living processes that descend from this world, known by a mark in their environment. */
  processes(pattern = /./) {
    const list = (flags) => execFileSync("ps", [flags, "-o", "pid=,ppid=,stat=,command="], { maxBuffer: 1 << 28 });
    const rows = (flags) => [...String(list(flags)).matchAll(/^ *(\d+) +(\d+) (\S+) +(.*)$/gm)];
    const ours = new Set(rows("axeww").flatMap((row) => (row[4].includes(this.#mark) ? [row[1]] : [])));
    if (process.platform !== "linux") for (const pid of pidsWorkingIn(this.dir)) ours.add(pid);
    return rows("axww")
      .filter(([, pid, , state, command]) => ours.has(pid) && !state.startsWith("Z") && pattern.test(command))
      .map(([, pid, parent, state, command]) => ({ pid: Number(pid), parent: Number(parent), state, command }));
  }

  gone(pattern, deadlineMs = DEADLINE_MS) {
    return until(
      () => this.processes(pattern).length === 0,
      () => JSON.stringify(this.processes(pattern)),
      deadlineMs,
    );
  }

  /** Until no command runs: every keeper that is left is a spare, of which an engine has at most one. */
  settled() {
    return until(
      () => {
        const all = this.processes();
        const keepers = all.filter(({ command }) => command.endsWith("bg-handoff keep"));
        return keepers.length <= 1 && !all.some(({ parent }) => parent === keepers[0]?.pid);
      },
      () => JSON.stringify(this.processes()),
    );
  }

  async close() {
    try {
      for (const cleanup of this.cleanups.reverse()) await cleanup();
      await this.gone(/./, 10_000);
    } finally {
      for (const { pid } of this.processes()) signal(pid, "SIGKILL");
      this.model.close();
      rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
    }
  }
}

/** A command that no table knows, which listens on a free loopback port. */
export const LISTENER = `node -e "require('net').createServer().listen(0, '127.0.0.1')"`;

/** Puts a script on the world's PATH under a known tool's name. */
export function fakeTool(world, name, script) {
  chmodSync(world.write(`../agent/bin/${name}`, `#!/bin/bash\n${script}\n`), 0o755);
}

/** A wrapper under which the system refuses these calls; `refuse.py` names them. */
export const refusing = (...calls) => ["python3", join(ROOT, "tests/support/refuse.py"), calls.join()];

/** A package of its own, with this extension and `binary`. */
export function copyOfPackage(world, binary) {
  const copy = join(world.dir, "copy");
  for (const part of ["package.json", "bg-handoff", "extension", "skills"]) {
    rmSync(join(copy, part), { recursive: true, force: true });
    cpSync(join(ROOT, part), join(copy, part), { recursive: true });
  }
  rmSync(join(copy, "target"), { recursive: true, force: true });
  if (binary) cpSync(binary, join(copy, "target/release/bg-handoff"));
  return copy;
}

/** For cargo. The builds are unoptimised and share the checkout's libraries, or each would take minutes. */
export const BUILDING = {
  CARGO_HOME: process.env.CARGO_HOME ?? join(homedir(), ".cargo"),
  RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), ".rustup"),
  CARGO_NET_OFFLINE: "true",
  CARGO_BUILD_BUILD_DIR: join(ROOT, "target"),
  CARGO_PROFILE_RELEASE_OPT_LEVEL: "0",
  CARGO_PROFILE_RELEASE_LTO: "false",
  CARGO_ENCODED_RUSTFLAGS: "",
};

/** Pi as its makers compile it with Bun, with the files that it looks for beside itself. */
export async function standalonePi(world) {
  const source = join(ROOT, "node_modules/@earendil-works/pi-coding-agent");
  const binary = join(world.dir, "standalone/pi");
  const build = ["build", "--compile", join(source, "dist/bun/cli.js"), "--outfile", binary];
  await world.run(join(ROOT, "node_modules/.bin/bun"), build);
  for (const path of ["package.json", "dist/modes/interactive/theme"]) {
    cpSync(join(source, path), join(dirname(binary), basename(path)), { recursive: true });
  }
  return [binary];
}
