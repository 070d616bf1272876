// Generated command lines do under the engine what they do in the bare shell. `same-as-host.test.ts` takes a sample of
// them through the hosts. LINES_COUNT says how many there are in all, and LINES_SEED the number of the first.
import assert from "node:assert/strict";
import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { find } from "../../scripts/programs.js";
import { Engine } from "../support/engine.ts";
import { installPrograms, lineFor, resetDirectory } from "../support/lines.ts";
import { comparable, filesIn, runBare } from "../support/outcomes.ts";
import { lacks } from "../support/programs.ts";
import { until, World } from "../support/world.ts";

const LINES = Number(process.env.LINES_COUNT ?? 2000);
const FIRST = Number(process.env.LINES_SEED ?? 0);
const LANES = 2;

/** Each shell with the name under which it is started, and its share of the lines. */
const SHELLS = [
  ["bash", "bash", 0.35],
  ["zsh", "zsh", 0.35],
  ["dash", "dash", 0.15],
  ["bash", "sh", 0.1],
  ["dash", "sh", 0.05],
];

/** An unknown command's pipes are watched only if it is waited for or a job. */
const WAYS = [{}, { wait: true }, { wait: true }, { job: {} }];

/** No line sends SIGSEGV, but zsh 5.9 crashes by itself now and then. A crash that we cause comes again. */
const CRASHED = 139;

async function runBothWays(line, { world, engine, program, cwd, fifo }) {
  const way = WAYS[line.number % WAYS.length];
  resetDirectory(cwd);
  const bare = await runBare(program, line.text, { cwd, env: world.env, fifo });
  const expected = { code: bare.code, output: comparable(bare.output, line), files: filesIn(cwd, line) };
  resetDirectory(cwd);
  const ours = await engine.run({ command: line.text, argv: [program, "-c", line.text], cwd, ...way });
  // A job's log has all that enters a `tail`, in place of what that prints.
  const output = ours.isTapped ? expected.output : comparable(ours.output, line);
  const actual = { code: ours.code, output, files: filesIn(cwd, line) };
  return { line, way, bare, ours, actual, expected };
}

async function compareLines(world, engine, { shell, program, numbers, lane }) {
  const cwd = join(world.dir, `lane${lane}`);
  const place = { world, engine, program, cwd, fifo: `${cwd}.fifo` };
  await world.run("mkfifo", [place.fifo]);
  const differences = [];
  let noted = 0;
  for (const number of numbers) {
    const line = lineFor(shell, number);
    let runs = await runBothWays(line, place);
    if ([runs.bare.code, runs.ours.code].includes(CRASHED)) runs = await runBothWays(line, place);
    if (!isDeepStrictEqual(runs.actual, runs.expected)) differences.push(runs);
    if (runs.ours.hasNote) noted++;
  }
  return { differences, noted };
}

function describe({ line, way, bare, ours, actual, expected }) {
  const differs = ([name]) => actual.files[name] !== expected.files[name];
  const shown = ({ code, output }, { files }) =>
    `code ${code}, files ${JSON.stringify(Object.entries(files).filter(differs))}\n${output.toString().slice(-600)}`;
  const heading = `--- line ${line.number} ${JSON.stringify(way)}`;
  return `${heading}\n${line.text}\n--- bare: ${shown(bare, expected)}\n--- ours: ${shown(ours, actual)}`;
}

for (const [shell, name, share] of SHELLS) {
  const count = Math.round(LINES * share);
  test(`${count} lines do the same in ${shell} as ${name}`, { skip: shell !== "bash" && lacks(shell) }, async (t) => {
    const world = await World.for(t, { config: { graceSeconds: 60, learn: false } });
    installPrograms(join(world.dir, "bin"));
    world.env.PATH = `${world.dir}/bin:${world.env.PATH}`;
    const program = join(world.dir, "bin", name);
    symlinkSync(find(shell), program);
    const engine = await Engine.start(world);
    const numbers = Array.from({ length: count }, (_, at) => FIRST + at + (name === shell ? 0 : 1_000_000));
    const lanes = Array.from({ length: LANES }, (_, lane) => {
      const own = numbers.slice((lane * count) / LANES, ((lane + 1) * count) / LANES);
      return compareLines(world, engine, { shell, program, numbers: own, lane });
    });
    const results = await Promise.all(lanes);
    const differences = results
      .flatMap((result) => result.differences)
      .sort((a, b) => a.line.text.length - b.line.text.length);
    assert.ok(
      differences.length === 0,
      `${differences.length} differ.\n${differences.slice(0, 8).map(describe).join("\n")}`,
    );
    // Otherwise this could pass by leaving every line alone.
    const noted = results.reduce((sum, result) => sum + result.noted, 0);
    t.diagnostic(`${noted} lines got a note on their pipes`);
    assert.ok(noted > count / 10, `Only ${noted} lines got a note on their pipes.`);
    await until(
      () => readdirSync(world.env.TMPDIR).every((name) => name === "jiti"),
      () => readdirSync(world.env.TMPDIR).join(),
    );
  });
}
