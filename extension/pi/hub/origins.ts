// The calls that each job's output belongs to. A redactor may mask only the results of calls that it has seen begin.
import { randomUUID } from "node:crypto";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { OutputOf, Question } from "../../engine/protocol.ts";
import { type Result, textOf } from "../../session/results.ts";
import type { BashInput, Hooks } from "./hooks.ts";
import { Origin } from "./origin.ts";

/** Each call of an output costs a pass through the hooks, so only this many stay that no hook has guarded. */
const MAX_UNGUARDED = 4;

/** The job that a call of `bash` has become, or that it has left behind. */
function jobIn({ structuredContent }: Result): string | undefined {
  return (structuredContent as { job_id?: string } | undefined)?.job_id;
}

export class Origins {
  /** Each call of `bash` that has not ended, and our result once it has one. */
  readonly #underWay = new Map<string, { origin: Origin; result?: Result }>();
  /** The arguments of each call of any tool that has not ended, before the gates could change them. */
  readonly #written = new Map<string, Record<string, unknown>>();
  /** By the output's key, and then by its job. Several calls may stand for one output, and the latest comes last. */
  readonly #origins = new Map<string, Map<string, Origin[]>>();

  constructor(pi: ExtensionAPI) {
    pi.on("tool_execution_start", ({ toolCallId, args }) => {
      this.#written.set(toolCallId, { ...args });
    });
    // A redactor may forget a call at its first result, so the call's own must have passed before any of ours.
    pi.on("tool_execution_end", ({ toolCallId, result }) => {
      this.#noteEnd(toolCallId, textOf({ content: result?.content ?? [] }));
      this.#underWay.delete(toolCallId);
      this.#written.delete(toolCallId);
    });
  }

  #noteEnd(id: string, left: string): void {
    const { origin, result } = this.#underWay.get(id) ?? {};
    const job = result && jobIn(result);
    if (!origin || !result || !job) return;
    const { command } = origin;
    origin.noteResult({ command, text: textOf(result), left, exitCode: Number(result.isError === true) });
    this.add({ job, key: command }, origin);
  }

  /** Runs a call of `bash`, and keeps its result as it is before the hooks get it. */
  async follow(call: string, input: BashInput, run: () => Promise<Result>): Promise<Result> {
    const origin = new Origin(call, input);
    this.#underWay.set(call, { origin });
    const result = await run();
    this.#underWay.set(call, { origin, result });
    return result;
  }

  /** It takes the place of an earlier call with the same command, unless that is the first that a hook has guarded. */
  add({ job, key }: OutputOf, origin: Origin): void {
    const byJob = this.#origins.get(key) ?? new Map<string, Origin[]>();
    const earlier = byJob.get(job) ?? [];
    const guarded = earlier.filter((other) => other.isGuarded);
    const firstGuarded = guarded.filter((one) => guarded.find((other) => other.command === one.command) === one);
    const unguarded = earlier.filter((other) => !other.isGuarded && other.command !== origin.command);
    byJob.set(job, [...firstGuarded, ...[...unguarded, origin].slice(-MAX_UNGUARDED)]);
    this.#origins.set(key, byJob);
  }

  /** `undefined` unless the model has given that argument as a text. */
  writtenIn(call: string, argument: string): string | undefined {
    const value = this.#written.get(call)?.[argument];
    return typeof value === "string" ? value : undefined;
  }

  /** What the hooks leave of that text as the result of each call that stands for it. */
  async redact(hooks: Hooks, question: Extract<Question, { kind: "redact" }>): Promise<string[]> {
    const { command, text, exitCode } = question;
    const origins = question.origin ? this.#of(question.origin) : [];
    if (origins.length === 0)
      return [await hooks.redactOutput({ id: randomUUID(), input: { command } }, text, exitCode)];
    const answers = new Set<string>();
    for (const origin of hooks.mayPairCalls ? origins : origins.slice(-1)) {
      answers.add(await origin.redact(hooks, command, text, exitCode));
    }
    return [...answers];
  }

  /** A job that no call has started, such as the person's restart, takes those of the latest job with that command. */
  #of({ job, key }: OutputOf): Origin[] {
    const byJob = this.#origins.get(key) ?? new Map<string, Origin[]>();
    const own = byJob.get(job);
    if (own) return own;
    const isStarting = [...this.#underWay.values()].some(({ origin }) => origin.command === key);
    return isStarting ? [] : ([...byJob.values()].at(-1) ?? []);
  }
}
