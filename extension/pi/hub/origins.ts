// The call that has started each command. A redactor may mask only the results of calls that it has seen begin.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export class Origins {
  /** The command of each call of `bash` that has not ended. */
  readonly #underWay = new Map<string, string>();
  /** The arguments of each call of any tool that has not ended, before the gates could change them. */
  readonly #written = new Map<string, Record<string, unknown>>();
  readonly #calls = new Map<string, string>();

  constructor(pi: ExtensionAPI) {
    pi.on("tool_execution_start", ({ toolCallId, args }) => {
      this.#written.set(toolCallId, { ...args });
    });
    // A redactor may forget a call at its first result, so the call's own must have passed before any of ours.
    pi.on("tool_execution_end", ({ toolCallId }) => {
      const command = this.#underWay.get(toolCallId);
      this.#underWay.delete(toolCallId);
      this.#written.delete(toolCallId);
      if (command !== undefined) this.#calls.set(command, toolCallId);
    });
  }

  add(call: string, command: string): void {
    this.#underWay.set(call, command);
  }

  /** `undefined` unless the model has given that argument as a text. */
  writtenIn(call: string, argument: string): string | undefined {
    const value = this.#written.get(call)?.[argument];
    return typeof value === "string" ? value : undefined;
  }

  callOf(command: string): string | undefined {
    return this.#calls.get(command);
  }
}
