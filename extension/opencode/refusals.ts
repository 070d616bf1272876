// A gate's refusal may quote the command that it was shown, and the host gives that error to no redactor. Where the
// model has not written the command, such as a service's, that refusal is taken out of each request.
//
// The host keeps the error as it was, and copies it into forks and into the summary of a compaction. So refusals are
// known in every session, and in a summary by their words alone.
import type { CallError, Plugin, Request } from "./api.ts";

const KEY = "refusals";
const MAX_KEPT = 100;
const LEFT_OUT =
  "Another plugin has refused this call. Its reason is left out, since it may quote a command that you have not written.";
/** The host puts this before an error in a summary. */
const LABEL = "[Tool error]: ";

function wordsOf(text: string): string[] {
  return text.match(/[\p{L}\p{N}]{4,}/gu) ?? [];
}

/** A quote may be cut short, so a part of a word counts. */
function quotes(refusal: string, command: string): boolean {
  return wordsOf(refusal).some((word) => command.includes(word));
}

interface Refusal {
  call: string;
  text: string;
}

export class Refusals {
  readonly #storage: Plugin["storage"];
  /** What the gates have been shown for each call that has not got past them, by its session. */
  readonly #commands = new Map<string, Map<string, string>>();
  /** The latest change to what is stored. Each waits for the one before, so that none is lost. */
  #storing: Promise<unknown> = Promise.resolve();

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

  /** Stores the error of a call if that is a refusal which quotes. The session's next request may never come. */
  async note(session: string, call: string, error: CallError | undefined): Promise<void> {
    const command = this.#commands.get(session)?.get(call);
    const text = error?.message;
    if (!command || !text) return;
    this.forget(session, call);
    if (!quotes(text, command)) return;
    const add = async (): Promise<void> => {
      const all = [...(await this.#stored()), { call, text }];
      await this.#storage.set(KEY, all.slice(-MAX_KEPT));
    };
    this.#storing = this.#storing.then(add, add);
    await this.#storing;
  }

  async takeOutOf({ sessionID, messages }: Request): Promise<void> {
    const parts = messages.flatMap(({ content }) => content);
    // A request may come before the event that tells of a refusal.
    for (const { id, result } of parts) {
      if (id && result?.type === "error") await this.note(sessionID, id, result.value?.error);
    }
    await Promise.allSettled([this.#storing]);
    for (const { call, text } of await this.#stored()) {
      for (const part of parts) {
        if (part.id === call && part.result?.value?.error?.message === text) {
          part.result = { ...part.result, value: { ...part.result.value, error: { message: LEFT_OUT } } };
        }
        if (part.text?.includes(LABEL + text)) part.text = part.text.replaceAll(LABEL + text, LABEL + LEFT_OUT);
      }
    }
  }

  async #stored(): Promise<Refusal[]> {
    const stored = await this.#storage.get(KEY);
    return Array.isArray(stored) ? stored : [];
  }
}
