// Reading a 500 MB log, as the model and as the person.
import { readFileSync, statSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { bash, call } from "../tests/support/model.ts";
import { Terminal } from "../tests/support/terminal.ts";
import { ROOT, until } from "../tests/support/world.ts";
import { compare, flood, inWorld, median, ms, PROBE, peakMegabytes, race, row, timed, toolTime } from "./measure.ts";

const CONFIG = { maxLogMegabytes: 1024, policy: "silent" };
const SIDE_BY_SIDE = `await Promise.all([tools.bg_logs({ taskId: "j1", grep: "E42" }), tools.bash({ command: "true" })])`;
const withNeedle = (half: string): string => `${half}; echo 'error E42: bad record'; ${half}`;

export const reads = (): Promise<void> =>
  inWorld(CONFIG, async (world) => {
    const pi = await world.pi({ args: [...PROBE, "--tools", "bash,codemode,bg_run,bg_logs"] });
    const coloured = flood(250).replace("INFO", "\x1b[32mINFO\x1b[0m");
    const paths: string[] = [];
    for (const command of [withNeedle(flood(250)), flood(5), withNeedle(coloured)]) {
      const { data } = await pi.tool("bg_run", { command });
      await world.ended(data.job_id);
      paths.push(data.log_path);
    }
    await world.run("sync", []);
    const read = (taskId: number, args: object): object => call("bg_logs", { taskId, ...args });
    for (const [what, id, grep] of [
      ["a word", 1, "E42"],
      ["a pattern", 1, "(warning|error) E[0-9]+"],
      ["a word, every line coloured", 3, "E42"],
    ] as const) {
      const contenders = {
        ours: () => toolTime(pi, read(id, { grep })),
        "`grep -n`": () => timed(() => world.run("grep", ["-nE", grep, paths[id - 1]])),
      };
      compare(`Search of 500 MB for ${what}`, await race(7, contenders));
    }
    const several = (id: number, args: object) => () => toolTime(pi, ...Array(10).fill(read(id, args)));
    compare("Tail of 500 MB", await race(5, { ours: several(1, { tail: 200 }), "5 MB": several(2, { tail: 200 }) }));
    compare(
      "Range of 500 MB",
      await race(5, { ours: several(1, { offset: 4_000_000 }), "5 MB": several(2, { offset: 40_000 }) }),
    );

    const amidSearch = async (): Promise<number> => {
      await pi.command("/times");
      // In one message, the command would wait for the read.
      await pi.turn(call("codemode", { code: SIDE_BY_SIDE }));
      return JSON.parse(await pi.command("/times"))[0];
    };
    compare("`true` during a search", await race(15, { ours: amidSearch, alone: () => toolTime(pi, bash("true")) }));
    row("The engine's peak memory through these reads", peakMegabytes(await pi.engine()));
  });

export const screen = (): Promise<void> =>
  inWorld(CONFIG, async (world) => {
    const terminal = await Terminal.open(world, { columns: 200, rows: 50, args: PROBE });
    await terminal.prompt("go", call("bg_run", { command: flood(500) }), call("bg_run", { command: flood(1) }), "ok");
    await Promise.all([world.ended("j1"), world.ended("j2")]);
    await world.run("sync", []);
    const reports = () =>
      world
        .read("probe.jsonl")
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    // The first round only warms the code up.
    for (const [at, id] of ["j2", "j1", "j2"].entries()) {
      terminal.enter(`/frames ${id}`);
      await until(
        () => reports().length > at,
        () => terminal.screen(),
      );
      await delay(500);
    }
    const [, large, small] = reports();
    row("A frame of the log view on 500 MB, 200×50", ms(median(large.frames)));
    compare("Opening that view", { ours: large.opens, "1 MB": small.opens });

    await terminal.prompt("go", call("bg_run", { command: "yes flood" }), "flooding");
    await terminal.sees(/flooding/);
    // Lets Pi's garbage collector finish with what came before.
    await delay(10_000);
    const drawn = world.write("drawn", "");
    terminal.tmux("pipe-pane", `cat >>${drawn}`);
    const pid = world.processes(/bg-handoff serve$/)[0].parent;
    const ticks = (): number =>
      readFileSync(`/proc/${pid}/stat`, "utf8")
        .split(" ")
        .slice(13, 15)
        .reduce((sum, field) => sum + Number(field), 0);
    const before = ticks();
    await delay(10_000);
    row(
      "Pi during a flood, manager closed, 10 s",
      `${((ticks() - before) / 10).toFixed(1)}% of a core, ${statSync(drawn).size} bytes drawn`,
    );
  });

/** From the end of a failed job to its notice. */
export const digest = (): Promise<void> =>
  inWorld({ maxLogMegabytes: 1024, keepJobs: 1, extraPatterns: ["^yes", "^while"] }, async (world) => {
    const pi = await world.pi();
    let round = 0;
    const told = (print: string) => async (): Promise<number> => {
      const gate = world.gate(`gate${++round}`);
      await pi.tool("bg_run", { command: `${print}; echo >printed${round}; ${gate.passed}; exit 1` });
      await until(() => world.read(`printed${round}`));
      await world.run("sync", []);
      gate.open();
      return timed(() => pi.told(round));
    };
    const grep = () =>
      timed(() => world.run("grep", ["-ciE", "error|fail", `${world.store}/jobs/j${round}/output.log`]));
    for (const [work, print] of [
      ["A failure's notice from 500 MB", withNeedle(flood(250))],
      [
        "The same from the tests' logs, over and over",
        `while cat ${ROOT}/tests/fixtures/logs/*/*.log; do :; done | head -c 500000000`,
      ],
    ])
      compare(work, await race(5, { ours: told(print), "`grep -ciE 'error\\|fail'`": grep }));
  });
