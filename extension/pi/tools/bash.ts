// Our `bash`, through which every command and every job starts. Where another extension owns `bash`, that runs them.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import {
  type BashToolInput,
  createBashToolDefinition,
  type ExtensionContext,
  type ExtensionToolContext,
  getShellConfig,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { EngineFault } from "../../engine/client.ts";
import type { JobOptions, Run, RunOutcome, Snapshot } from "../../engine/protocol.ts";
import { START } from "../../session/ledger.ts";
import { FORMAT, type Result, startedJobOf, textOf } from "../../session/results.ts";
import { messageOf } from "../../text.ts";
import type { Order } from "../../tools/order.ts";
import { BASH_OUTPUT } from "../../tools/schemas.ts";
import { jobResult, MAX_TIMEOUT_SECONDS, WAIT_ARGUMENT } from "../../tools/shell.ts";
import type { Receipts } from "../conversation/receipts.ts";
import { anchorOf } from "../hub/branch.ts";
import { type Execute, wrapTool } from "../hub/hooks.ts";
import { type PiHub, say } from "../hub/hub.ts";
import { bashRenderers } from "../ui/rows.ts";
import {
  AGENT_VARIABLES,
  resolveAsPiDoes,
  runBuiltIn,
  type Streams,
  shellOptions,
  withoutVariables,
} from "./builtin.ts";
import { cutShort, finishedResult, progressResult, timedOut } from "./foreground.ts";
import { Relay } from "./relay.ts";

interface Invocation extends Streams {
  job?: JobOptions | undefined;
  /** Absent for the model. */
  by?: "script" | "person" | undefined;
  wait?: boolean;
  takesDigest?: boolean;
  cwd?: string | undefined;
  /** The id of the model's call. */
  call?: string;
  /** The command as it was before the gates. */
  written?: string | undefined;
}

const OTHER_TOOLS = Symbol.for("bg-handoff/other-tools/v1");

/** For each agent of this process, the latest `bash` of another extension. */
function otherTools(): Map<string | null, Execute> {
  const shared = globalThis as { [OTHER_TOOLS]?: Map<string | null, Execute> };
  shared[OTHER_TOOLS] ??= new Map();
  return shared[OTHER_TOOLS];
}

interface WantedJob {
  job: JobOptions;
  /** It gets the job's id, which a hook may take out of the result. */
  onStart(job: string): void;
}

export class Bash {
  readonly #hub: PiHub;
  readonly #receipts: Receipts;
  readonly #order: Order;
  #takesWait = false;
  /** Where Pi says our `bash` comes from, once we have claimed it. */
  #source: string | undefined;
  /** The options of jobs on their way through Pi's permission hooks, by the id of the call that wants them. */
  readonly #wantedJobs = new Map<string, WantedJob>();
  #followsCommands = (_tool: string): boolean => false;
  /** The `bash` of another extension, once it has been wrapped. */
  #other: Execute | undefined;
  /** The later `bash` whose looks ours has taken. */
  #followed: ToolDefinition | undefined;
  #hasWarned = false;

  constructor(hub: PiHub, receipts: Receipts, order: Order) {
    this.#hub = hub;
    this.#receipts = receipts;
    this.#order = order;
    hub.hasOtherShell = () => this.#isAnothers;
  }

  /** Takes over Pi's own `bash`, and no other's. Call it after every extension has had its turn. */
  claim(
    cwd: string,
    { tools, bashTakesWait = false }: { tools: { name: string; followsCommands?: boolean }[]; bashTakesWait?: boolean },
  ): void {
    this.#takesWait = bashTakesWait;
    this.#followsCommands = (name) => tools.some((tool) => tool.name === name && tool.followsCommands);
    if (this.#owner()?.source !== "builtin") return;
    const builtIn = createBashToolDefinition(cwd);
    this.#registerAs({ ...builtIn, ...bashRenderers(builtIn, this.#hub) } as unknown as ToolDefinition);
    this.#source = this.#owner()?.path;
  }

  /** Registers a `bash` that the model and the person see as that tool. */
  #registerAs(tool: ToolDefinition): void {
    this.#hub.pi.registerTool({
      ...tool,
      ...this.#shapeOf(tool),
      execute: (id, input, signal, onUpdate, ctx) =>
        this.#execute(id, input as BashToolInput, ctx, { signal, onUpdate }) as ReturnType<ToolDefinition["execute"]>,
    });
  }

  /** Gives our tool the description and the arguments of one that has come later. */
  #followLaterBash(): void {
    const later = this.#hub.hooks?.laterBash();
    if (!later || later === this.#followed) return;
    this.#followed = later;
    // Pi is in the middle of working out its tools.
    queueMicrotask(() => void this.#hub.safely(async () => this.#registerAs(later)));
  }

  /** What runs the commands, unless we do. */
  #otherExecute(): Execute | undefined {
    if (!this.#holdsName) return this.#other;
    const { hooks } = this.#hub;
    const later = hooks?.laterBash();
    return later && hooks?.executeOf(later);
  }

  /** Stands before the `bash` of another extension, which still runs every command. Call it with each loadout. */
  wrapOther: NonNullable<ToolDefinition["prepareLoadout"]> = ({ registered }) => {
    const tool = registered.find(({ name }) => name === "bash");
    if (this.#holdsName) this.#followLaterBash();
    if (!tool || this.#holdsName || this.#owner()?.source === "builtin") return undefined;
    const execute: Execute = (id, input, signal, onUpdate) => {
      const { ctx } = this.#hub;
      if (!ctx) return other(id, input, signal, onUpdate);
      return this.#execute(id, input as BashToolInput, ctx, { signal, onUpdate }) as ReturnType<Execute>;
    };
    const other: Execute = wrapTool(tool, () => ({ ...this.#shapeOf(tool), execute }));
    this.#other = other;
    otherTools().set(this.#hub.agentId, other);
    return undefined;
  };

  /** The tool's own arguments and ours. */
  #shapeOf<T extends Pick<ToolDefinition, "parameters" | "prepareArguments">>({
    parameters,
    prepareArguments,
  }: T): Pick<T, "parameters" | "prepareArguments"> & { outputSchema: typeof BASH_OUTPUT } {
    const { properties } = parameters as { properties?: object };
    return {
      parameters: { ...parameters, properties: { ...properties, ...(this.#takesWait && { wait: WAIT_ARGUMENT }) } },
      outputSchema: BASH_OUTPUT,
      prepareArguments: (args) => {
        const { wait, ...rest } = (args ?? {}) as { wait?: unknown };
        const known = prepareArguments?.(rest) ?? rest;
        return this.#takesWait && /^(true|1)$/i.test(String(wait)) ? { ...known, wait: true } : known;
      },
    };
  }

  async #execute(
    id: string,
    given: BashToolInput & { wait?: boolean },
    ctx: ExtensionContext,
    streams: Streams,
  ): Promise<Result> {
    const { wait: asked, ...input } = given;
    const [{ parentCalls }, order] = [this.#hub, this.#order];
    const parent = parentCalls.get(id);
    const start = parent === undefined ? undefined : this.#wantedJobs.get(parent);
    const wanted = start?.job;
    const call = wanted && parent ? parent : id;
    const by = parentCalls.has(call) ? "script" : undefined;
    const wait = asked || order.batch.namesAfter(id).some(this.#followsCommands);
    if (!wanted) await order.turnOf(id, streams.signal).then(() => order.ensureMayAct(id));
    const job = wanted && { ...wanted, after: await order.conditionOf(call, wanted.after) };
    const { origins } = this.#hub;
    // A gate may have changed the command in the call of a job tool already.
    const inOuterCall = wanted && !wanted.service?.declared ? origins.writtenIn(call, "command") : undefined;
    const written = inOuterCall || origins.writtenIn(id, "command");
    const how = { ...streams, job, by, wait, takesDigest: asked && !by, call, written } as const;
    const result = await origins.follow(id, given, () => this.run(input, ctx, how));
    const started = startedJobOf(result);
    if (started) start?.onStart(started);
    return this.#receipts.issue(id, result);
  }

  #owner(): { source: string; path: string } | undefined {
    return this.#hub.pi.getAllTools().find((tool) => tool.name === "bash")?.sourceInfo;
  }

  /** Pi calls our tool for `bash`. */
  get #holdsName(): boolean {
    const owner = this.#owner();
    return owner !== undefined && owner.path === this.#source;
  }

  /** Another extension runs its commands. Each request to the engine asks this, so Pi's tools are listed only once. */
  get #isAnothers(): boolean {
    const owner = this.#owner();
    if (!owner || owner.source === "builtin") return false;
    return owner.path !== this.#source || this.#hub.hooks?.laterBash() !== undefined;
  }

  /** No other extension runs its commands. */
  get isOurs(): boolean {
    return this.#holdsName && !this.#hub.hooks?.laterBash();
  }

  get exists(): boolean {
    return this.#owner() !== undefined;
  }

  /** Why no job can be started, if none can. */
  refusal(): string | undefined {
    const owner = this.#owner();
    if (!owner) return "Pi has no bash tool, so bg-handoff starts no jobs.";
    if (this.#holdsName || this.#other) return undefined;
    return `Another extension owns bash (${owner.path}), and no job tool is active, so bg-handoff hands nothing off and starts no jobs.`;
  }

  /** Starts a job by way of a `bash` call, so that whatever gates `bash` gates it too. */
  async startJob(callId: string, input: BashToolInput, start: WantedJob, ctx: ExtensionToolContext): Promise<Result> {
    const refusal = this.refusal();
    if (refusal) throw new Error(`${refusal} Use bash itself.`);
    this.#wantedJobs.set(callId, start);
    const { result, isError } = await ctx.executeTool("bash", input).finally(() => this.#wantedJobs.delete(callId));
    if (isError) throw new Error(textOf(result));
    return result as Result;
  }

  async startForPerson(ctx: ExtensionContext, command: string, job: JobOptions, cwd?: string): Promise<Result> {
    const refusal = this.refusal();
    if (refusal) throw new Error(refusal);
    // The job belongs to every branch that holds this entry.
    this.#hub.record(START, { format: FORMAT });
    return this.run({ command }, ctx, { job, by: "person", cwd });
  }

  async run(input: BashToolInput, ctx: ExtensionContext, how: Invocation): Promise<Result> {
    const hub = this.#hub;
    const { signal, onUpdate, job } = how;
    const other = this.#otherExecute();
    const callId = how.call ?? randomUUID();
    const builtIn = (): Promise<Result> =>
      other?.(callId, input, signal, onUpdate) ?? runBuiltIn(input, ctx, shellOptions(hub.pi), how);
    if (!job && hub.settings.mode === "off") return builtIn();

    const { timeout } = input;
    const isBadTimeout = timeout !== undefined && !(timeout > 0 && timeout <= MAX_TIMEOUT_SECONDS);
    // Pi's tool refuses these in its own words before it starts anything.
    if (isBadTimeout || signal?.aborted || input.command.includes("\0")) return builtIn();
    const run = await this.plan(input, ctx, how);
    const declared = other && job?.service?.declared;
    // A service's variables join its command only here, past the gates and Pi's record of the call.
    const script = declared && { declared, command: input.command, byPerson: how.by === "person" };
    const command = script ? await hub.request("serviceScript", script) : input.command;
    if (other) otherTools().set(hub.agentId, other);
    // A queued job may start after a reload, which leaves the tool of the load before unusable.
    const relay =
      other &&
      (await Relay.of((...streams) =>
        (otherTools().get(hub.agentId) ?? other)(callId, { ...input, command }, ...streams),
      ).catch(messageOf));
    if (typeof relay === "string") {
      if (job) throw new Error(`bg-handoff failed: ${relay}. Nothing was started.`);
      return this.#fallBack(new EngineFault(relay), ctx, builtIn);
    }
    if (relay) relay.onUpdate = onUpdate;
    else onUpdate?.({ content: [], details: undefined });
    let latest: Snapshot | undefined;
    const onProgress = (snapshot: Snapshot): void => {
      // What another extension reports as it runs may not be masked yet, so no result is made from that.
      if (relay) return;
      latest = snapshot;
      onUpdate?.(progressResult(snapshot));
    };
    const startedAt = performance.now();
    let outcome: RunOutcome;
    try {
      outcome = await hub.request(
        "run",
        { ...run, ...(relay && { argv: relay.argv, relayed: true }) },
        { signal, onProgress },
      );
    } catch (error) {
      relay?.withdraw();
      if (!(error instanceof EngineFault)) throw cutShort(latest, messageOf(error));
      if (!error.started && !job) return this.#fallBack(error, ctx, builtIn);
      const fate = error.started
        ? "The command was stopped, unless it had just become a job, and has not been run again. bash still works."
        : "Nothing was started.";
      throw cutShort(latest, `bg-handoff failed: ${error.message}. ${fate}`);
    }
    if (relay) {
      relay.onUpdate = undefined;
      relay.isJob = outcome.kind === "job";
    }
    if (outcome.kind === "job")
      return jobResult({ hub, order: this.#order }, outcome, run, { ...how, mayWait: !how.by });
    if (relay?.result && outcome.timedOut) throw timedOut(await relay.outputAfterAbort(), timeout);
    if (relay?.result) return relay.result;
    if (outcome.snapshot.totalBytes > (latest?.totalBytes ?? 0)) onProgress(outcome.snapshot);
    return finishedResult(outcome, timeout, performance.now() - startedAt);
  }

  /** What the engine needs to run a command as Pi would. */
  async plan(
    input: BashToolInput,
    ctx: ExtensionContext,
    { job, by, wait, takesDigest, written, cwd = ctx.cwd }: Invocation,
  ): Promise<Run> {
    const options = shellOptions(this.#hub.pi);
    const { shell, args } = getShellConfig(options.shellPath);
    if (!existsSync(cwd)) throw new Error(`Working directory does not exist: ${cwd}\nCannot execute bash commands.`);
    const { script, env } = await resolveAsPiDoes(input, ctx, options);
    const leaf = ctx.sessionManager.getLeafEntry();
    return {
      command: input.command,
      written,
      argv: [shell, ...args, script],
      cwd,
      env: by === "person" && job ? withoutVariables(env, AGENT_VARIABLES) : env,
      // Node reads it by setting it, which a thread that makes a file could notice.
      umask: process.platform === "linux" ? undefined : process.umask(),
      timeoutSeconds: input.timeout,
      caller: (job && by === "script" ? undefined : by) ?? (this.#hub.unattended ? "unattended" : "model"),
      wait,
      takesDigest,
      anchor: leaf && anchorOf(leaf),
      steered: this.#hub.isSteered,
      job,
    };
  }

  /** For a command that provably has not started. */
  #fallBack(fault: EngineFault, ctx: ExtensionContext, builtIn: () => Promise<Result>): Promise<Result> {
    const warning = `bg-handoff failed: ${fault.message}. While it does, Pi's own bash runs commands, and nothing is handed off. /bg-handoff doctor tells more.`;
    if (!this.#hasWarned && this.#hub.ctx) say(ctx, warning, "warning");
    this.#hasWarned = true;
    return builtIn();
  }
}
