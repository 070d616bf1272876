// Lets running watchers and servers catch up with the model's edits, before a command or a request meets their result.
import { resolve } from "node:path";
import type { Hub } from "../hub/hub.ts";

export const EDITING_TOOLS = ["edit", "write"];

export function registerEdits(hub: Hub): void {
  /** The files of the edits under way that some job may react to, by call. */
  const paths = new Map<string, string | null>();
  const tell = (path: string | null, isDone: boolean): Promise<boolean> =>
    hub.request("edit", { path, isDone }).catch(() => false);

  hub.pi.on("tool_execution_start", async ({ toolCallId, toolName, args }, { cwd }) => {
    if (!EDITING_TOOLS.includes(toolName) || !hub.ctx) return;
    const path = typeof args?.path === "string" ? resolve(cwd, args.path) : null;
    if (await tell(path, false)) paths.set(toolCallId, path);
  });
  hub.pi.on("tool_execution_end", async ({ toolCallId, isError }) => {
    const path = paths.get(toolCallId);
    paths.delete(toolCallId);
    if (path !== undefined && !isError) await tell(path, true);
  });
}

/** Resolves at once if no job is reacting, and early for the person's message or Esc. Tells whether it waited. */
export async function awaitReactions(hub: Hub, signal: AbortSignal | undefined): Promise<boolean> {
  if (hub.isSteered || ![...hub.jobs.values()].some((job) => job.hasRecentEdit)) return false;
  await hub.request("awaitReactions", {}, { signal }).catch(() => {});
  return true;
}
