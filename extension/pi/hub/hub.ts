import { tmpdir } from "node:os";
import {
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
  type SessionShutdownEvent,
  type SessionStartEvent,
} from "@earendil-works/pi-coding-agent";
import type { HookAnswer, Op } from "../../engine/client.ts";
import type { Hello, Question } from "../../engine/protocol.ts";
import { type Guards, Hub } from "../../hub/hub.ts";
import type { Ledger } from "../../session/ledger.ts";
import { messageOf, printable } from "../../text.ts";
import { type Agent, Agents } from "./agents.ts";
import { anchorOf, LedgerReader, overridesIn } from "./branch.ts";
import { Gates } from "./gates.ts";
import { Hooks } from "./hooks.ts";
import { Origins } from "./origins.ts";

/** How often a sub-agent looks whether it has been disposed of. */
const DISPOSAL_CHECK_MS = 2000;
const OUT_OF_REACH =
  "bg-handoff can't reach other extensions' gates and redactors in this version of Pi. So output goes only in tool results, and typed lines, the event bus and agents start nothing. An update of bg-handoff may mend that.";

interface Load {
  agent: Agent;
  ctx: ExtensionContext;
  reason: SessionStartEvent["reason"];
}

type Step = (load: Pick<Load, "ctx" | "reason">) => unknown;

const isUnattended = (mode: string | undefined): boolean => mode === "print" || mode === "json";

/** The hub of one load of the extension. */
export class PiHub extends Hub {
  readonly hostName = "Pi";
  protected readonly doctorCommand = "/bg-handoff doctor";
  readonly pi: ExtensionAPI;
  /** Present from a successful start to the shutdown, after which Pi's objects throw when touched. */
  ctx: ExtensionContext | undefined;
  /** Absent if this Pi keeps them out of reach. */
  hooks: Hooks | undefined;
  /** Whether another extension runs the commands of `bash`. */
  hasOtherShell = (): boolean => false;
  /** Every extension has had its `session_start`, so it is known who owns which tool. */
  hasMetOthers = false;
  /** Another extension has `bg_run`, and so the event bus. */
  hasRival = (): boolean => this.pi.getAllTools().some(({ name }) => name === "bg_run");

  readonly #agents = new Agents();
  readonly #ledger = new LedgerReader();
  readonly #onOpen: Step[] = [];
  readonly #onReady: Step[] = [];
  #load: Load | undefined;
  /** Before that, Pi itself would have given no result to the hooks of this load. */
  #hasBegunTurn = false;
  #opened: Promise<void> | undefined;
  #readied: Promise<void> | undefined;

  readonly origins: Origins;

  constructor(pi: ExtensionAPI) {
    super();
    this.pi = pi;
    this.origins = new Origins(pi);
    pi.on("tool_execution_start", ({ toolCallId, parentToolCallId }) => {
      if (parentToolCallId) this.parentCalls.set(toolCallId, parentToolCallId);
    });
    pi.on("turn_start", () => {
      this.#hasBegunTurn = true;
      this.parentCalls.clear();
      this.isSteered = false;
    });
    pi.on("input", (event) => {
      if (event.streamingBehavior === "steer" && this.ctx) this.steer();
    });
  }

  get isOpen(): boolean {
    return this.ctx !== undefined;
  }

  get isSubAgent(): boolean {
    return this.agentId !== null;
  }

  /** `null` for the process's own agent. */
  get agentId(): string | null {
    return this.#load?.agent.id ?? null;
  }

  /** Print and JSON mode, where no person waits and only the last answer counts. */
  get unattended(): boolean {
    return isUnattended(this.ctx?.mode);
  }

  /** What the active branch says. */
  get ledger(): Ledger {
    return this.#ledger.read(this.ctx?.sessionManager);
  }

  protected guardsFor(op: Op): Guards {
    const { redacts = false, gates = true } = this.hooks ?? {};
    // A hook that goes by a call's id gets the output of a start only in that call's own result, which is cut.
    const missesStart = (op === "run" || op === "awaitStart") && this.hooks?.mayPairCalls === true;
    const editsRequests = missesStart || this.hooks?.editsRequests === true;
    const isUnasked = op === "notice" || op === "aside" || op === "reminder";
    const mayBeUnready = redacts && !this.#hasBegunTurn && this.hooks?.hasRedactorThatFollowsRuns;
    const hasOtherShell = this.greeting?.settings.trustOtherShell === false && this.hasOtherShell();
    const always = { editsRequests, gates, gatesTakeContext: gates, hasOtherShell };
    if (isUnasked && mayBeUnready) return { ...always, redacts: false, areOutOfReach: true };
    return { ...always, redacts, areOutOfReach: !this.hooks };
  }

  record(type: string, data: unknown): void {
    this.pi.appendEntry(type, data);
  }

  warn(text: string): void {
    if (this.ctx) say(this.ctx, text, "error");
  }

  enter({ reason, previousSessionFile }: Omit<SessionStartEvent, "type">, ctx: ExtensionContext): void {
    // Older Pis announce some sessions twice.
    if (this.#load) return;
    const session = reason === "reload" ? ctx.sessionManager.getSessionId() : previousSessionFile;
    const agent = this.#agents.enter(this, reason === "startup" ? undefined : { session });
    this.#load = { agent, ctx, reason };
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
    const failure = await this.connect();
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

  protected hello(): Hello {
    if (!this.#load) throw new Error("no session is open");
    const { agent, ctx } = this.#load;
    const { sessionManager, cwd, mode } = ctx;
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
    const { agent } = this.#load;
    if (reason === "quit") this.#agents.leave(agent);
    else this.#agents.handOver(agent, [ctx?.sessionManager.getSessionId(), ctx?.sessionManager.getSessionFile()]);
    this.ctx = undefined;
    await this.end(reason === "quit" || reason === "reload" ? reason : "sessionChange");
  }

  override endIfDisposed(): void {
    try {
      if (!this.hasEnded) this.#load?.ctx.isIdle();
    } catch {
      void this.shutDown("quit");
    }
  }

  async ask(question: Question): Promise<HookAnswer> {
    if (question.kind !== "redact") return this.withGates((gates) => gates.objectionTo(question));
    return this.origins.redact(this.#hooksInReach(), question);
  }

  /** Does work that may have questions for the gates, and then ends its last call. */
  async withGates<T>(work: (gates: Gates) => Promise<T>): Promise<T> {
    const gates = new Gates(() => this.#hooksInReach(), this.origins);
    let failure: string | undefined;
    try {
      return await work(gates);
    } catch (error) {
      failure = messageOf(error);
      throw error;
    } finally {
      await this.safely(() => gates.close(failure));
    }
  }

  #hooksInReach(): Hooks {
    if (!this.hooks || !this.ctx) throw new Error(OUT_OF_REACH);
    return this.hooks;
  }
}

/** Tells the person, in any mode. */
export function say(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error" = "info"): void {
  if (ctx.hasUI) ctx.ui.notify(printable(text), level);
  else process.stderr.write(`${printable(text)}\n`);
}
