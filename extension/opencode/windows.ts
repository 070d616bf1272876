// The person's windows on this project: what they see, what they ask for, and what follows when the last one closes.
import { existsSync } from "node:fs";
import type { JobOptions, Run } from "../engine/protocol.ts";
import { controlsOf } from "../person/controls.ts";
import { type Result, resultOf } from "../session/results.ts";
import { byRank, messageOf } from "../text.ts";
import type { OpenCodeHub } from "./hub.ts";
import type { Methods, Sight } from "./rpc.ts";
import type { Sessions } from "./sessions.ts";

/** A window asks again within this, also across a reload. */
const GONE_MS = 3000;
/** Changes that come together are sent together. */
const DRAW_MS = 100;
const MAX_JOBS = 200;

type Handlers = {
  [Name in keyof Methods]: (
    input: Parameters<Methods[Name]>[0],
    call: { signal: AbortSignal },
  ) => ReturnType<Methods[Name]>;
};

export class Windows {
  /** The person's own, which sees every job of the project. */
  readonly #hub: OpenCodeHub;
  readonly #sessions: Sessions;
  /** For each window, what will count it as closed. */
  readonly #open = new Map<string, { timer?: NodeJS.Timeout }>();
  readonly #shown = new Set<string>();
  readonly #warnings = new Set<string>();
  #sight: Sight = { version: Date.now(), jobs: [], warnings: [] };
  #change = Promise.withResolvers<void>();
  #draw: NodeJS.Timeout | undefined;

  constructor(hub: OpenCodeHub, sessions: Sessions) {
    [this.#hub, this.#sessions] = [hub, sessions];
    hub.onChange(() => this.changed());
  }

  isAttended(session: string): boolean {
    return this.#open.size > 0 && this.#shown.has(session);
  }

  isAbandoned(session: string): boolean {
    return this.#open.size === 0 && this.#shown.has(session);
  }

  warn(text: string): void {
    if (!this.#warnings.has(text)) console.error(text);
    this.#warnings.add(text);
    this.changed();
  }

  changed(): void {
    if (this.#open.size > 0) this.#draw ??= setTimeout(() => this.#look(), DRAW_MS);
  }

  async #look(): Promise<void> {
    await this.#hub.safely(() => this.#hub.request("survey", { jobs: [] }));
    this.#draw = undefined;
    const jobs = byRank(this.#hub.jobList()).slice(0, MAX_JOBS);
    const sight = { version: this.#sight.version, jobs, warnings: [...this.#warnings] };
    if (JSON.stringify(sight) === JSON.stringify(this.#sight)) return;
    this.#sight = { ...sight, version: sight.version + 1 };
    this.#change.resolve();
    this.#change = Promise.withResolvers();
  }

  /** No model is to work, and no server to run, for nobody. */
  async #close(window: string): Promise<void> {
    this.#open.delete(window);
    if (this.#open.size > 0) return;
    const own = this.#hub.jobList().filter((job) => job.ours && !job.detached && !job.endedAt);
    await Promise.allSettled([
      ...own.map((job) => this.#hub.request("stop", { job: job.id, by: "session" })),
      ...[...this.#shown].map((session) => this.#sessions.close(session, "quit")),
    ]);
  }

  unload(): void {
    for (const timer of [this.#draw, ...[...this.#open.values()].map((it) => it.timer)]) clearTimeout(timer);
    this.#open.clear();
    this.#change.resolve();
  }

  async startForPerson(env: Run["env"], command: string, job: JobOptions, cwd?: string): Promise<Result> {
    const argv = [existsSync("/bin/bash") ? "/bin/bash" : "sh", "-c", command];
    const run = { command, argv, env, cwd: cwd ?? this.#hub.directory, caller: "person", steered: false } as const;
    const outcome = await this.#hub.request("run", { ...run, job: { ...job, keepsShell: true } }, { forPerson: true });
    if (outcome.kind !== "job") throw new Error("It has ended without becoming a job.");
    return resultOf(outcome.reply, outcome.id);
  }

  async #act({ action, job: id, env }: Parameters<Methods["act"]>[0]): Promise<string> {
    const [hub, controls] = [this.#hub, controlsOf(this.#hub, this)];
    const job = await hub.lookup(id, { byPerson: true });
    if (action === "restart") return controls.restart(job, env);
    if (action === "stop") return (await controls.stop([job])).map((reply) => reply.telling.text).join();
    await hub.request("mark", { seen: [job.id], told: [] });
    return hub.request("export", { job: job.id, numbered: true }, { forPerson: true });
  }

  readonly handlers: Handlers = {
    next: async ({ window, session, version }, { signal }) => {
      clearTimeout(this.#open.get(window)?.timer);
      const mine: { timer?: NodeJS.Timeout } = {};
      this.#open.set(window, mine);
      if (session) this.#shown.add(session);
      this.changed();
      const gone = new Promise((resolve) => signal.addEventListener("abort", resolve));
      if (version === this.#sight.version && !signal.aborted) await Promise.race([this.#change.promise, gone]);
      // A later request of that window may have come meanwhile.
      if (this.#open.get(window) === mine) mine.timer = setTimeout(() => this.#close(window), GONE_MS).unref();
      return this.#sight;
    },
    act: async (input) => ({ text: await this.#act(input).catch(messageOf) }),
    survey: async () => {
      await this.#look();
      return this.#sight;
    },
    handOff: async ({ session }) => {
      const hub = this.#sessions.open.get(session)?.hub;
      return { hadCommand: Boolean(await hub?.request("hurry", { steering: false }).catch(() => 0)) };
    },
  };
}
