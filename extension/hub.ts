import { tmpdir } from "node:os";
import { type ExtensionAPI, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import { anchorOf, type Ledger, LedgerReader, overridesIn } from "./conversation/ledger.ts";
import { buildAdvice, findBinary } from "./engine/binary.js";
import { type Answers, type Args, EngineClient, EngineDown, type Op, type RequestOptions } from "./engine/client.ts";
import type { Greeting, JobView, Settings, ShutdownReason, Vocabulary } from "./engine/protocol.ts";
import { messageOf, printable } from "./text.ts";

const HELLO_DEADLINE_MS = 10_000;
const SHUTDOWN_DEADLINE_MS = 8000;
const MAX_RESTART_DELAY_MS = 30_000;
/** An engine that lasted this long did not die of its own start. */
const HEALTHY_UPTIME_MS = 2000;

/** What every part of the extension shares: the session, the engine, and a mirror of the engine's jobs. */
export class Hub {
  readonly pi: ExtensionAPI;
  /** Present from a successful start to the shutdown, after which Pi's objects throw when touched. */
  ctx: ExtensionContext | undefined;
  greeting: Greeting | undefined;
  /** Why bg-handoff is off, if it is. */
  unavailable: string | undefined;
  jobs = new Map<string, JobView>();
  /** For each call of this turn that another tool made, that tool's call. */
  readonly parentCalls = new Map<string, string>();
  /** Set by the tools, which know which of them are active. */
  vocabulary: () => Vocabulary = () => ({});

  #engine: Promise<EngineClient> | undefined;
  #restartDelay = 0;
  #restartTimer: NodeJS.Timeout | undefined;
  #listeners = new Set<() => unknown>();
  #changeIsQueued = false;
  readonly #ledger = new LedgerReader();

  constructor(pi: ExtensionAPI) {
    this.pi = pi;
    pi.on("tool_execution_start", ({ toolCallId, parentToolCallId }) => {
      if (parentToolCallId) this.parentCalls.set(toolCallId, parentToolCallId);
    });
    pi.on("turn_start", () => this.parentCalls.clear());
  }

  get settings(): Settings {
    if (!this.greeting) throw new Error(this.unavailable ?? "bg-handoff has not started.");
    return this.greeting.settings;
  }

  /** Print and JSON mode, where no person waits and only the last answer counts. */
  get unattended(): boolean {
    return this.ctx?.mode === "print" || this.ctx?.mode === "json";
  }

  /** What the active branch says. */
  get ledger(): Ledger {
    return this.#ledger.read(this.ctx?.sessionManager);
  }

  /** Newest first. */
  jobList(): JobView[] {
    return [...this.jobs.values()].sort((a, b) => Number(b.id.slice(1)) - Number(a.id.slice(1)));
  }

  async start(ctx: ExtensionContext): Promise<void> {
    // Older Pis announce some sessions twice.
    if (this.ctx || this.unavailable) return;
    this.ctx = ctx;
    try {
      await this.#connect(ctx);
    } catch (error) {
      const advice = error instanceof EngineDown ? `. ${buildAdvice}` : "";
      this.unavailable = `bg-handoff is off and Pi's own bash stays: ${messageOf(error)}${advice}`;
      this.ctx = undefined;
      say(ctx, this.unavailable, "warning");
    }
  }

  async shutDown(reason: ShutdownReason): Promise<void> {
    const ctx = this.ctx;
    if (!ctx) return;
    clearTimeout(this.#restartTimer);
    const engine = this.#connect(ctx);
    this.ctx = undefined;
    try {
      const client = await engine;
      await client.request("shutdown", { reason }, { deadlineMs: SHUTDOWN_DEADLINE_MS }).finally(() => client.close());
    } catch {
      // Keepers watch Pi themselves, and the next engine finds them.
    }
  }

  /** Starts a new engine if the last one has died. */
  async request<O extends Op>(op: O, args: Args<O>, options: RequestOptions = {}): Promise<Answers[O]> {
    for (let attempt = 1; ; attempt++) {
      if (!this.ctx) throw new EngineDown(this.unavailable ?? "its session has ended");
      const tools = this.vocabulary();
      try {
        const engine = await this.#connect(this.ctx).catch((error) => Promise.reject(new EngineDown(messageOf(error))));
        return await engine.request(op, args, { tools, ...options });
      } catch (error) {
        // Nothing is run or typed twice.
        if (!(error instanceof EngineDown) || error.started || op === "input" || attempt === 2) throw error;
      }
    }
  }

  #connect(ctx: ExtensionContext): Promise<EngineClient> {
    this.#engine ??= this.#launch(ctx).catch((error) => {
      this.#engine = undefined;
      throw error;
    });
    return this.#engine;
  }

  async #launch(ctx: ExtensionContext): Promise<EngineClient> {
    const jobs = new Map<string, JobView>();
    const startedAt = Date.now();
    const client = new EngineClient(
      findBinary(),
      (event) => {
        if (event.type === "job") jobs.set(event.job.id, event.job);
        else jobs.delete(event.job);
        this.changed();
      },
      () => {
        if (this.jobs !== jobs) return;
        this.#engine = undefined;
        if (Date.now() - startedAt > HEALTHY_UPTIME_MS) this.#restartDelay = 0;
        this.#restartSoon();
      },
    );
    const entries = ctx.sessionManager.getEntries();
    const hello = {
      agentDir: getAgentDir(),
      tempDir: tmpdir(),
      pid: process.pid,
      session: ctx.sessionManager.getSessionId(),
      anchors: entries.map(anchorOf),
      overrides: overridesIn(entries),
    };
    this.greeting = await client.request("hello", hello, { deadlineMs: HELLO_DEADLINE_MS });
    this.jobs = jobs;
    this.changed();
    return client;
  }

  /** Without an engine, no ending would be told. */
  #restartSoon(): void {
    clearTimeout(this.#restartTimer);
    if (!this.ctx) return;
    const restart = (): unknown => this.ctx && this.#connect(this.ctx).catch(() => this.#restartSoon());
    this.#restartTimer = setTimeout(() => this.safely(restart), this.#restartDelay).unref();
    this.#restartDelay = Math.min(this.#restartDelay * 2 + 50, MAX_RESTART_DELAY_MS);
  }

  /** Called soon after jobs, waits or settings have changed. Returns how to stop listening. */
  onChange(listener: () => unknown): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  changed(): void {
    if (this.#changeIsQueued) return;
    this.#changeIsQueued = true;
    setImmediate(() => {
      this.#changeIsQueued = false;
      for (const listener of [...this.#listeners]) this.safely(listener);
    });
  }

  /** For timers and events, where an exception would take Pi down. Does nothing once the session has ended. */
  async safely(work: () => unknown): Promise<void> {
    try {
      if (this.ctx) await work();
    } catch (error) {
      try {
        if (this.ctx && !(error instanceof EngineDown)) say(this.ctx, `bg-handoff: ${messageOf(error)}`, "error");
      } catch {
        // The session was disposed of without a shutdown event.
        this.ctx = undefined;
      }
    }
  }
}

/** Tells the person, in any mode. */
export function say(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error" = "info"): void {
  if (ctx.hasUI) ctx.ui.notify(printable(text), level);
  else process.stderr.write(`${printable(text)}\n`);
}
