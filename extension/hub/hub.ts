import { tmpdir } from "node:os";
import {
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
  type SessionShutdownEvent,
  type SessionStartEvent,
} from "@earendil-works/pi-coding-agent";
import { type Args, EngineFault, type Op, type RequestOptions } from "../engine/client.ts";
import type {
  Answers,
  Greeting,
  Hello,
  JobView,
  Policy,
  Question,
  Receipt,
  Settings,
  Vocabulary,
} from "../engine/protocol.ts";
import { anchorOf, type Ledger, LedgerReader, overridesIn } from "../session/ledger.ts";
import { textOf } from "../session/results.ts";
import { messageOf, printable } from "../text.ts";
import { type Agent, Agents } from "./agents.ts";
import { Connection } from "./connection.ts";
import { Hooks } from "./hooks.ts";

/** How often a sub-agent looks whether it has been disposed of. */
const DISPOSAL_CHECK_MS = 2000;
const OUT_OF_REACH =
  "bg-handoff can't reach other extensions' gates and redactors in this version of Pi. So output goes only in tool results, and typed lines, the event bus and agents start nothing. An update of bg-handoff may mend that.";
/** Their answers are only drawn. */
const FOR_THE_PERSON: Op[] = ["view", "find", "survey"];

interface Load {
  agent: Agent;
  connection: Connection;
  ctx: ExtensionContext;
  reason: SessionStartEvent["reason"];
}

type Step = (load: Pick<Load, "ctx" | "reason">) => unknown;

const isUnattended = (mode: string | undefined): boolean => mode === "print" || mode === "json";

/** What every part of the extension shares: the session, the engine, and a mirror of the engine's jobs. */
export class Hub {
  readonly pi: ExtensionAPI;
  /** Present from a successful start to the shutdown, after which Pi's objects throw when touched. */
  ctx: ExtensionContext | undefined;
  /** Absent if this Pi keeps them out of reach. */
  hooks: Hooks | undefined;
  /** Why bg-handoff is off, if it is. */
  unavailable: string | undefined;
  /** Every extension has had its `session_start`, so it is known who owns which tool. */
  hasMetOthers = false;
  /** A message of the person's waits for this turn to end. */
  isSteered = false;
  /** For each call of this turn that another tool made, that tool's call. */
  readonly parentCalls = new Map<string, string>();
  /** Those of this turn's results, which reach the session only when all its calls are done. */
  receiptsUnderWay: Receipt[] = [];
  /** Starts and stops on the event bus. Until each has its response, no ending is announced there and no job is let go. */
  changesUnderWay = 0;
  /** Another extension has `bg_run`, and so the event bus. */
  hasRival = (): boolean => this.pi.getAllTools().some(({ name }) => name === "bg_run");
  /** Set by the tools, which know which of them are active. */
  vocabulary: () => Vocabulary = () => ({});

  readonly #agents = new Agents();
  readonly #ledger = new LedgerReader();
  readonly #end = new AbortController();
  readonly #listeners = new Set<() => unknown>();
  readonly #onOpen: Step[] = [];
  readonly #onReady: Step[] = [];
  #load: Load | undefined;
  #opened: Promise<void> | undefined;
  #readied: Promise<void> | undefined;
  #changeIsQueued = false;

  constructor(pi: ExtensionAPI) {
    this.pi = pi;
    pi.on("tool_execution_start", ({ toolCallId, parentToolCallId }) => {
      if (parentToolCallId) this.parentCalls.set(toolCallId, parentToolCallId);
    });
    pi.on("turn_start", () => {
      this.parentCalls.clear();
      this.isSteered = false;
    });
    pi.on("input", (event) => {
      if (event.streamingBehavior !== "steer" || !this.ctx) return;
      this.isSteered = true;
      this.request("hurry", { steering: true }).catch(() => {});
    });
  }

  get greeting(): Greeting | undefined {
    return this.#load?.connection.greeting;
  }

  get hasEnded(): boolean {
    return this.#end.signal.aborted;
  }

  get isSubAgent(): boolean {
    return this.agentId !== null;
  }

  /** `null` for the process's own agent. */
  get agentId(): string | null {
    return this.#load?.agent.id ?? null;
  }

  get jobs(): Map<string, JobView> {
    return this.#load?.connection.jobs ?? new Map();
  }

  get settings(): Settings {
    if (!this.greeting) throw new Error(this.unavailable ?? "bg-handoff has not started.");
    return this.greeting.settings;
  }

  /** Print and JSON mode, where no person waits and only the last answer counts. */
  get unattended(): boolean {
    return isUnattended(this.ctx?.mode);
  }

  /** What the active branch says. */
  get ledger(): Ledger {
    return this.#ledger.read(this.ctx?.sessionManager);
  }

  /** Newest first. */
  jobList(): JobView[] {
    return [...this.jobs.values()].sort((a, b) => Number(b.id.slice(1)) - Number(a.id.slice(1)));
  }

  /** The job that an id or a name means. Another's job is changed only by its id. */
  async lookup(job: string, { byPerson = false, toChange = false } = {}): Promise<JobView> {
    const found = this.jobs.get(await this.request("lookup", { job, byPerson, toChange }));
    if (!found) throw new Error(`There is no job ${job} any more.`);
    return found;
  }

  /** Whether the active branch is the one to hear of it. */
  isOnBranch(job: JobView): boolean {
    return job.ours && !job.hidden && this.ledger.anchors.has(job.anchor ?? "");
  }

  policyOf(job: JobView): Policy {
    return job.policy ?? this.settings.policy;
  }

  enter({ reason, previousSessionFile }: Omit<SessionStartEvent, "type">, ctx: ExtensionContext): void {
    // Older Pis announce some sessions twice.
    if (this.#load) return;
    const session = reason === "reload" ? ctx.sessionManager.getSessionId() : previousSessionFile;
    const agent = this.#agents.enter(this, reason === "startup" ? undefined : { session });
    const connection = new Connection({
      hello: () => this.#hello(ctx, agent),
      receipts: () => this.ledger.receipts,
      receiptsUnderWay: () => this.receiptsUnderWay,
      changed: () => this.changed(),
    });
    this.#load = { agent, connection, ctx, reason };
    const check = this.isSubAgent ? setInterval(() => this.endIfDisposed(), DISPOSAL_CHECK_MS).unref() : undefined;
    this.onEnd(() => clearInterval(check));
  }

  /** Starts the engine unless that has been done, and takes the steps that are due. It never fails. */
  async ready(): Promise<void> {
    const load = this.#load;
    if (!load || this.hasEnded) return;
    this.#opened ??= this.#open(load);
    await this.#opened;
    if (this.hasMetOthers) this.#readied ??= this.#take(this.#onReady, load);
    await this.#readied;
  }

  /** Once the engine runs. */
  onOpen(step: Step): void {
    this.#onOpen.push(step);
  }

  /** After that, and once `hasMetOthers`. */
  onReady(step: Step): void {
    this.#onReady.push(step);
  }

  async #open(load: Load): Promise<void> {
    const failure = await load.connection.open().catch(messageOf);
    this.endIfDisposed();
    if (this.hasEnded) return;
    if (failure) {
      this.unavailable = `bg-handoff is off and Pi's own bash stays: ${failure}`;
      return say(load.ctx, this.unavailable, "warning");
    }
    this.ctx = load.ctx;
    this.hooks = Hooks.of(load.ctx);
    if (!this.hooks) say(load.ctx, OUT_OF_REACH, "warning");
    this.changed();
    await this.#take(this.#onOpen, load);
  }

  async #take(steps: Step[], load: Load): Promise<void> {
    for (const step of steps) await this.safely(() => step(load));
  }

  #hello({ sessionManager, cwd, mode }: ExtensionContext, agent: Agent): Hello {
    const entries = sessionManager.getEntries();
    return {
      agentDir: getAgentDir(),
      tempDir: tmpdir(),
      pid: process.pid,
      agent: agent.id ?? undefined,
      siblings: this.#agents.siblingsOf(agent),
      session: sessionManager.getSessionId(),
      cwd,
      unattended: isUnattended(mode),
      anchors: entries.map(anchorOf),
      overrides: overridesIn(entries),
    };
  }

  /** `ctx` is absent for a session that has been disposed of. */
  async shutDown(reason: SessionShutdownEvent["reason"], ctx?: ExtensionContext): Promise<void> {
    if (!this.#load || this.hasEnded) return;
    const { agent, connection } = this.#load;
    if (reason === "quit") this.#agents.leave(agent);
    else this.#agents.handOver(agent, [ctx?.sessionManager.getSessionId(), ctx?.sessionManager.getSessionFile()]);
    this.ctx = undefined;
    this.#end.abort();
    if (this.#opened && !this.unavailable)
      await connection.close(reason === "quit" || reason === "reload" ? reason : "sessionChange");
  }

  endIfDisposed(): void {
    try {
      if (!this.hasEnded) this.#load?.ctx.isIdle();
    } catch {
      void this.shutDown("quit");
    }
  }

  /** For timers and the like. Unlike `session_shutdown`, it also comes for a session that is disposed of. */
  onEnd(listener: () => void): void {
    this.#end.signal.addEventListener("abort", listener);
  }

  /** Unless it is `forPerson`, all output in its answer has passed the hooks. */
  async request<O extends Op>(
    op: O,
    args: Args<O>,
    options: RequestOptions & { forPerson?: true } = {},
  ): Promise<Answers[O]> {
    if (!this.ctx || !this.#load) throw new EngineFault(this.unavailable ?? "its session has ended");
    const { redacts = false, gates = true } = this.hooks ?? {};
    const hooks =
      options.forPerson || FOR_THE_PERSON.includes(op) ? undefined : { redacts, gates, areOutOfReach: !this.hooks };
    const ask = (question: Question): Promise<string> => this.#ask(question);
    return this.#load.connection.request(op, args, { tools: this.vocabulary(), hooks, ask, ...options });
  }

  async #ask(question: Question): Promise<string> {
    const [{ hooks }, { command }] = [this, question];
    if (!hooks || !this.ctx) throw new Error(OUT_OF_REACH);
    if (question.kind === "redact")
      return textOf({ content: await hooks.redact("bash", { command }, [{ type: "text", text: question.text }]) });
    const input = { command };
    const reason = await hooks.gate("bash", input);
    // What a gate only puts around a command, it has put around the job's own.
    return (
      reason ?? (input.command.includes(command) ? "" : "Another extension rewrites that command, so run it with bash.")
    );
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
      this.endIfDisposed();
      if (this.ctx && !(error instanceof EngineFault)) say(this.ctx, `bg-handoff: ${messageOf(error)}`, "error");
    }
  }
}

/** Tells the person, in any mode. */
export function say(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error" = "info"): void {
  if (ctx.hasUI) ctx.ui.notify(printable(text), level);
  else process.stderr.write(`${printable(text)}\n`);
}
