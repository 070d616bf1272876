// The call that has started each command. A redactor may mask only the results of calls that it has seen begin.
import { randomUUID } from "node:crypto";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type Result, textOf } from "../../session/results.ts";
import type { Hooks, Passed } from "./hooks.ts";

function leavesNoLine(text: string, left: string): boolean {
  const lines = text.split("\n").flatMap((line) => line.trim() || []);
  const linesLeft = new Set(left.split("\n").map((line) => line.trim()));
  return lines.length > 0 && !lines.some((line) => linesLeft.has(line));
}

/** A call whose output goes on after its first result. */
export class Origin {
  readonly id: string;
  /** As the hooks have seen it. */
  readonly command: string;
  #hasResult = false;
  /** Its first result, if the hooks have left no line of that. */
  #withheld: Passed | undefined;
  #isForgotten: Promise<boolean> | undefined;

  constructor(id: string, command: string) {
    this.id = id;
    this.command = command;
  }

  noteResult(passed: Passed): void {
    if (!this.#hasResult && leavesNoLine(passed.text, passed.left)) this.#withheld = passed;
    this.#hasResult = true;
  }

  /**
   * What is left of more of its output. A hook may forget a call at its first result. If it has withheld that, and lets the
   * same text pass now, it has meant all of the call's output.
   */
  async redact(hooks: Hooks, command: string, text: string, exitCode: number): Promise<string> {
    if (this.#withheld) this.#isForgotten ??= this.#passesNow(hooks, this.#withheld);
    const isForgotten = await this.#isForgotten;
    const left = await hooks.redactOutput(command, text, exitCode, this.id);
    this.noteResult({ text, left, exitCode });
    return isForgotten ? "" : left;
  }

  async #passesNow(hooks: Hooks, { text, exitCode }: Passed): Promise<boolean> {
    const left = await hooks.redactOutput(this.command, text, exitCode, this.id);
    return !leavesNoLine(text, left);
  }
}

export class Origins {
  /** The command of each call of `bash` that has not ended, and our result once it has one. */
  readonly #underWay = new Map<string, { command: string; result?: Result }>();
  /** The arguments of each call of any tool that has not ended, before the gates could change them. */
  readonly #written = new Map<string, Record<string, unknown>>();
  /** By the command, which stands behind a `cd` if it runs outside the project's directory. */
  readonly #origins = new Map<string, Origin>();
  /** What each command was before the gates could change it. */
  readonly #writtenCommands = new Map<string, string>();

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
    const call = this.#underWay.get(id);
    if (!call) return;
    const { command, result } = call;
    const origin = new Origin(id, command);
    if (result) origin.noteResult({ text: textOf(result), left, exitCode: Number(result.isError === true) });
    this.set("", command, origin);
    this.#writtenCommands.set(command, this.writtenIn(id, "command") ?? command);
  }

  /** Runs a call of `bash`, and keeps its result as it is before the hooks get it. */
  async follow(call: string, command: string, run: () => Promise<Result>): Promise<Result> {
    this.#underWay.set(call, { command });
    const result = await run();
    this.#underWay.set(call, { command, result });
    return result;
  }

  set(cd: string, command: string, origin: Origin): void {
    this.#origins.set(cd + command, origin);
  }

  /** `undefined` unless the model has given that argument as a text. */
  writtenIn(call: string, argument: string): string | undefined {
    const value = this.#written.get(call)?.[argument];
    return typeof value === "string" ? value : undefined;
  }

  /** A command that no call has started gets one that the hooks have never seen. */
  of(cd: string, command: string): Origin {
    // Gates see a service behind its `cd` before they change its command.
    const known = cd ? cd + (this.#writtenCommands.get(command) ?? command) : command;
    return this.#origins.get(known) ?? new Origin(randomUUID(), cd + command);
  }
}
