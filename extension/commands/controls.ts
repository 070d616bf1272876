// What the person can do to jobs, by a command or by a key. Each action returns what to tell them.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { JobOptions, JobView, Reply } from "../engine/protocol.ts";
import { START } from "../session/ledger.ts";
import { FORMAT, summaryOf, textOf } from "../session/results.ts";
import { idAndName } from "../text.ts";
import type { Services } from "../tools/operations.ts";
import { commandOf } from "../tools/services.ts";
import type { Controls } from "../ui/screen.ts";
import { parseStart } from "./start-line.ts";

export function controlsOf({ hub, bash }: Services): Controls {
  async function launch(ctx: ExtensionContext, command: string, job: JobOptions, cwd?: string): Promise<string> {
    const refusal = bash.refusal();
    if (refusal) throw new Error(refusal);
    // The job belongs to every branch that holds this entry.
    hub.pi.appendEntry(START, { format: FORMAT });
    const result = await bash.run({ command }, ctx, { job, by: "person", cwd });
    return summaryOf(result) ?? textOf(result);
  }

  /** Returns what to say of the last. */
  async function startServices(names: string[], restart: boolean, ctx: ExtensionContext): Promise<string> {
    let summary = "";
    for (const step of await hub.request("planUp", { names, restart }))
      summary = await launch(ctx, commandOf(step, bash), step.job);
    return summary;
  }

  return {
    startServices,

    start(line: string, ctx: ExtensionContext): Promise<string> {
      const { command, job } = parseStart(line);
      return launch(ctx, command, job);
    },

    async restart(old: JobView, ctx: ExtensionContext): Promise<string> {
      const [was] = await hub.request("describe", { jobs: [old.id] });
      if (!was) throw new Error(`There is no job ${old.id} any more.`);
      const summary = await (old.isDeclared && old.name
        ? startServices([old.name], true, ctx)
        : launch(ctx, was.command, { replaces: old.id }, was.cwd));
      return `${summary} in place of ${idAndName(old)}`;
    },

    async detach(job: JobView): Promise<string> {
      await hub.request("detach", { job: job.id });
      return `${idAndName(job)} is detached, and outlives Pi.`;
    },

    stop(jobs: JobView[]): Promise<Reply[]> {
      return Promise.all(jobs.map((job) => hub.request("stop", { job: job.id, by: "user" }, { tools: {} })));
    },
  };
}
