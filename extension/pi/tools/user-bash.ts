// The person's own `!command`. It behaves as in plain Pi until they hand it off.
import {
  type BashOperations,
  createLocalBashOperations,
  type ExtensionContext,
  type UserBashEvent,
} from "@earendil-works/pi-coding-agent";
import { EngineFault } from "../../engine/client.ts";
import type { Run } from "../../engine/protocol.ts";
import { START } from "../../session/ledger.ts";
import { FORMAT } from "../../session/results.ts";
import { OutputStream } from "../../tools/stream.ts";
import { SESSION_VARIABLES, shellOptions, withoutVariables } from "./builtin.ts";
import type { Parts } from "./parts.ts";

export function registerUserBash({ hub, bash }: Parts): void {
  async function plan({ command, excludeFromContext: hidden }: UserBashEvent, ctx: ExtensionContext): Promise<Run> {
    // The job belongs to every branch that holds this entry.
    if (!hidden) hub.pi.appendEntry(START, { format: FORMAT });
    const run = await bash.plan({ command }, ctx, { by: "person" });
    const env = withoutVariables(run.env, SESSION_VARIABLES);
    return { ...run, env, hidden, streams: true, anchor: hidden ? undefined : run.anchor };
  }

  const operations = (event: UserBashEvent, ctx: ExtensionContext): BashOperations => ({
    async exec(script, cwd, options) {
      const stream = new OutputStream(options.onData);
      try {
        const how = { signal: options.signal, onProgress: stream.addSnapshot, tools: {} };
        const outcome = await hub.request("run", await plan(event, ctx), how);
        if (outcome.kind === "finished") stream.addSnapshot(outcome.snapshot);
        await stream.finish();
        const leftovers =
          outcome.kind === "finished" && outcome.leftovers && `What it left runs on as ${outcome.leftovers}`;
        const remark = outcome.kind === "job" ? outcome.reply.summary : leftovers;
        if (remark) options.onData(Buffer.from(`\n[${remark}]\n`));
        return { exitCode: outcome.kind === "job" ? null : outcome.exitCode };
      } catch (error) {
        if (!(error instanceof EngineFault) || error.started) throw error;
        return createLocalBashOperations(shellOptions(hub.pi)).exec(script, cwd, options);
      }
    },
  });

  // Only a terminal has the key.
  hub.pi.on("user_bash", async (event, ctx) => {
    if (hub.ctx?.mode !== "tui" || hub.settings.mode === "off" || !bash.isOurs || !hub.hooks) return undefined;
    return (await hub.hooks.userBash(event)) ?? { operations: operations(event, ctx) };
  });
}
