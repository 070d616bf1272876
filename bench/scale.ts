// Idle cost, and ten times the usual size.
import { setTimeout as delay } from "node:timers/promises";
import { call } from "../tests/support/model.ts";
import { until } from "../tests/support/world.ts";
import { compare, flood, inWorld, ms, peakMegabytes, procSum, race, row, timed, wakeUps } from "./measure.ts";

const sleepers = (count: number): object[] =>
  Array.from({ length: count }, (_, at) => call("bg_run", { command: `exec sleep ${1000 + at}` }));

export const idle = (): Promise<void> =>
  inWorld({}, async (world) => {
    const pi = await world.pi();
    await pi.turn(sleepers(100));
    await delay(1000);
    const pids = world.processes(/bg-handoff (keep|serve)$/).map(({ pid }) => pid);
    const total = (measure: (pid: number) => number): number => pids.reduce((sum, pid) => sum + measure(pid), 0);
    const before = total(wakeUps);
    await delay(10_000);
    const kilobytes = total((pid) => procSum(`${pid}/smaps_rollup`, "Private_(?:Clean|Dirty)")) / 100;
    row(
      "100 idle jobs, engine included",
      `${kilobytes.toFixed(0)} KB private each, ${total(wakeUps) - before} wake-ups in 10 s`,
    );
  });

export async function manyJobs(): Promise<void> {
  const results = [];
  for (const count of [500, 50]) {
    await inWorld({ policy: "silent", keepJobs: 1000 }, async (world) => {
      const pi = await world.pi();
      const start = await timed(() => pi.turn(sleepers(count)));
      const list = await timed(() => pi.tool("bg_status", {}));
      const stop = await timed(() => pi.command("/kill all"));
      results.push({ start, list, stop, memory: peakMegabytes(await pi.engine()) });
    });
  }
  const [many, few] = results;
  compare("Starting 500 jobs", { ours: [many.start], "50": [few.start] });
  compare("Listing 500 jobs", { ours: [many.list], "50": [few.list] });
  compare("Stopping 500 jobs", { ours: [many.stop], "50": [few.stop] });
  row("The engine's peak memory with 500 jobs", many.memory, `${few.memory} with 50`);
}

export const storedJobs = (): Promise<void> =>
  inWorld({ policy: "silent", keepJobs: 1000 }, async (world) => {
    const pi = await world.pi();
    const results = [];
    for (const count of [100, 900]) {
      for (let done = 0; done < count; done += 100) {
        await pi.turn(Array.from({ length: 100 }, (_, at) => call("bg_run", { command: `echo ${at}` })));
        await world.settled();
      }
      await delay(1000);
      const newSession = () => timed(() => pi.send({ type: "new_session" }));
      results.push(await race(7, { ls: () => timed(() => world.cli("ls", "--json")), newSession }));
    }
    const [few, many] = results;
    compare("`ls` of 1,000 stored jobs", { ours: many.ls, "100": few.ls });
    compare("`/new` with 1,000 stored jobs", { ours: many.newSession, "100": few.newSession });
  });

export const cappedFlood = (): Promise<void> =>
  inWorld({}, async (world) => {
    const results = [];
    for (const megabytes of [5000, 500]) {
      await world.run("sync", []);
      const id = (await world.cli("run", `${flood(megabytes)}; touch done${megabytes}; sleep 600`)).stdout.trim();
      const time = await timed(() =>
        until(() => world.run("test", ["-e", `done${megabytes}`]).then(({ code }) => code === 0)),
      );
      const disk = Number.parseInt((await world.run("du", ["-sm", `${world.store}/jobs/${id}`])).stdout, 10);
      results.push({ time, disk, memory: peakMegabytes(world.record(id).keeper.pid) });
      await world.cli("kill", id);
    }
    const [large, small] = results;
    const beside = `${(large.time / small.time).toFixed(2)}× 500 MB (${ms(small.time)}, ${small.memory})`;
    row(
      "A 5 GB flood under the default cap",
      `${ms(large.time)}, keeper ${large.memory}, ${large.disk} MB on disk`,
      beside,
    );
  });
