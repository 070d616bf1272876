// Our `bash`, through which every command and every job starts.
import { existsSync } from "node:fs";
import {
  type BashToolInput,
  createBashToolDefinition,
  type ExtensionContext,
  type ExtensionToolContext,
  getShellConfig,
} from "@earendil-works/pi-coding-agent";
import type { Receipts } from "../conversation/receipts.ts";
import { EngineFault } from "../engine/client.ts";
import type { JobOptions, Run, RunOutcome, Snapshot, Vocabulary } from "../engine/protocol.ts";
import { type Hub, say } from "../hub/hub.ts";
import { anchorOf } from "../session/ledger.ts";
import { type Result, resultOf, textOf } from "../session/results.ts";
import { messageOf } from "../text.ts";
import { bashRenderers } from "../ui/rows.ts";
import { resolveAsPiDoes, runBuiltIn, type Streams, shellOptions } from "./builtin.ts";
import { cutShort, finishedResult, progressResult } from "./foreground.ts";
import type { Order } from "./order.ts";
import { BASH_OUTPUT } from "./schemas.ts";

/** The longest timer that Node can set, and so the longest timeout that Pi's tool takes. */
export const MAX_TIMEOUT_SECONDS = 2_147_483.647;

const WAIT = {
  type: "boolean",
  description:
    "true if you have nothing else to do until it ends: saves a request. Still returns early for a server, a prompt or the user.",
};

interface Invocation extends Streams {
  job?: JobOptions | undefined;
  /** Absent for the model. */
  by?: "script" | "person" | undefined;
  wait?: boolean;
  cwd?: string | undefined;
  /** The id of the model's call. */
  call?: string;
}

export class Bash {
  readonly #hub: Hub;
  readonly #receipts: Receipts;
  readonly #order: Order;
  #takesWait = false;
  /** Where Pi says our `bash` comes from, once we have claimed it. */
  #source: string | undefined;
  /** The options of jobs on their way through Pi's permission hooks, by the id of the call that wants them. */
  readonly #wantedJobs = new Map<string, JobOptions>();
  #steered = false;
  #hasWarned = false;

  constructor(hub: Hub, receipts: Receipts, order: Order) {
    const { pi } = hub;
    this.#hub = hub;
    this.#receipts = receipts;
    this.#order = order;
    pi.on("turn_start", () => {
      this.#steered = false;
    });
    pi.on("input", (event) => {
      if (event.streamingBehavior !== "steer" || !hub.ctx) return;
      this.#steered = true;
      hub.request("hurry", { steering: true }).catch(() => {});
    });
  }

  /** Takes over Pi's own `bash`, and no other's. Call it after every extension has had its turn. */
  claim(
    cwd: string,
    { tools, bashTakesWait = false }: { tools: { name: string; followsCommands?: boolean }[]; bashTakesWait?: boolean },
  ): void {
    if (!this.isUnclaimed) return;
    const builtIn = createBashToolDefinition(cwd);
    const followsCommands = (name: string): boolean => tools.some((tool) => tool.name === name && tool.followsCommands);
    this.#takesWait = bashTakesWait;
    this.#hub.pi.registerTool({
      ...builtIn,
      ...bashRenderers(builtIn, this.#hub),
      parameters: {
        ...builtIn.parameters,
        properties: { ...builtIn.parameters.properties, ...(bashTakesWait && { wait: WAIT }) },
      } as typeof builtIn.parameters,
      outputSchema: BASH_OUTPUT,
      prepareArguments: (args) => {
        const { wait, ...known } = (args ?? {}) as BashToolInput & { wait?: unknown };
        return bashTakesWait && /^(true|1)$/i.test(String(wait)) ? { ...known, wait: true } : known;
      },
      execute: async (id, input: BashToolInput & { wait?: boolean }, signal, onUpdate, ctx) => {
        const { parentCalls } = this.#hub;
        const parent = parentCalls.get(id);
        const wanted = parent === undefined ? undefined : this.#wantedJobs.get(parent);
        const [call, order] = [wanted && parent ? parent : id, this.#order];
        const by = parentCalls.has(call) ? "script" : undefined;
        const wait = input.wait || order.batch.namesAfter(id).some(followsCommands);
        if (!wanted) await order.turnOf(id, signal).then(() => order.ensureMayAct(id));
        const job = wanted && { ...wanted, after: await order.conditionOf(call, wanted.after) };
        const result = await this.run(input, ctx, { signal, onUpdate, job, by, wait, call });
        return this.#receipts.issue(id, result) as Awaited<ReturnType<typeof builtIn.execute>>;
      },
    });
    this.#source = this.#owner()?.path;
  }

  #owner(): { source: string; path: string } | undefined {
    return this.#hub.pi.getAllTools().find((tool) => tool.name === "bash")?.sourceInfo;
  }

  get roles(): Vocabulary {
    return this.#takesWait ? { wait: "wait: true" } : {};
  }

  get isUnclaimed(): boolean {
    return this.#owner()?.source === "builtin";
  }

  get exists(): boolean {
    return this.#owner() !== undefined;
  }

  /** Why no job can be started, if none can. */
  refusal(): string | undefined {
    const owner = this.#owner();
    if (!owner) return "Pi has no bash tool, so bg-handoff starts no jobs.";
    if (owner.path === this.#source) return undefined;
    return `Another extension owns bash (${owner.path}), so bg-handoff hands nothing off and starts no jobs.`;
  }

  /** Starts a job by way of a `bash` call, so that whatever gates `bash` gates it too. */
  async startJob(callId: string, input: BashToolInput, job: JobOptions, ctx: ExtensionToolContext): Promise<Result> {
    const refusal = this.refusal();
    if (refusal) throw new Error(`${refusal} Use bash itself.`);
    this.#wantedJobs.set(callId, job);
    const { result, isError } = await ctx.executeTool("bash", input).finally(() => this.#wantedJobs.delete(callId));
    if (isError) throw new Error(textOf(result));
    return result as Result;
  }

  async run(input: BashToolInput, ctx: ExtensionContext, how: Invocation): Promise<Result> {
    const hub = this.#hub;
    const { signal, onUpdate, job } = how;
    const builtIn = (): Promise<Result> => runBuiltIn(input, ctx, shellOptions(hub.pi), how);
    if (!job && hub.settings.mode === "off") return builtIn();

    const { timeout } = input;
    const isBadTimeout = timeout !== undefined && !(timeout > 0 && timeout <= MAX_TIMEOUT_SECONDS);
    // Pi's tool refuses these in its own words before it starts anything.
    if (isBadTimeout || signal?.aborted || input.command.includes("\0")) return builtIn();
    const run = await this.plan(input, ctx, how);
    onUpdate?.({ content: [], details: undefined });
    let latest: Snapshot | undefined;
    const onProgress = (snapshot: Snapshot): void => {
      latest = snapshot;
      onUpdate?.(progressResult(snapshot));
    };
    const startedAt = performance.now();
    let outcome: RunOutcome;
    try {
      outcome = await hub.request("run", run, { signal, onProgress });
    } catch (error) {
      if (!(error instanceof EngineFault)) throw cutShort(latest, messageOf(error));
      if (!error.started && !job) return this.#fallBack(error, ctx, builtIn);
      const fate = error.started
        ? "The command was stopped, unless it had just become a job, and has not been run again. bash still works."
        : "Nothing was started.";
      throw cutShort(latest, `bg-handoff failed: ${error.message}. ${fate}`);
    }
    if (outcome.kind === "job") return this.#started(outcome, run, how);
    if (outcome.snapshot.totalBytes > (latest?.totalBytes ?? 0)) onProgress(outcome.snapshot);
    return finishedResult(outcome, timeout, performance.now() - startedAt);
  }

  /** What the engine needs to run a command as Pi would. */
  async plan(input: BashToolInput, ctx: ExtensionContext, { job, by, wait, cwd = ctx.cwd }: Invocation): Promise<Run> {
    const options = shellOptions(this.#hub.pi);
    const { shell, args } = getShellConfig(options.shellPath);
    if (!existsSync(cwd)) throw new Error(`Working directory does not exist: ${cwd}\nCannot execute bash commands.`);
    const { script, env } = await resolveAsPiDoes(input, ctx, options);
    const leaf = ctx.sessionManager.getLeafEntry();
    return {
      command: input.command,
      argv: [shell, ...args, script],
      cwd,
      env,
      // Node reads it by setting it, which a thread that makes a file could notice.
      umask: process.platform === "linux" ? undefined : process.umask(),
      timeoutSeconds: input.timeout,
      caller: (job && by === "script" ? undefined : by) ?? (this.#hub.unattended ? "unattended" : "model"),
      wait,
      anchor: leaf && anchorOf(leaf),
      steered: this.#steered,
      job,
    };
  }

  /** The model's start returns what it would ask next. If that is cut short, the job has started all the same. */
  async #started(
    { id, reply, replaced, isStarting }: Extract<RunOutcome, { kind: "job" }>,
    { caller }: Run,
    { by, signal, call }: Invocation,
  ): Promise<Result> {
    if (call) this.#order.batch.launch(call, id);
    const awaitsStart = isStarting && !by && !this.#steered;
    const latest = awaitsStart
      ? await this.#hub.request("awaitStart", { job: id, caller }, { signal }).catch(() => reply)
      : reply;
    const text = [replaced.text, latest.telling.text].filter(Boolean).join("\n");
    return resultOf({ ...latest, telling: { text, receipts: [...replaced.receipts, ...latest.telling.receipts] } }, id);
  }

  /** For a command that provably has not started. */
  #fallBack(fault: EngineFault, ctx: ExtensionContext, builtIn: () => Promise<Result>): Promise<Result> {
    const warning = `bg-handoff failed: ${fault.message}. While it does, Pi's own bash runs commands, and nothing is handed off. /bg-handoff doctor tells more.`;
    if (!this.#hasWarned && this.#hub.ctx) say(ctx, warning, "warning");
    this.#hasWarned = true;
    return builtIn();
  }
}
