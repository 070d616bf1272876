// The person's commands and keys for jobs.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { JobView } from "../../engine/protocol.ts";
import { isLive } from "../../text.ts";
import type { Parts } from "../tools/parts.ts";
import type { Controls } from "../ui/screen.ts";
import { showJobs } from "../ui/show.ts";
import { serviceVerbs } from "./services.ts";
import { overrideSetting } from "./settings.ts";
import { attempt, type Command, findJob, findJobs, lasting, registerCommand } from "./shared.ts";

const OPTIONS: [string, string][] = [
  ["--name ", "give it a name"],
  ["--tty ", "give it a terminal, to type into"],
  ["--detach ", "let it outlive Pi"],
  ["--after ", "start it once a job has succeeded, or with JOB:ready once it listens"],
  ["--service ", "it is meant to run on: no time limit, and its errors are told"],
  ["--ready ", "a service that is ready at this port, or at a line with this pattern"],
];

export function registerJobCommands(parts: Parts, controls: Controls): void {
  const { hub } = parts;
  const show = (ctx: ExtensionContext, logs?: JobView[]): Promise<string | undefined> =>
    showJobs(hub, controls, ctx, logs);
  const choices = (jobs: JobView[]): [string, string][] =>
    jobs.flatMap((job): [string, string][] => [
      [job.id, job.label],
      ...(job.name && !job.endedAt && !job.foreign ? [[job.name, job.id] as [string, string]] : []),
    ]);
  const live = (): JobView[] => hub.jobList().filter(isLive);
  const toChange = (asked: string, usage: string): Promise<JobView> => findJob(hub, asked, usage, true);

  const kill: Command = {
    description: "Stop a background job",
    completions: () => [...choices(live()), ["all", "every running job of this Pi"]],
    run: async (id, ctx) => {
      const jobs = id === "all" ? live().filter((job) => job.ours) : await findJobs(hub, id, "/kill <id|all>", true);
      if (jobs.length === 0) return "No job is running.";
      const getsRow = jobs.map(
        (job) => ctx.mode === "tui" && !job.endedAt && hub.isOnBranch(job) && hub.policyOf(job) !== "silent",
      );
      const replies = await controls.stop(jobs);
      return replies.flatMap((reply, at) => (getsRow[at] ? reply.warnings : reply.telling.text)).join("\n");
    },
  };
  const logs: Command = {
    description: "Open a background job's log, or those of several merged",
    completions: (typed) => {
      const before = typed.slice(0, typed.lastIndexOf(" ") + 1);
      const all = choices(hub.jobList());
      return before && before !== typed
        ? [...all, ...all.map(([id, about]): [string, string] => [before + id, about])]
        : all;
    },
    run: async (args, ctx) => {
      const usage = "/logs <id>… or /logs <id> <maxBytes>";
      const isName = hub.jobList().some((job) => job.name === args);
      const [, id = args, bytes] = (!isName && /^(.+?)\s+(\d{1,9})$/.exec(args)) || [];
      if (!bytes) return show(ctx, await findJobs(hub, args, usage));
      const job = await findJob(hub, id, usage);
      const { text } = await hub.request(
        "slice",
        { job: job.id, bytes: Number(bytes), fromEnd: true },
        { forPerson: true },
      );
      return `${text.trimEnd()}\n[Full output: ${job.logPath}]`;
    },
  };
  const list: Command = { description: "Show background jobs", run: (_args, ctx) => show(ctx) };
  const verbs = new Map<string, Command>(
    Object.entries<Command>({
      ...serviceVerbs(hub, controls),
      kill,
      stop: kill,
      logs,
      list,
      ls: list,
      restart: {
        description: "Stop a job and start it again",
        completions: () => choices(hub.jobList()),
        run: async (id, ctx) => lasting(hub, await controls.restart(await toChange(id, "/bg restart <job>"), ctx)),
      },
      detach: {
        description: "Let a job outlive Pi",
        completions: () => choices(live().filter((job) => !job.detached)),
        run: async (id) => controls.detach(await toChange(id, "/bg detach <job>")),
      },
      dock: {
        description: "Show or hide the running jobs' latest output",
        run: async (state) => {
          if (!["", "on", "off"].includes(state)) throw new Error("Usage: /bg dock [on|off]");
          await overrideSetting(parts, "dock", state ? state === "on" : !hub.settings.dock);
          return `The dock is ${hub.settings.dock ? "on" : "off"}.`;
        },
      },
    }),
  );
  const verbOf = (args: string): [string, Command | undefined] => {
    const [word = ""] = args.split(/\s/, 1);
    // With arguments, `ls` is the shell's.
    return [word, verbs.get(word) === list && args.trim() !== word ? undefined : verbs.get(word)];
  };

  for (const name of ["jobs", "tasks", "bg-tasks"]) registerCommand(hub, name, list);
  registerCommand(hub, "bg", {
    description:
      "Show jobs, start one (/bg <command>), stop, restart, detach or read one, or bring services up or down",
    completions: async (typed) => {
      const [word, verb] = verbOf(typed);
      const offered = verb && typed !== word && ((await verb.completions?.(typed.slice(word.length + 1))) ?? []);
      if (offered) return offered.map(([value, about]) => [`${word} ${value}`, about]);
      const named = [...verbs].map(([name, { description, completions }]): [string, string] => [
        completions ? `${name} ` : name,
        description,
      ]);
      return typed ? [...named, ...OPTIONS] : [];
    },
    run: async (args, ctx) => {
      const [word, verb] = verbOf(args);
      if (verb) return verb.run(args.slice(word.length).trim(), ctx);
      return args ? lasting(hub, await controls.start(args, ctx)) : show(ctx);
    },
  });
  registerCommand(hub, "kill", kill);
  registerCommand(hub, "logs", logs);
  registerCommand(hub, "bg-clear", {
    description: "Mark all ended jobs, and errors, as read",
    run: async () => {
      const unread = hub.jobList().filter((job) => (job.endedAt ? !job.seen : job.error));
      await hub.request("mark", { seen: unread.map((job) => job.id), told: [] });
      return `Marked ${unread.length} as read.`;
    },
  });

  for (const key of ["alt+j", "shift+down"] as const) {
    hub.pi.registerShortcut(key, {
      description: "Show background jobs",
      handler: (ctx) => attempt(hub, ctx, () => show(ctx)),
    });
  }
  hub.pi.registerShortcut("ctrl+alt+b", {
    description: "Move the running command to the background",
    handler: (ctx) =>
      attempt(hub, ctx, async () => ((await hub.request("hurry", { steering: false })) ? undefined : show(ctx))),
  });
}
