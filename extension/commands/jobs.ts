// The person's commands and keys for jobs.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { JobView } from "../engine/protocol.ts";
import { START } from "../session/ledger.ts";
import { FORMAT, summaryOf, textOf } from "../session/results.ts";
import { isLive } from "../text.ts";
import type { Services } from "../tools/operations.ts";
import { showJobs } from "../ui/show.ts";
import { attempt, type Command, registerCommand } from "./shared.ts";

export function registerJobCommands({ hub, bash }: Services): void {
  const { pi } = hub;
  const idsOf = (jobs: JobView[], prefix = ""): [string, string][] => jobs.map((job) => [prefix + job.id, job.label]);
  const stoppable = (prefix: string): [string, string][] => [
    ...idsOf(hub.jobList().filter(isLive), prefix),
    [`${prefix}all`, "every running job"],
  ];

  function find(id: string, usage: string): JobView {
    const named = hub.jobList().filter((job) => job.name?.toLowerCase() === id.toLowerCase());
    const running = named.filter((job) => job.status === "running");
    const job =
      hub.jobs.get(`j${id.replace(/^j/i, "")}`) ?? (running.length > 1 ? undefined : (running[0] ?? named[0]));
    if (job) return job;
    if (running.length > 1)
      throw new Error(`Several running jobs are named "${id}": ${running.map((other) => other.id).join(", ")}.`);
    const known = hub.jobList().map((other) => other.id);
    const choices = known.length > 0 ? `The jobs are: ${known.slice(0, 40).join(", ")}.` : "There are no jobs.";
    throw new Error(`${id ? `There is no job "${id}".` : `Usage: ${usage}.`} ${choices}`);
  }

  async function kill(id: string): Promise<string> {
    const jobs = id === "all" ? hub.jobList().filter((job) => isLive(job) && job.ours) : [find(id, "/kill <id|all>")];
    const replies = await Promise.all(jobs.map((job) => hub.request("stop", { job: job.id, by: "user" })));
    return replies.map((reply) => reply.telling.text).join("\n") || "No job is running.";
  }

  async function start(command: string, ctx: ExtensionContext): Promise<string> {
    const refusal = bash.refusal();
    if (refusal) throw new Error(refusal);
    // The job belongs to every branch that holds this entry.
    pi.appendEntry(START, { format: FORMAT });
    const result = await bash.run({ command }, ctx, { job: {}, by: "person" });
    return summaryOf(result) ?? textOf(result);
  }

  const jobs: Command = { description: "Show background jobs", run: (_args, ctx) => showJobs(hub, ctx) };
  registerCommand(hub, "jobs", jobs);
  registerCommand(hub, "tasks", jobs);
  registerCommand(hub, "bg", {
    description: "Show jobs, start one (/bg <command>) or stop some (/bg kill <id|all>)",
    completions: (typed) => (typed.startsWith("kill ") ? stoppable("kill ") : typed ? [["kill ", "stop jobs"]] : []),
    run: (args, ctx) => {
      const [verb, ...rest] = args.split(/\s+/);
      if (verb === "kill") return kill(rest.join(" "));
      return args ? start(args, ctx) : showJobs(hub, ctx);
    },
  });
  registerCommand(hub, "kill", { description: "Stop a background job", completions: () => stoppable(""), run: kill });
  registerCommand(hub, "logs", {
    description: "Open a background job's log",
    completions: () => idsOf(hub.jobList()),
    run: (id, ctx) => showJobs(hub, ctx, find(id, "/logs <id>")),
  });
  registerCommand(hub, "bg-clear", {
    description: "Mark all ended jobs as read",
    run: async () => {
      const unread = hub.jobList().filter((job) => job.endedAt && !job.seen);
      await hub.request("mark", { seen: unread.map((job) => job.id), told: [] });
      return `Marked ${unread.length} as read.`;
    },
  });

  for (const key of ["alt+j", "shift+down"] as const) {
    pi.registerShortcut(key, {
      description: "Show background jobs",
      handler: (ctx) => attempt(hub, ctx, () => showJobs(hub, ctx)),
    });
  }
  pi.registerShortcut("ctrl+alt+b", {
    description: "Move the running command to the background",
    handler: (ctx) =>
      attempt(hub, ctx, async () =>
        (await hub.request("hurry", { steering: false })) ? undefined : showJobs(hub, ctx),
      ),
  });
}
