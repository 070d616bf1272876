// A sample of the generated command lines gives, through every way in, what it gives in the plain host.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { find } from "../../scripts/programs.js";
import { installPrograms, lineFor, resetDirectory } from "../support/lines.ts";
import { bash, call } from "../support/model.ts";
import { OpenCode, shell } from "../support/opencode.ts";
import { comparable, filesIn } from "../support/outcomes.ts";
import { lacks } from "../support/programs.ts";
import { Terminal } from "../support/terminal.ts";
import { ROOT, until, World } from "../support/world.ts";

const SAMPLE = Number(process.env.HOST_LINES_COUNT ?? 16);
const FIRST = Number(process.env.LINES_SEED ?? 0);
const IN_ORDER = { isOrdered: true };
/** All that the manual lets a result have besides the host's own text. */
const NOTES = /\n*\[(Not a success:|Note that) .*\](\n\[`tail` dropped .*\](\n(\d+:|…|\[).*)*)?/;

/** What Pi keeps of so wide a line depends on how it was read, and zsh 5.9 crashes now and then after that `wait`. */
const UNSTEADY = /wide=300000|& wait/;

/** Each of these has once done something else under bg-handoff. */
const KNOWN = {
  all: ["make latin=30000", "make lines=9 pause lines=2 pause 2>&1 | tail -3", "make say=a | tail -1; fi"],
  bash: ["declare -A m; f=k; m[$f]=1; commands=(ls pwd); echo $'Don\\'t'; (( x = (1+2)*2 )); echo $x"],
  zsh: ["set -eo pipefail\nmake lines=5 exit=2 2>&1 | tail -3\necho pushed", "list=(a b); echo $'Don\\'t' $list"],
  dash: ["make say=a |& tail -1"],
};

const OWNER = [
  "owner",
  "pi.registerTool(createBashToolDefinition(process.cwd(), { shellPath: process.env.SHELL }));",
  'import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";',
];

class Sample {
  /** A host reads standard output and error from two pipes, in any order. So each line writes to only one of them. */
  static async of(t, name) {
    const config = { graceSeconds: 60, learn: false, policy: "silent", keepJobs: 1000 };
    const world = await World.for(t, { config, settings: { shellPath: find(name) }, env: { SHELL: find(name) } });
    installPrograms(join(world.dir, "bin"));
    world.env.PATH = `${world.dir}/bin:${world.env.PATH}`;
    const texts = [...KNOWN.all, ...KNOWN[name]];
    const cwd = join(world.dir, "trial");
    for (let number = FIRST; texts.length < SAMPLE; number++) {
      const { text, isOrdered } = lineFor(name, number);
      resetDirectory(cwd);
      const { stdout, stderr } = await world.run(find(name), ["-c", text], { cwd });
      const isSlow = /=(30000|60000)\b/.test(text) && number % 2 === 0;
      const hasRace = !isOrdered && /2>&1 >|exec |signal=|PS4|set -v|tracing|ulimit/.test(text);
      if ((stdout === "" || stderr === "") && !isSlow && !hasRace && !UNSTEADY.test(text)) texts.push(text);
    }
    return Object.assign(new Sample(), { world, commands: texts.map((text, at) => `cd line${at}; ${text}`) });
  }

  /** Runs all lines in fresh directories by `way`, which gives an outcome for each. */
  async outcomes(way) {
    const directories = this.commands.map((_, at) => join(this.world.cwd, `line${at}`));
    directories.forEach(resetDirectory);
    const outcomes = await way(this.commands);
    assert.equal(outcomes.length, this.commands.length);
    const files = directories.map((directory) => filesIn(directory, { isOrdered: false }));
    return outcomes.map((outcome, at) => ({ command: this.commands[at], ...outcome, files: files[at] }));
  }
}

/** A result's text with the content of the file that it names in place of that name. */
function withFile(text) {
  const content = (path) => (existsSync(path) ? comparable(readFileSync(path), IN_ORDER) : path);
  // A note takes the place of the line ends before it.
  const withoutNotes = text.replace(NOTES, "").replace(/\n+(?=$|\n(Command exited|Exited) with code \d+$)/, "");
  return comparable(withoutNotes.replace(/(?<=Full output: |saved to )[^\s\]]+/, content), IN_ORDER);
}

function assertSame(actual, expected, way) {
  for (const [at, outcome] of actual.entries()) {
    const wanted = Object.fromEntries(Object.keys(outcome).map((key) => [key, expected[at][key]]));
    assert.deepEqual({ way, ...outcome }, { way, ...wanted });
  }
}

for (const name of ["bash", "zsh", "dash"]) {
  const skip = name !== "bash" && lacks(name);

  test(`in ${name}, Pi's bash, wait, a handoff, bg_run and another owner give what plain Pi does`, {
    skip,
  }, async (t) => {
    const sample = await Sample.of(t, name);
    const { world } = sample;
    const structured = ({ data }) => ({ code: data.exit_code, output: comparable(data.output, IN_ORDER) });
    const inForeground = (pi) => async (commands) => {
      const results = await pi.turn(...commands.map((command) => bash(command)));
      return results.map((result) => ({ ...structured(result), text: withFile(result.text) }));
    };
    const asJobs = (pi, start) => async (commands) => {
      const ids = (await pi.turn(...commands.map(start))).map(({ data }) => data.job_id);
      const jobs = await until(async () => {
        const all = await world.jobs();
        return all.every((job) => job.state === "ended") && ids.map((id) => all.find((job) => job.id === id));
      });
      // A job's log has all that enters a `tail`, in place of what that prints.
      const output = (job) => ({ output: comparable(readFileSync(job.log_path, "utf8"), IN_ORDER) });
      return jobs.map((job) => ({ code: job.exit_code, ...(!world.record(job.id).tapped && output(job)) }));
    };
    const [plain, pi, owned] = await Promise.all([
      world.pi({ extension: null }),
      world.pi(),
      world.pi({ args: world.extension(...OWNER) }),
    ]);
    const expected = await sample.outcomes(inForeground(plain));

    assertSame(await sample.outcomes(inForeground(pi)), expected, "bash");
    assertSame(await sample.outcomes(inForeground(owned)), expected, "another owner");
    // The text of a long run is its digest.
    const waited = async (commands) =>
      (await pi.turn(...commands.map((it) => bash(it, { wait: true })))).map(structured);
    assertSame(await sample.outcomes(waited), expected, "wait");
    assertSame(await sample.outcomes(asJobs(pi, (command) => call("bg_run", { command }))), expected, "bg_run");
    await pi.command("/bg-handoff timeout 0");
    assertSame(await sample.outcomes(asJobs(pi, (command) => bash(command))), expected, "a handoff");
    await owned.command("/bg-handoff timeout 0");
    assertSame(await sample.outcomes(asJobs(owned, (command) => bash(command))), expected, "a job of another owner");
  });

  test(`in ${name}, !command gives what it does in plain Pi`, { skip: skip || lacks("tmux") }, async (t) => {
    const sample = await Sample.of(t, name);
    const { world } = sample;
    const outcomeOf = ({ output, exitCode, truncated, fullOutputPath }) => ({
      code: exitCode,
      output: withFile(truncated ? `${output} Full output: ${fullOutputPath}` : output),
    });
    const typedInto = async (session, extension) => {
      const terminal = await Terminal.open(world, { args: ["--session", join(world.cwd, session)], extension });
      // Pi begins the file with the model's first answer.
      await terminal.prompt("go", "begun");
      await terminal.sees(/begun/);
      const executions = () =>
        (world.read(session).match(/.*"bashExecution".*\n/g) ?? []).map((line) => JSON.parse(line).message);
      return sample.outcomes(async (commands) => {
        for (const [at, command] of commands.entries()) {
          terminal.type("!");
          terminal.tmux("load-buffer", world.write("../typed", command), ";", "paste-buffer", "-p");
          terminal.press("Enter");
          await until(
            () => executions().length > at,
            () => terminal.screen(),
          );
        }
        return executions().map(outcomeOf);
      });
    };
    assertSame(await typedInto("ours.jsonl", ROOT), await typedInto("plain.jsonl", null), "!command");
  });

  test(`in ${name}, OpenCode's shell gives what it does alone`, { skip }, async (t) => {
    const sample = await Sample.of(t, name);
    const through = async (plugins) => {
      const server = await OpenCode.serve(sample.world, { plugins });
      const session = await server.session();
      const outcomes = await sample.outcomes(async (commands) => {
        const texts = [];
        // OpenCode keeps the files of only its latest commands.
        for (let at = 0; at < commands.length; at += 8) {
          const calls = commands.slice(at, at + 8).map((command) => shell(command));
          texts.push(...(await session.results(...calls)).map(withFile));
        }
        return texts.map((text) => ({ text }));
      });
      await session.idle();
      await server.quit();
      return outcomes;
    };
    assertSame(await through([ROOT]), await through([]), "OpenCode");
  });
}
