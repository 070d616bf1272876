// What every command and every start of Pi pays.
import { execFileSync } from "node:child_process";
import { readdirSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { EngineClient } from "../extension/engine/client.ts";
import { bash, call } from "../tests/support/model.ts";
import type { Pi } from "../tests/support/pi.ts";
import { BINARY, PACKAGE, type World } from "../tests/support/world.ts";
import { compare, flood, inWorld, median, ms, PROBE, race, row, timed, toolTime } from "./measure.ts";

/** The start of a command that is known to be slow returns at once. */
const AT_ONCE = { extraPatterns: ["^read"] };
const startOurs = (command: string): object => call("bg_run", { command });
const startPeers = (command: string): object => call("process", { action: "start", name: "job", command });

/** From the moment a waiting job is let go to the request that tells the model of its end. */
async function timeToWake(world: World, pi: Pi, start: (command: string) => object, work: string): Promise<number> {
  const fifo = join(world.cwd, "fifo");
  rmSync(fifo, { force: true });
  execFileSync("mkfifo", [fifo]);
  await pi.turn(start(`read <fifo; ${work}`));
  const writer = await open(fifo, "w");
  const woken = new Promise<void>((resolve) => {
    world.model.onRequest = resolve;
  });
  const from = pi.events.length;
  const elapsed = await timed(() => Promise.all([writer.write("\n"), woken]));
  await Promise.all([writer.close(), pi.event("agent_settled", from)]);
  return elapsed;
}

export const quick = (): Promise<void> =>
  inWorld({}, async (world) => {
    const [ours, builtIn] = [await world.pi({ args: PROBE }), await world.pi({ args: PROBE, extension: null })];
    const calls = Array.from({ length: 20 }, () => bash("true"));
    const shell = async (): Promise<number> => {
      const script = "TIMEFORMAT=%R; time for i in {1..100}; do /bin/bash -c true; done";
      return Number((await world.run("bash", ["-c", script])).stderr) * 10;
    };
    compare(
      "`true`",
      await race(15, {
        ours: () => toolTime(ours, ...calls),
        "built-in": () => toolTime(builtIn, ...calls),
        "bare shell": shell,
      }),
    );
  });

export const output = (peer?: string): Promise<void> =>
  inWorld({ ...AT_ONCE, maxLogMegabytes: 1024, keepJobs: 1 }, async (world) => {
    const [ours, builtIn] = [await world.pi({ args: PROBE }), await world.pi({ args: PROBE, extension: null })];
    const theirs = peer && (await world.pi({ extension: peer }));
    // No contender pays for writing out, or deleting, another's file.
    const afresh = (work: () => Promise<number>) => (): Promise<number> => {
      const paths = [world.dir].flatMap((dir) =>
        readdirSync(dir, { recursive: true }).map((name) => join(dir, String(name))),
      );
      for (const path of paths.filter((path) => path.endsWith(".log"))) rmSync(path, { force: true });
      execFileSync("sync");
      return work();
    };
    const file = afresh(() => timed(() => world.run("bash", ["-c", `${flood(500)} >file.log`])));
    const inForeground = (pi: Pi) => afresh(() => toolTime(pi, bash(flood(500))));
    const asJob = (pi: Pi, start: typeof startOurs) => afresh(() => timeToWake(world, pi, start, flood(500)));
    compare(
      "500 MB of output, foreground",
      await race(21, { ours: inForeground(ours), "`> file`": file, "built-in": inForeground(builtIn) }),
    );
    const background = await race(21, { ours: asJob(ours, startOurs), "`> file`": file });
    compare("500 MB of output, background", {
      ...background,
      ...(theirs && (await race(1, { peer: asJob(theirs, startPeers) }))),
    });
  });

export const wake = (peer?: string): Promise<void> =>
  inWorld(AT_ONCE, async (world) => {
    const [ours, theirs] = [await world.pi(), peer && (await world.pi({ extension: peer }))];
    const contenders = {
      ours: () => timeToWake(world, ours, startOurs, "echo done"),
      ...(theirs && { peer: () => timeToWake(world, theirs, startPeers, "echo done") }),
    };
    compare("A job's exit to the model's request", await race(161, contenders));
  });

export const startup = (peer?: string): Promise<void> =>
  inWorld(undefined, async (world) => {
    const bytes = new Map<string | null, number>();
    const start = (extension: string | null) => async (): Promise<number> => {
      const began = performance.now();
      const pi = world.spawnPi(["--mode", "rpc"], { extension });
      const answered = new Promise((resolve) =>
        pi.child.stdout.on("data", (chunk) => chunk.includes('"get_state"') && resolve(performance.now())),
      );
      await pi.send({ type: "get_state" });
      await pi.turn("ok");
      bytes.set(extension, world.model.requests.at(-1).bytes);
      await pi.quit();
      return Number(await answered) - began;
    };
    const others = { "Pi alone": start(null), "an empty extension": start(world.extension("empty", "")[1]) };
    compare("Pi's start-up", await race(61, { ours: start(PACKAGE), ...others, ...(peer && { peer: start(peer) }) }));
    world.writeAgentFile("pi-bg-handoff.json", {});
    compare("The same with a config file", await race(61, { ours: start(PACKAGE), ...others }));
    const added = (extension: string): number => Number(bytes.get(extension)) - Number(bytes.get(null));
    row("Bytes added to each request", String(added(PACKAGE)), peer ? `peer: ${added(peer)}` : "");
  });

/** A twin of a running job is routed and then refused, so this is routing plus the round trip to the engine. */
export const routing = (): Promise<void> =>
  inWorld({}, async (world) => {
    const engine = new EngineClient(
      BINARY,
      () => {},
      () => {},
    );
    const { agentDir, dir: tempDir, cwd } = world;
    await engine.request("hello", {
      agentDir,
      tempDir,
      pid: process.pid,
      session: "bench",
      unattended: false,
      siblings: [],
      cwd,
      anchors: [],
      overrides: [],
    });
    const command = "cd packages/web && CI=1 npx vitest run --reporter=dot src/cart.test.ts 2>&1 | tail -40";
    const run = { command, argv: ["/bin/sleep", "600"], cwd, env: [], caller: "model" as const, steered: false };
    await engine.request("run", { ...run, job: {} });
    const { ours } = await race(1001, { ours: () => timed(() => engine.request("run", run).catch(() => {})) });
    row("Routing a usual line, with the round trip", ms(median(ours)));
    await engine.request("shutdown", { reason: "quit" });
    engine.close();
  });
