import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import { type Hub, say } from "../hub/hub.ts";
import { idAndName, messageOf } from "../text.ts";

export interface Command {
  description: string;
  /** Whole argument strings, each with an optional description. */
  completions?(typed: string): [string, string?][];
  namesJobs?: boolean;
  /** Whether these arguments need no engine. */
  worksWhenOff?(args: string): boolean;
  /** Returns what to tell the person. */
  run(args: string, ctx: ExtensionContext): Promise<string | undefined> | string | undefined;
}

/** Runs an action of the person's, and tells them its outcome or its error. */
export async function attempt(
  hub: Hub,
  ctx: ExtensionContext,
  action: () => ReturnType<Command["run"]>,
  worksWhenOff = false,
): Promise<void> {
  await hub.ready();
  if (hub.unavailable && !worksWhenOff) return say(ctx, hub.unavailable, "warning");
  try {
    const outcome = await action();
    if (outcome && (hub.ctx || hub.unavailable)) say(ctx, outcome);
  } catch (error) {
    if (hub.ctx || hub.unavailable) say(ctx, messageOf(error), "error");
  }
}

/** By its id, or by its name, which means a running job before an ended one, and this Pi's before another's. */
export function findJob(hub: Hub, asked: string, usage: string, counts = (_job: JobView): boolean => true): JobView {
  const jobs = hub.jobList().filter(counts);
  const named = jobs.filter((job) => job.name?.toLowerCase() === asked.toLowerCase());
  const nearest = named.some((job) => !job.foreign) ? named.filter((job) => !job.foreign) : named;
  const running = nearest.filter((job) => !job.endedAt);
  const byId = jobs.find((job) => job.id === `j${asked.replace(/^j/i, "")}`);
  const job = byId ?? (running.length > 1 ? undefined : (running[0] ?? nearest[0]));
  if (job) return job;
  const idsOf = (some: JobView[]): string => some.slice(0, 40).map(idAndName).join(", ");
  if (running.length > 1) throw new Error(`Several running jobs are named "${asked}": ${idsOf(running)}.`);
  const choices = jobs.length > 0 ? `The jobs are: ${idsOf(jobs)}.` : "There are no jobs.";
  throw new Error(`${asked ? `There is no job "${asked}".` : `Usage: ${usage}.`} ${choices}`);
}

export function registerCommand(
  hub: Hub,
  name: string,
  { description, completions, namesJobs, worksWhenOff, run }: Command,
): void {
  hub.pi.registerCommand(name, {
    description,
    getArgumentCompletions: (typed): AutocompleteItem[] | null => {
      const offered = (completions?.(typed) ?? []).filter(([value]) => value.startsWith(typed));
      // With a list open, Enter would pick from it rather than submit what is already complete.
      if (offered.length === 0 || offered.some(([value]) => value === typed)) return null;
      return offered.map(([value, about]) => ({ value, label: value.trim(), description: about }));
    },
    handler: (args, ctx) => {
      const act = async (): Promise<string | undefined> => {
        // Another Pi or the command line may have started the job that is meant.
        if (namesJobs) await hub.request("survey", { jobs: [] });
        return run(args.trim(), ctx);
      };
      return attempt(hub, ctx, act, worksWhenOff?.(args.trim()));
    },
  });
}
