// The call that has started each command. A redactor may mask only the results of calls that it has seen begin.
import { randomUUID } from "node:crypto";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type Result, textOf } from "../../session/results.ts";
import type { Hooks, Passed } from "./hooks.ts";

const wordsIn = (text: string): string[] => text.match(/[\p{L}\p{N}]+/gu) ?? [];
const linesIn = (text: string): string[] => text.split("\n").map((line) => line.trim());

/** A call whose output goes on after its first result. */
export class Origin {
  readonly id: string;
  /** As the hooks have seen it. */
  readonly command: string;
  /** Its first result with the lines that the hooks have taken a word out of, if there are any. */
  #first: (Passed & { guardedLines: Set<string> }) | undefined;
  #hasResult = false;
  #isForgotten = false;

  constructor(id: string, command: string) {
    this.id = id;
    this.command = command;
  }

  /** The hooks have taken words out of its first result. */
  get isGuarded(): boolean {
    return this.#first !== undefined;
  }

  noteResult(passed: Passed): void {
    if (this.#hasResult) return;
    this.#hasResult = true;
    // The engine itself masks a value that a gate has put into the command.
    const known = new Set(wordsIn(`${passed.left} ${this.command}`));
    const guardedLines = linesIn(passed.text).filter((line) => wordsIn(line).some((word) => !known.has(word)));
    if (guardedLines.length > 0) this.#first = { ...passed, guardedLines: new Set(guardedLines) };
  }

  /** What is left of more of its output. Nothing is, once a hook that has guarded this call has forgotten it. */
  async redact(hooks: Hooks, command: string, text: string, exitCode: number): Promise<string> {
    if (!this.#isForgotten && (await this.#showsMoreNow(hooks))) this.#isForgotten = true;
    const left = await hooks.redactOutput(command, text, exitCode, this.id);
    this.noteResult({ text, left, exitCode });
    return this.#isForgotten ? "" : left;
  }

  /** A hook may forget a call at any time, so its first result passes again before each later one. */
  async #showsMoreNow(hooks: Hooks): Promise<boolean> {
    if (!this.#first) return false;
    const { text, exitCode, guardedLines } = this.#first;
    const left = await hooks.redactOutput(this.command, text, exitCode, this.id);
    return linesIn(left).some((line) => guardedLines.has(line));
  }
}

export class Origins {
  /** The command and our result of each call of `bash` that the hooks have yet to get. */
  readonly #underWay = new Map<string, { command: string; result: Result }>();
  /** The arguments of each call of any tool that has not ended, before the gates could change them. */
  readonly #written = new Map<string, Record<string, unknown>>();
  /** By the key that the engine gives with an output. Several calls may stand for one, and the latest comes last. */
  readonly #origins = new Map<string, Origin[]>();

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
    origin.noteResult({ text: textOf(result), left, exitCode: Number(result.isError === true) });
    this.set(command, origin);
  }

  /** Takes the result of a call of `bash` before the hooks do. */
  add(call: string, command: string, result: Result): void {
    this.#underWay.set(call, { command, result });
  }

  /** A guarded call gives way only to one with the same command, since another may lack the context that a hook goes by. */
  set(key: string, origin: Origin): void {
    const earlier = this.#origins.get(key) ?? [];
    const kept = earlier.filter((other) => other.isGuarded && other.command !== origin.command);
    this.#origins.set(key, [...kept, origin]);
  }

  /** `undefined` unless the model has given that argument as a text. */
  writtenIn(call: string, argument: string): string | undefined {
    const value = this.#written.get(call)?.[argument];
    return typeof value === "string" ? value : undefined;
  }

  /** An output that no call has started gets one that the hooks have never seen. */
  of(key: string | null): Origin {
    const origins = key === null ? [] : (this.#origins.get(key) ?? []);
    return origins.findLast((origin) => origin.isGuarded) ?? origins.at(-1) ?? new Origin(randomUUID(), "");
  }
}
