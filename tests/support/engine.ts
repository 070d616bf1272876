// Drives an engine with no host, as an adapter that streams output does.
import { chmodSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { EngineClient } from "../../extension/engine/client.ts";
import { OutputStream } from "../../extension/tools/stream.ts";
import { LINE_DEADLINE_SECONDS } from "./outcomes.ts";
import { BINARY, until } from "./world.ts";

export class Engine {
  #world;
  #client;
  /** For each job, what resolves when it has ended. */
  #endings = new Map();

  static async start(world) {
    const engine = new Engine();
    // The client starts it with this process's environment, and the world knows its processes by a variable.
    const script = world.write(
      "../engine",
      `#!/bin/sh\nexec env -i BG_TEST_MARK=${world.env.BG_TEST_MARK} '${BINARY}' "$@"\n`,
    );
    chmodSync(script, 0o755);
    engine.#world = world;
    engine.#client = new EngineClient(
      script,
      ({ job }) => job.endedAt && engine.#endingOf(job.id).resolve(),
      () => {},
    );
    world.cleanups.push(() => engine.#client.close());
    const { agentDir, cwd, env } = world;
    const hello = { agentDir, cwd, tempDir: env.TMPDIR, pid: process.pid, session: "test", unattended: false };
    await engine.request("hello", { ...hello, siblings: [], anchors: [], overrides: [] });
    return engine;
  }

  request(op, args, options) {
    return this.#client.request(op, args, options);
  }

  #endingOf(id) {
    if (!this.#endings.has(id)) this.#endings.set(id, Promise.withResolvers());
    return this.#endings.get(id);
  }

  /** Resolves once the command has ended, in the foreground or as a job. It leaves no file of its output. */
  async run(run) {
    const chunks = [];
    const stream = new OutputStream((bytes) => chunks.push(bytes));
    const defaults = { env: Object.entries(this.#world.env), caller: "model", steered: false, streams: true };
    const outcome = await this.request(
      "run",
      { ...defaults, timeoutSeconds: LINE_DEADLINE_SECONDS, ...run },
      { onProgress: stream.addSnapshot },
    );
    if (outcome.kind === "job") return this.#follow(outcome.id);
    stream.addSnapshot(outcome.snapshot);
    await stream.finish();
    const wholeLog = /Whole output: (.*)\]/.exec(outcome.note ?? "")?.[1];
    for (const path of [outcome.snapshot.fullOutputPath, wholeLog]) if (path) rmSync(path);
    return { code: outcome.exitCode, output: Buffer.concat(chunks), hasNote: outcome.note !== null };
  }

  async #follow(id) {
    // An idle engine keeps no process alive, so this must.
    const alive = setTimeout(() => {}, 60_000);
    await this.#endingOf(id).promise;
    clearTimeout(alive);
    const folder = join(this.#world.store, "jobs", id);
    const [{ exitCode }] = await this.request("describe", { jobs: [id] });
    const hasNote = "piped" in JSON.parse(readFileSync(join(folder, "ending.json"), "utf8"));
    const ended = { code: exitCode, output: readFileSync(join(folder, "output.log")), hasNote };
    const isTapped = this.#world.record(id).tapped;
    await until(async () => (await this.request("remove", { jobs: [id] })) === 1);
    return { ...ended, isTapped };
  }
}
