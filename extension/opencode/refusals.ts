// A gate's refusal may quote the command that it was shown, and the host gives that error to no redactor. Where the
// model has not written the command, such as a service's, the quote is taken out of each request.
import type { Hub } from "../hub/hub.ts";
import { REFUSAL, type Refusal } from "../session/ledger.ts";
import { FORMAT } from "../session/results.ts";
import type { Request } from "./api.ts";

/** A word counts as quoted if it shares so many characters in a row with the command. */
const PIECE_LENGTH = 8;

function piecesOf(text: string): string[] {
  const count = Math.max(0, text.length - PIECE_LENGTH + 1);
  return Array.from({ length: count }, (_, at) => text.slice(at, at + PIECE_LENGTH));
}

function withoutQuotesOf(command: string, message: string): string {
  const pieces = new Set(piecesOf(command));
  return message.replace(/\S+/g, (word) => (piecesOf(word).some((piece) => pieces.has(piece)) ? "…" : word));
}

export class Refusals {
  readonly #hub: Hub;
  /** What the gates have been shown for each call since the last request. */
  readonly #commands = new Map<string, string>();

  constructor(hub: Hub) {
    this.#hub = hub;
  }

  expect(call: string, command: string): void {
    this.#commands.set(call, command);
  }

  /** The host keeps each error as it was, so what is left of it is stored for later requests. */
  mask({ messages }: Request): void {
    const { refusals } = this.#hub.ledger;
    if (this.#commands.size === 0 && refusals.size === 0) return;
    const results = messages.filter(({ role }) => role === "tool").flatMap(({ content }) => content);
    for (const { id: call, result } of results) {
      const error = result.type === "error" ? result.value?.error : undefined;
      if (typeof error?.message !== "string") continue;
      this.#judge(call, error.message);
      const message = refusals.get(call);
      if (message !== undefined) result.value = { ...result.value, error: { ...error, message } };
    }
    this.#commands.clear();
  }

  #judge(call: string, original: string): void {
    const command = this.#commands.get(call);
    if (command === undefined) return;
    const refusal: Refusal = { format: FORMAT, call, message: withoutQuotesOf(command, original) };
    if (refusal.message !== original) this.#hub.record(REFUSAL, refusal);
  }
}
