// A call whose output goes on after its first result. A hook may know that call by its id, and forget it.
import type { BashCall, BashInput, Hooks, Passed } from "./hooks.ts";

/** A shorter line may stand in any text by chance. */
const MIN_TELLING_LENGTH = 8;

const wordsIn = (text: string): string[] => text.match(/[\p{L}\p{N}]+/gu) ?? [];
const linesIn = (text: string): string[] => text.split("\n").map((line) => line.trim());

/** The lines of a text that have a word which is nowhere in `left`. */
function linesWithLoss(text: string, left: string): string[] {
  const wordsLeft = new Set(wordsIn(left));
  const isLost = (word: string): boolean => !wordsLeft.has(word) && !left.includes(word);
  return linesIn(text).filter((line) => wordsIn(line).some(isLost));
}

export class Origin {
  readonly id: string;
  /** As the gates have left it. */
  readonly command: string;
  /** Before they could change it. */
  readonly #asked: string;
  /** The very object that the gates have had, since one may leave a mark on it. */
  readonly #input: BashInput;
  /** The hooks have taken words out of one of its results. */
  isGuarded = false;
  /** Its first result with the lines that the hooks have taken a word out of, if there are any. */
  #first: (Passed & { guardedLines: string[] }) | undefined;
  #hasResult = false;
  #isForgotten = false;

  constructor(id: string, input: BashInput, asked = input.command) {
    this.id = id;
    this.command = input.command;
    this.#asked = asked;
    this.#input = input;
  }

  /** Its input is a copy for a part of its command, or if a hook has changed the command at an earlier result. */
  #callFor(command: string): BashCall {
    const isWhole = command === this.command || command === this.#asked;
    const isIntact = this.#input.command === this.command;
    return { id: this.id, input: isWhole && isIntact ? this.#input : { ...this.#input, command } };
  }

  noteResult(passed: Passed): void {
    const isFirst = !this.#hasResult;
    this.#hasResult = true;
    if (this.isGuarded || passed.left === passed.text) return;
    // The engine itself masks a value that a gate has put into the command.
    const guardedLines = linesWithLoss(passed.text, `${passed.left} ${this.command}`);
    this.isGuarded = guardedLines.length > 0;
    if (isFirst && this.isGuarded) this.#first = { ...passed, guardedLines };
  }

  /** What the hooks leave of more of its output. Nothing is left once one that has guarded it has forgotten it. */
  async redact(hooks: Hooks, command: string, text: string, exitCode: number): Promise<string> {
    const isForgotten = await this.#hasBeenForgotten(hooks);
    const left = await hooks.redactOutput(this.#callFor(command), text, exitCode);
    this.noteResult({ command, text, left, exitCode });
    return isForgotten ? "" : left;
  }

  /** Whether a hook that has guarded it no longer does. That may happen at any time, so its first result passes again. */
  async #hasBeenForgotten(hooks: Hooks): Promise<boolean> {
    if (this.#isForgotten || !this.#first) return this.#isForgotten;
    const { command, text, exitCode, guardedLines } = this.#first;
    const left = await hooks.redactOutput(this.#callFor(command), text, exitCode);
    const linesLeft = new Set(linesIn(left));
    const isBack = (line: string): boolean =>
      line.length < MIN_TELLING_LENGTH ? linesLeft.has(line) : left.includes(line);
    if (guardedLines.some(isBack)) this.#isForgotten = true;
    return this.#isForgotten;
  }
}
