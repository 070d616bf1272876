// The order of one message's calls. Pi runs them all at once, or else strictly one by one.
import type { Hub } from "../hub/hub.ts";

/** What a call is to the order: a change of files, a plain command, a job's start, another tool of ours, or none. */
export type Role = "edit" | "command" | "start" | "ours" | "foreign";

const PI_ROLES: Record<string, Role> = { edit: "edit", write: "edit", bash: "command" };

/** The earlier calls that the one at `at` must wait for. */
export function predecessors(roles: Role[], at: number): number[] {
  const role = roles[at];
  // Consecutive starts begin together.
  const end = role === "start" ? roles.slice(0, at).findLastIndex((other) => other !== "start") + 1 : at;
  const waitsFor = (other: Role): boolean =>
    role === "start" || role === "ours" || other === "edit" || other === "start" || other === "ours";
  return roles.slice(0, end).flatMap((other, index) => (waitsFor(other) ? index : []));
}

export class Batch {
  readonly #calls: { id: string; name: string; done: PromiseWithResolvers<void> }[];
  readonly #roles: Role[];

  constructor(calls: { id: string; name: string }[], roleOf: (name: string) => Role) {
    this.#calls = calls.map(({ id, name }) => ({ id, name, done: Promise.withResolvers() }));
    this.#roles = calls.map(({ name }) => roleOf(name));
  }

  /** Of the calls that follow this one. */
  namesAfter(id: string): string[] {
    const at = this.#calls.findIndex((call) => call.id === id);
    return at < 0 ? [] : this.#calls.slice(at + 1).map((call) => call.name);
  }

  get names(): string[] {
    return this.#calls.map((call) => call.name);
  }

  finish(id: string): void {
    for (const call of this.#calls) if (call.id === id) call.done.resolve();
  }

  /** Resolves when that call may act. For a script's call, `id` is the script's. */
  async turnOf(id: string, signal: AbortSignal | undefined): Promise<void> {
    const at = this.#calls.findIndex((call) => call.id === id);
    const earlier = at < 0 ? [] : predecessors(this.#roles, at).map((index) => this.#calls[index]?.done.promise);
    // Esc ends the earlier calls too.
    await Promise.all(earlier);
    if (earlier.length > 0 && signal?.aborted) throw new Error("Operation aborted");
  }
}

/** Follows the model's messages. */
export class Order {
  /** Set by the tools, which know their roles. */
  roleOf: (name: string) => Role | undefined = () => undefined;
  batch = new Batch([], () => "foreign");
  readonly #hub: Hub;

  constructor(hub: Hub) {
    this.#hub = hub;
    hub.pi.on("message_end", ({ message }) => {
      if (message.role !== "assistant") return;
      const calls = message.content.filter((block) => block.type === "toolCall");
      this.batch = new Batch(calls, (name) => this.roleOf(name) ?? PI_ROLES[name] ?? "foreign");
    });
    hub.pi.on("tool_execution_end", ({ toolCallId }) => this.batch.finish(toolCallId));
  }

  turnOf(callId: string, signal: AbortSignal | undefined): Promise<void> {
    const parent = this.#hub.parentCalls.get(callId);
    return parent === undefined ? this.batch.turnOf(callId, signal) : this.turnOf(parent, signal);
  }
}
