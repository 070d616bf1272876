// Our `bash`, through which every command and every job starts.
import { existsSync } from "node:fs";
import {
  type AgentToolUpdateCallback,
  type BashToolInput,
  type BashToolOptions,
  createBashToolDefinition,
  type ExtensionContext,
  type ExtensionToolContext,
  getShellConfig,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import type { Receipts } from "../conversation/receipts.ts";
import { EngineFault } from "../engine/client.ts";
import type { JobOptions, Run, RunOutcome, Snapshot } from "../engine/protocol.ts";
import { type Hub, say } from "../hub/hub.ts";
import { anchorOf } from "../session/ledger.ts";
import { type Result, resultOf, textOf } from "../session/results.ts";
import { messageOf } from "../text.ts";
import { bashRenderers } from "../ui/rows.ts";
import { cutShort, finishedResult, progressResult } from "./foreground.ts";
import { BASH_OUTPUT } from "./schemas.ts";

/** The longest timer that Node can set, and so the longest timeout that Pi's tool takes. */
export const MAX_TIMEOUT_SECONDS = 2_147_483.647;

interface Invocation {
  signal?: AbortSignal | undefined;
  onUpdate?: AgentToolUpdateCallback | undefined;
  job?: JobOptions | undefined;
  /** Called by another tool. */
  nested?: boolean;
}

export class Bash {
  readonly #hub: Hub;
  readonly #receipts: Receipts;
  /** Where Pi says our `bash` comes from, once we have claimed it. */
  #source: string | undefined;
  /** The options of jobs on their way through Pi's permission hooks, by the id of the call that wants them. */
  readonly #wantedJobs = new Map<string, JobOptions>();
  #steered = false;
  #hasWarned = false;
  #lastStart: Promise<unknown> = Promise.resolve();

  constructor(hub: Hub, receipts: Receipts) {
    const { pi } = hub;
    this.#hub = hub;
    this.#receipts = receipts;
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
  claim(cwd: string): void {
    if (this.#owner()?.source !== "builtin") return;
    const builtIn = createBashToolDefinition(cwd);
    this.#hub.pi.registerTool({
      ...builtIn,
      ...bashRenderers(builtIn, () => this.#hub.greeting?.settings.mode !== "off"),
      outputSchema: BASH_OUTPUT,
      prepareArguments: (args) => {
        const { wait: _stray, ...known } = (args ?? {}) as BashToolInput & { wait?: unknown };
        return known;
      },
      execute: async (id, input, signal, onUpdate, ctx) => {
        const parent = this.#hub.parentCalls.get(id);
        const job = parent === undefined ? undefined : this.#wantedJobs.get(parent);
        const how = { signal, onUpdate, job, nested: parent !== undefined };
        return this.#receipts.issue(id, await this.run(input, ctx, how)) as Awaited<ReturnType<typeof builtIn.execute>>;
      },
    });
    this.#source = this.#owner()?.path;
  }

  #owner(): { source: string; path: string } | undefined {
    return this.#hub.pi.getAllTools().find((tool) => tool.name === "bash")?.sourceInfo;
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

  /** Jobs of one batch get their ids in the order of their calls. */
  #inTurn<T>(start: () => Promise<T>): Promise<T> {
    const started = this.#lastStart.then(start);
    this.#lastStart = started.catch(() => {});
    return started;
  }

  async run(input: BashToolInput, ctx: ExtensionContext, how: Invocation): Promise<Result> {
    const hub = this.#hub;
    const { signal, onUpdate, job } = how;
    const settings = hub.pi.getSettings();
    const options = {
      commandPrefix: settings.shellCommandPrefix,
      // Pi expands `~` in it.
      shellPath: settings.shellPath && SettingsManager.inMemory(settings).getShellPath(),
    };
    const builtIn = (): Promise<Result> => runBuiltIn(input, ctx, options, how);
    if (!job && hub.settings.mode === "off") return builtIn();

    const { timeout } = input;
    const isBadTimeout = timeout !== undefined && !(timeout > 0 && timeout <= MAX_TIMEOUT_SECONDS);
    // Pi's tool refuses these in its own words before it starts anything.
    if (isBadTimeout || signal?.aborted || input.command.includes("\0")) return builtIn();
    const { shell, args } = getShellConfig(options.shellPath);
    if (!existsSync(ctx.cwd))
      throw new Error(`Working directory does not exist: ${ctx.cwd}\nCannot execute bash commands.`);

    onUpdate?.({ content: [], details: undefined });
    const { script, env } = await resolveAsPiDoes(input, ctx, options);
    const leaf = ctx.sessionManager.getLeafEntry();
    const run: Run = {
      command: input.command,
      argv: [shell, ...args, script],
      cwd: ctx.cwd,
      env,
      // Node reads it by setting it, which a thread that makes a file could notice.
      umask: process.platform === "linux" ? undefined : process.umask(),
      timeoutSeconds: timeout,
      caller: how.nested && !job ? "script" : hub.unattended ? "unattended" : "model",
      anchor: leaf && anchorOf(leaf),
      steered: this.#steered,
      job,
    };
    let latest: Snapshot | undefined;
    const onProgress = (snapshot: Snapshot): void => {
      latest = snapshot;
      onUpdate?.(progressResult(snapshot));
    };
    const startedAt = performance.now();
    let outcome: RunOutcome;
    try {
      const request = (): Promise<RunOutcome> => hub.request("run", run, { signal, onProgress });
      outcome = await (job ? this.#inTurn(request) : request());
    } catch (error) {
      if (!(error instanceof EngineFault)) throw cutShort(latest, messageOf(error));
      if (!error.started && !job) return this.#fallBack(error, ctx, builtIn);
      const fate = error.started
        ? "The command was stopped, unless it had just become a job, and has not been run again. bash still works."
        : "Nothing was started.";
      throw cutShort(latest, `bg-handoff failed: ${error.message}. ${fate}`);
    }
    if (outcome.kind === "job") return resultOf(outcome.reply);
    if (outcome.snapshot.totalBytes > (latest?.totalBytes ?? 0)) onProgress(outcome.snapshot);
    return finishedResult(outcome, timeout, performance.now() - startedAt);
  }

  /** For a command that provably has not started. */
  #fallBack(fault: EngineFault, ctx: ExtensionContext, builtIn: () => Promise<Result>): Promise<Result> {
    const warning = `bg-handoff failed: ${fault.message}. While it does, Pi's own bash runs commands, and nothing is handed off. /bg-handoff doctor tells more.`;
    if (!this.#hasWarned && this.#hub.ctx) say(ctx, warning, "warning");
    this.#hasWarned = true;
    return builtIn();
  }
}

function runBuiltIn(
  input: BashToolInput,
  ctx: ExtensionContext,
  options: BashToolOptions,
  { signal, onUpdate }: Invocation = {},
): Promise<Result> {
  const tool = createBashToolDefinition(ctx.cwd, options);
  return tool.execute("", input, signal, onUpdate, ctx as ExtensionToolContext);
}

/** The script and environment that Pi's tool would use, learnt by giving it a shell that runs nothing. */
async function resolveAsPiDoes(
  input: BashToolInput,
  ctx: ExtensionContext,
  options: BashToolOptions,
): Promise<{ script: string; env: Run["env"] }> {
  const resolved = { script: "", env: [] as Run["env"] };
  const operations: BashToolOptions["operations"] = {
    exec: async (script, _cwd, { env }) => {
      resolved.script = script;
      resolved.env = Object.entries(env ?? {}).filter((pair): pair is [string, string] => pair[1] !== undefined);
      return { exitCode: 0 };
    },
  };
  await runBuiltIn(input, ctx, { ...options, operations });
  return resolved;
}
