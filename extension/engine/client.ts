import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { PROTOCOL } from "./constants.ts";
import type * as Wire from "./protocol.ts";

export type Op = Wire.Request["op"];
export type Args<O extends Op> = Extract<Wire.Request, { op: O }>["args"];
export type JobEvent = Extract<Wire.Message, { type: "job" | "removed" }>;

/** An output that several calls stand for gets an answer for each, and the engine keeps what all of them leave. */
export type HookAnswer = string | string[];

export interface RequestOptions {
  tools?: Wire.Vocabulary;
  hooks?: Wire.Hooks;
  /** Puts a question to those hooks. */
  ask?: (question: Wire.Question) => Promise<HookAnswer>;
  receipts?: Wire.ReceiptUpdate;
  /** The receipts of a text that will precede the answer, and is not in the session yet. */
  follows?: Wire.Receipt[] | undefined;
  signal?: AbortSignal | undefined;
  onProgress?: (snapshot: Wire.Snapshot) => void;
  /** An engine that has not answered by then is taken for stuck, and killed. */
  deadlineMs?: number;
}

/** bg-handoff itself failed, as opposed to refusing a request. */
export class EngineFault extends Error {
  /** A command may have begun to run, so it must not be tried again. */
  readonly started: boolean;

  constructor(message: string, started = false) {
    super(message);
    this.started = started;
  }
}

interface Pending {
  resolve(value: unknown): void;
  reject(error: Error): void;
  options: RequestOptions;
  started: boolean;
}

const CANCEL_DEADLINE_MS = 5000;
const TICK_MS = 500;
const ENGINES = Symbol.for("bg-handoff/engines/v1");

/**
 * The engines of this process. One that has had SIGSTOP would hold up commands, limits and notices, and all that Node
 * learns of it is a SIGCHLD. They share one listener, since there may be many.
 */
function engines(): Set<{ resume(): void }> {
  const shared = globalThis as { [ENGINES]?: Set<{ resume(): void }> };
  if (shared[ENGINES]) return shared[ENGINES];
  const all = new Set<{ resume(): void }>();
  let timer: NodeJS.Timeout | undefined;
  process.on("SIGCHLD", () => {
    if (timer) return;
    timer = setTimeout(() => {
      timer = undefined;
      for (const engine of all) engine.resume();
    }, TICK_MS).unref();
  });
  shared[ENGINES] = all;
  return all;
}

// Rust's strings can't hold half of a surrogate pair.
export const wellFormed = (_key: string, value: unknown): unknown =>
  typeof value === "string" ? value.toWellFormed() : value;

/** One engine process. When it ends, every request fails with `EngineFault`. */
export class EngineClient {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #pending = new Map<number, Pending>();
  readonly #onJob: (event: JobEvent) => void;
  #lastId = 0;
  #unfinishedLine = "";
  #lastWords = "";
  #death: string | undefined;

  constructor(binary: string, onJob: (event: JobEvent) => void, onExit: () => void) {
    this.#onJob = onJob;
    this.#child = spawn(binary, ["serve"]);
    const died = (cause: string): void => {
      if (this.#death !== undefined) return;
      this.#death = `its engine stopped (${[cause, this.#lastWords.trim()].filter(Boolean).join(": ")})`;
      for (const pending of this.#pending.values()) pending.reject(new EngineFault(this.#death, pending.started));
      engines().delete(this);
      onExit();
    };
    this.#child.on("error", (error) => died(error.message));
    // `close` rather than `exit`, so that all it wrote has been read.
    this.#child.on("close", (code, signal) => died(signal ?? `exit code ${code}`));
    this.#child.stdin.on("error", () => {});
    this.#child.stdout.setEncoding("utf8").on("data", (chunk: string) => this.#read(chunk));
    this.#child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      this.#lastWords = (this.#lastWords + chunk).slice(0, 300);
    });
    engines().add(this);
  }

  async request<O extends Op>(op: O, args: Args<O>, options: RequestOptions = {}): Promise<Wire.Answers[O]> {
    if (this.#death !== undefined) throw new EngineFault(this.#death);
    const id = ++this.#lastId;
    const { promise, resolve, reject } = Promise.withResolvers<unknown>();
    let watchdog: NodeJS.Timeout | undefined;
    const killAfter = (ms: number): void => {
      // Counted in ticks, so that the time for which Pi itself is suspended is not held against the engine.
      let ticks = ms / TICK_MS;
      watchdog ??= setInterval(() => (--ticks > 0 ? this.resume() : this.#signal("SIGKILL")), TICK_MS);
    };
    const cancel = (): void => {
      // Other requests are simply abandoned. A command's result says how far it got.
      if (op === "run") killAfter(CANCEL_DEADLINE_MS);
      else reject(new Error("Cancelled."));
      this.request("cancel", { request: id }).catch(() => {});
    };
    this.#pending.set(id, { resolve, reject, options, started: false });
    this.#holdPiOpen();
    const envelope = {
      id,
      protocol: PROTOCOL,
      tools: options.tools,
      hooks: options.hooks,
      receipts: options.receipts,
      request: { op, args },
    };
    this.#child.stdin.write(`${JSON.stringify(envelope, wellFormed)}\n`);
    if (options.deadlineMs) killAfter(options.deadlineMs);
    if (options.signal?.aborted) cancel();
    options.signal?.addEventListener("abort", cancel, { once: true });
    try {
      return (await promise) as Wire.Answers[O];
    } finally {
      clearInterval(watchdog);
      options.signal?.removeEventListener("abort", cancel);
      this.#pending.delete(id);
      this.#holdPiOpen();
    }
  }

  /** The engine exits at the end of its input. Jobs go on. */
  close(): void {
    this.#child.stdin.end();
  }

  resume(): void {
    this.#signal("SIGCONT");
  }

  #signal(name: "SIGCONT" | "SIGKILL"): void {
    // A child that failed to start has no pid, and pid 0 would be Pi's whole process group.
    if (this.#child.pid) this.#child.kill(name);
  }

  /** Pi stays for an answer, but not for an idle engine. */
  #holdPiOpen(): void {
    const { stdin, stdout, stderr } = this.#child;
    for (const handle of [this.#child, stdin as Socket, stdout as Socket, stderr as Socket]) {
      // Under Bun, not every stream has these.
      if (this.#pending.size > 0) handle.ref?.();
      else handle.unref?.();
    }
  }

  // `readline` would also split at U+2028, which JSON leaves unescaped.
  #read(chunk: string): void {
    const lines = chunk.split("\n");
    lines[0] = this.#unfinishedLine + lines[0];
    this.#unfinishedLine = lines.pop() ?? "";
    for (const line of lines) {
      try {
        this.#dispatch(JSON.parse(line));
      } catch (error) {
        // Thrown from a stream's listener, it would take Pi down.
        this.#lastWords = String(error);
        this.#signal("SIGKILL");
      }
    }
  }

  #dispatch(message: Wire.Message): void {
    if (message.type === "job" || message.type === "removed") {
      this.#onJob(message);
      return;
    }
    const pending = this.#pending.get(message.request);
    if (message.type === "ask") {
      const respond = (answer: HookAnswer): unknown =>
        this.request("respond", { ticket: message.ticket, texts: [answer].flat() });
      const response = pending?.options.ask?.(message.question) ?? Promise.reject();
      response.then(respond, () => respond([])).catch(() => {});
      return;
    }
    if (!pending) return;
    if (message.type === "answer") pending.resolve(message.value);
    else if (message.type === "failure") pending.reject(new Error(message.error));
    else if (message.type === "fault")
      pending.reject(new EngineFault(message.error, pending.started && !message.didNothing));
    else if (message.type === "starting") pending.started = true;
    else pending.options.onProgress?.(message.snapshot);
  }
}
