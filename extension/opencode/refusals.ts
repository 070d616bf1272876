// A gate's refusal may quote the command that it was shown, and the host gives that error to no redactor. Where the
// model has not written the command, such as a service's, that refusal is taken out of each request.
//
// The host keeps the error as it was, and copies it into forks and into the summary of a compaction. So refusals are
// known by their words, in every session.
import type { Plugin, Request, RequestPart } from "./api.ts";

const KEY = "refusals";
const MAX_KEPT = 100;
const LEFT_OUT =
  "Another plugin has refused this call. Its reason is left out, since it quotes a command that you have not written.";
/** The host puts this before an error in a summary. */
const LABEL = "[Tool error]: ";

function wordsOf(text: string): string[] {
  return text.match(/[\p{L}\p{N}]{4,}/gu) ?? [];
}

/** A quote may be cut short, so a part of a word counts. */
function quotes(refusal: string, command: string): boolean {
  return wordsOf(refusal).some((word) => command.includes(word));
}

/** The command of the host's own `shell` is always the model's. */
function errorIn({ name, result }: RequestPart): string | undefined {
  return name !== "shell" && result?.type === "error" ? result.value?.error?.message : undefined;
}

export class Refusals {
  readonly #storage: Plugin["storage"];
  /** What the gates have been shown for each call that has not got past them, by its session. */
  readonly #commands = new Map<string, Map<string, string>>();

  constructor({ storage }: Plugin) {
    this.#storage = storage;
  }

  expect(session: string, call: string, command: string): void {
    const commands = this.#commands.get(session) ?? new Map();
    this.#commands.set(session, commands.set(call, command));
  }

  /** For a call that no gate has refused. */
  forget(session: string, call: string): void {
    this.#commands.get(session)?.delete(call);
  }

  async takeOutOf({ sessionID, messages }: Request): Promise<void> {
    const parts = messages.flatMap(({ content }) => content);
    const refusals = await this.#withThoseIn(parts, sessionID);
    for (const refusal of refusals) {
      for (const part of parts) {
        if (part.result && errorIn(part) === refusal) {
          part.result = { ...part.result, value: { ...part.result.value, error: { message: LEFT_OUT } } };
        }
        if (part.text?.includes(LABEL + refusal)) part.text = part.text.replaceAll(LABEL + refusal, LABEL + LEFT_OUT);
      }
    }
  }

  /** All refusals that quote, once those of the session's latest calls have been stored. */
  async #withThoseIn(parts: RequestPart[], session: string): Promise<string[]> {
    const commands = this.#commands.get(session);
    this.#commands.delete(session);
    const stored = await this.#storage.get(KEY);
    const known = new Set<string>(Array.isArray(stored) ? stored : []);
    const count = known.size;
    for (const part of parts) {
      const command = part.id && commands?.get(part.id);
      const error = errorIn(part);
      if (command && error && quotes(error, command)) known.add(error);
    }
    const newest = [...known].slice(-MAX_KEPT);
    if (known.size > count) await this.#storage.set(KEY, newest);
    return newest;
  }
}
