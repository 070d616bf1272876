// The calls that each job's output belongs to. A redactor may mask only the results of calls that it has seen begin.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { OutputOf, Question } from "../../engine/protocol.ts";
import { type Result, textOf } from "../../session/results.ts";
import type { Hooks } from "./hooks.ts";
import { Origin } from "./origin.ts";

/** The job that a call of `bash` has become, or that it has left behind. */
function jobIn({ structuredContent }: Result): string | undefined {
  return (structuredContent as { job_id?: string } | undefined)?.job_id;
}

/** A guarded call with the most context is the likeliest to be one that a hook goes by. Otherwise it is the latest. */
function mostTelling(origins: Origin[]): Origin | undefined {
  const guarded = origins.filter((origin) => origin.isGuarded);
  return guarded.toSorted((a, b) => a.command.length - b.command.length).at(-1) ?? origins.at(-1);
}

export class Origins {
  /** The command of each call of `bash` that has not ended, and our result once it has one. */
  readonly #underWay = new Map<string, { command: string; result?: Result }>();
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
    const { command, result } = this.#underWay.get(id) ?? {};
    const job = result && jobIn(result);
    if (command === undefined || !result || !job) return;
    const origin = new Origin(id, command);
    origin.noteResult({ text: textOf(result), left, exitCode: Number(result.isError === true) });
    this.add({ job, key: command }, origin);
  }

  /** Runs a call of `bash`, and keeps its result as it is before the hooks get it. */
  async follow(call: string, command: string, run: () => Promise<Result>): Promise<Result> {
    this.#underWay.set(call, { command });
    const result = await run();
    this.#underWay.set(call, { command, result });
    return result;
  }

  /** Of the earlier calls for that output, one that is guarded stays for each command. */
  add({ job, key }: OutputOf, origin: Origin): void {
    const byJob = this.#origins.get(key) ?? new Map<string, Origin[]>();
    const guarded = (byJob.get(job) ?? []).filter((earlier) => earlier.isGuarded);
    const kept = guarded.filter(({ command }, at) => guarded.findIndex((other) => other.command === command) === at);
    this.#origins.set(key, byJob.set(job, [...kept, origin]));
  }

  /** `undefined` unless the model has given that argument as a text. */
  writtenIn(call: string, argument: string): string | undefined {
    const value = this.#written.get(call)?.[argument];
    return typeof value === "string" ? value : undefined;
  }

  /** What the hooks leave of that text. Nothing is left once one that has guarded its call has forgotten that. */
  async redact(hooks: Hooks, question: Extract<Question, { kind: "redact" }>): Promise<string> {
    const { command, text, exitCode } = question;
    const origins = question.origin ? this.#of(question.origin) : [];
    let isForgotten = false;
    for (const origin of origins) isForgotten ||= await origin.isForgotten(hooks);
    const origin = mostTelling(origins);
    const left = await hooks.redactOutput(command, text, exitCode, origin?.id);
    origin?.noteResult({ text, left, exitCode });
    return isForgotten ? "" : left;
  }

  /** A job that no call has started, such as the person's restart, takes those of the latest job with that command. */
  #of({ job, key }: OutputOf): Origin[] {
    const byJob = this.#origins.get(key) ?? new Map<string, Origin[]>();
    const own = byJob.get(job);
    if (own) return own;
    const isStarting = [...this.#underWay.values()].some(({ command }) => command === key);
    return isStarting ? [] : ([...byJob.values()].at(-1) ?? []);
  }
}
