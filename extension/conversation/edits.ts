// Lets running watchers and servers catch up with the model's edits, before a command or a request meets their result.
import { resolve } from "node:path";
import type { Hub } from "../hub/hub.ts";

export const EDITING_TOOLS = ["edit", "write", "patch"];

export class Edits {
  readonly #hub: Hub;
  /** The files of the edits under way that some job may react to, by call. */
  readonly #paths = new Map<string, string | null>();

  constructor(hub: Hub) {
    this.#hub = hub;
  }

  #tell(path: string | null, isDone: boolean): Promise<boolean> {
    return this.#hub.request("edit", { path, isDone }).catch(() => false);
  }

  /** For any call that is about to run. */
  async before(call: string, tool: string, args: { path?: unknown } | undefined, cwd: string): Promise<void> {
    if (!EDITING_TOOLS.includes(tool) || !this.#hub.isOpen) return;
    const path = typeof args?.path === "string" ? resolve(cwd, args.path) : null;
    if (await this.#tell(path, false)) this.#paths.set(call, path);
  }

  async after(call: string, hasFailed: boolean): Promise<void> {
    const path = this.#paths.get(call);
    this.#paths.delete(call);
    if (path !== undefined && !hasFailed) await this.#tell(path, true);
  }
}

/** Resolves at once if no job is reacting, and early for the person's message or Esc. Tells whether it waited. */
export async function awaitReactions(hub: Hub, signal: AbortSignal | undefined): Promise<boolean> {
  if (hub.isSteered || ![...hub.jobs.values()].some((job) => job.hasRecentEdit)) return false;
  await hub.request("awaitReactions", {}, { signal }).catch(() => {});
  return true;
}
