import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { JobView } from "../../engine/protocol.ts";
import { SAID, type Said } from "../../session/ledger.ts";
import { FORMAT } from "../../session/results.ts";
import { idAndName, messageOf } from "../../text.ts";
import { type PiHub, say } from "../hub/hub.ts";

export interface Command {
  description: string;
  /** Whole argument strings, each with an optional description. */
  completions?(typed: string): [string, string?][] | Promise<[string, string?][]>;
  /** Whether these arguments need no engine. */
  worksWhenOff?(args: string): boolean;
  /** Returns what to tell the person. */
  run(args: string, ctx: ExtensionContext): Promise<string | undefined> | string | undefined;
}

/** Runs an action of the person's, and tells them its outcome or its error. */
export async function attempt(
  hub: PiHub,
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

export function findJob(hub: PiHub, asked: string, usage: string, toChange = false): Promise<JobView> {
  if (asked) return hub.lookup(asked, { byPerson: true, toChange });
  const choices = hub.jobList().slice(0, 6).map(idAndName).join(", ");
  throw new Error(`Usage: ${usage}. ${choices ? `The jobs are: ${choices}.` : "There are no jobs."}`);
}

/** The job of that name, which may hold spaces, or else one for each word. */
export async function findJobs(hub: PiHub, asked: string, usage: string, toChange = false): Promise<JobView[]> {
  await hub.request("survey", { jobs: [] });
  const isName = hub.jobList().some((job) => job.name?.toLowerCase() === asked.toLowerCase());
  const words = isName ? [asked] : asked.split(/\s+/);
  const jobs = await Promise.all(words.map((word) => findJob(hub, word, usage, toChange)));
  return jobs.filter((job, at) => jobs.findIndex(({ id }) => id === job.id) === at);
}

/** For a start's outcome, which must stay on the screen. Pi would put its next status line in that one's place. */
export function lasting(hub: PiHub, text: string): string | undefined {
  if (hub.ctx?.mode !== "tui") return text;
  // Pi doesn't echo a command, so nothing else says which job this is.
  const job = hub.jobs.get(/^(j\d+) /.exec(text)?.[1] ?? "");
  const label = job && !job.replaces && !job.hidden ? job.label : undefined;
  hub.pi.appendEntry<Said>(SAID, { format: FORMAT, text, label });
  return undefined;
}

export function registerCommand(
  hub: PiHub,
  name: string,
  { description, completions, worksWhenOff, run }: Command,
): void {
  hub.pi.registerCommand(name, {
    description,
    getArgumentCompletions: async (typed): Promise<AutocompleteItem[] | null> => {
      const offered = ((await completions?.(typed)) ?? []).filter(([value]) => value.startsWith(typed));
      // With a list open, Enter would pick from it rather than submit what is already complete.
      if (offered.length === 0 || offered.some(([value]) => value.trim() === typed)) return null;
      return offered.map(([value, about]) => ({ value, label: value.trim(), description: about }));
    },
    handler: (args, ctx) => attempt(hub, ctx, () => run(args.trim(), ctx), worksWhenOff?.(args.trim())),
  });
}
