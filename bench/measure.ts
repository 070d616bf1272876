import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Pi } from "../tests/support/pi.ts";
import { World } from "../tests/support/world.ts";

export const PROBE = ["-e", join(import.meta.dirname, "probe.ts")];

/** A command that prints so many megabytes of 80-byte lines. */
export const flood = (megabytes: number): string =>
  `yes '12:00:00 INFO worker finished batch of records in the usual time, nothing to do' | head -c ${megabytes}000000`;

const quantile = (values: number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
export const median = (values: number[]): number => quantile(values, 0.5);

export async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The times of each contender, round by round. They take turns, so that the machine's moods hit all alike. */
export async function race<Name extends string>(
  rounds: number,
  contenders: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number[]>> {
  const samples = Object.entries<() => Promise<number>>(contenders).map(([name, run]) => ({
    name,
    run,
    times: [] as number[],
  }));
  for (let round = 0; round < rounds; round++) for (const { run, times } of samples) times.push(await run());
  return Object.fromEntries(samples.map(({ name, times }) => [name, times])) as Record<Name, number[]>;
}

/** The median time of these tool calls, made one after another. */
export async function toolTime(pi: Pi, ...calls: object[]): Promise<number> {
  await pi.command("/times");
  const failed = (await pi.turn(...calls)).find((result) => result.isError);
  if (failed) throw new Error(failed.text);
  return median(JSON.parse(await pi.command("/times")));
}

export async function inWorld(config: object | undefined, work: (world: World) => Promise<void>): Promise<void> {
  const world = await World.create({ config });
  await work(world).finally(() => world.close());
}

/** The sum of a /proc file's fields, such as `VmHWM`. */
export function procSum(path: string, field: string): number {
  const found = readFileSync(`/proc/${path}`, "utf8").matchAll(new RegExp(`^${field}:\\s+(\\d+)`, "gm"));
  return [...found].reduce((sum, [, value]) => sum + Number(value), 0);
}

export const peakMegabytes = (pid: number): string => `${(procSum(`${pid}/status`, "VmHWM") / 1024).toFixed(1)} MB`;

export function wakeUps(pid: number): number {
  const threads = readdirSync(`/proc/${pid}/task`);
  return threads.reduce(
    (sum, thread) => sum + procSum(`${pid}/task/${thread}/status`, "\\w*voluntary_ctxt_switches"),
    0,
  );
}

export const ms = (value: number): string => `${value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0)} ms`;

export function row(work: string, ours: string, beside = ""): void {
  console.log(`| ${work} | ${ours} | ${beside} |`);
}

/** Our median time, and its ratio to each of the others. After that, the middle half of the rounds' own ratios. */
export function compare(work: string, { ours, ...others }: Record<string, number[]>): void {
  const ratios = Object.entries(others).map(([name, theirs]) => {
    const rounds = theirs.map((time, round) => ours[round] / time);
    const spread = rounds.length > 1 ? ` (${[0.25, 0.75].map((at) => quantile(rounds, at).toFixed(2)).join("–")})` : "";
    return `${(median(ours) / median(theirs)).toFixed(2)}×${spread} ${name}`;
  });
  row(work, ms(median(ours)), ratios.join("; "));
}
