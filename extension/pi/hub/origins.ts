// The call that has started each command. A redactor may mask only the results of calls that it has seen begin.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export class Origins {
  /** The command of each call of `bash` that has not ended. */
  readonly #underWay = new Map<string, string>();
  /** The same, before the gates could change it. */
  readonly #written = new Map<string, string>();
  readonly #calls = new Map<string, string>();

  constructor(pi: ExtensionAPI) {
    pi.on("tool_execution_start", ({ toolCallId, toolName, args }) => {
      if (toolName === "bash" && typeof args?.command === "string") this.#written.set(toolCallId, args.command);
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

  writtenIn(call: string): string | undefined {
    return this.#written.get(call);
  }

  callOf(command: string): string | undefined {
    return this.#calls.get(command);
  }
}
