// What other plugins' gates are shown of a job tool's call, and what the call may then run.
//
// A plugin's hook can be reached only by the call itself, so it sees one command for each call. That command is worked
// out before the hooks, and whatever else the call turns out to need is refused.
import type { JobForHooks, JobView } from "../engine/protocol.ts";
import { isMovedAway, otherThanProject } from "../hub/directory.ts";
import type { Hub } from "../hub/hub.ts";
import { isOnlyWrapped } from "../hub/typing.ts";
import { text } from "../tools/arguments.ts";
import { jobNameIn, type Tool } from "../tools/profiles.ts";
import { serviceMeantBy } from "../tools/services.ts";
import type { Session } from "./session.ts";

type Arguments = Record<string, unknown>;

/** For each command that the gates have seen, what is to run in its place. */
export type Approved = Map<string, string>;

export interface Showing {
  /** The call's command, as the hooks get it. */
  command: string;
  /** The model has not written it, so it may hold a secret that the model has never seen. */
  isUnwritten?: boolean;
  /** Where that command runs or has run, if not in the project's directory. */
  workdir?: string;
  /** The time limit that the model has given a start, in milliseconds. */
  timeout?: number;
  /** The job whose output the result may hold, unless the call starts it. */
  job?: string;
  /** From the command and its directory as the hooks have left them. */
  approved(left: string, workdir: string | undefined): Approved;
  /** The command that the redactors are to get with the result, once the call has acted. */
  forRedactors?(): Promise<string>;
}

/** What the model is shown of a command that an earlier plugin may have changed, if what it wrote is unknown. */
export const HIDDEN_COMMAND = "…";
export const NOT_SHOWN = "Another plugin must check each command, and has changed this one or has not been shown it.";
const ONE_LINE =
  "Nothing was typed. Another plugin must check each line, and is shown one for each call. The line is empty now. Type each line whole, in a call of its own.";

const runsNothing = (command = "jobs"): Showing => ({ command, approved: () => new Map() });
const runsAsLeft = (command: string): Showing => ({ command, approved: (left) => new Map([[command, left]]) });
const textIn = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);

/** A tool ignores an argument that it does not declare, so that must not change what the hooks are shown. */
function declaredIn(tool: Tool, args: Arguments): Arguments {
  const { properties } = parametersOf(tool) as { properties: object };
  return Object.fromEntries(Object.entries(args).filter(([name]) => name in properties));
}

/** A start takes the `workdir` of the host's `shell` too. */
export function parametersOf({ parameters, isStart }: Tool): object {
  const { properties } = parameters as { properties: object };
  return isStart ? { ...parameters, properties: { ...properties, workdir: text.schema } } : parameters;
}

/** The job that a call is about, if it names one that exists. */
async function jobAskedIn({ taskId, id, pid }: Arguments, hub: Hub): Promise<JobView | undefined> {
  const asked = (taskId ?? id ?? pid)?.toString();
  return asked ? hub.lookup(asked).catch(() => undefined) : undefined;
}

const isStop = (tool: Tool, { action }: Arguments): boolean => tool.roles?.stop === tool.name || action === "stop";

/** The command that the host's rules must allow for a call that may show the output of another's job. */
export async function readingOfAnothersJob(tool: Tool, given: Arguments, hub: Hub): Promise<string | undefined> {
  const args = declaredIn(tool, given);
  if (isStop(tool, args)) return undefined;
  const job = await jobAskedIn(args, hub);
  return job?.foreign ? `bg-handoff logs ${job.id}` : undefined;
}

/** It fails where the gates can't be shown all that the call would run. With `undefined`, the call keeps its own name. */
export async function showingOf(
  tool: Tool,
  given: Arguments,
  call: string,
  session: Session,
): Promise<Showing | undefined> {
  const args = declaredIn(tool, given);
  const isStart = tool.roles?.run !== undefined && (args.action ?? "spawn") === "spawn";
  if (isStart) {
    const seconds = Number(args.timeoutSeconds ?? args.timeoutSec);
    const timeout = seconds > 0 ? Math.ceil(seconds * 1000) : undefined;
    return { ...(await ofStart(tool, { ...args, name: jobNameIn(given) }, call, session)), timeout };
  }
  // An earlier call may start the job, or type the beginning of a line.
  await session.order.batch.allBefore(call);
  const job = await jobAskedIn(args, session.hub);
  if (isStop(tool, args)) {
    // The result of a stop holds no output, so no redactor needs a command for it.
    return job?.stopCommand ? ofStop(job.stopCommand) : undefined;
  }
  if (!job) return runsNothing();
  const reading = await ofReading(job.id, args.offset, session);
  const typing = tool.roles?.input ? await ofTyping(args, call, session) : undefined;
  const isUnwritten = !typing && Boolean(job.stopCommand || job.isDeclared);
  return { ...reading, ...typing, isUnwritten };
}

async function ofStart(tool: Tool, args: Arguments, call: string, session: Session): Promise<Showing> {
  const command = textIn(args.command);
  const service = tool.isStart && (await serviceMeantBy(session.hub, jobNameIn(args), command));
  if (service) return { ...(await ofService(service, args.restart === true, call, session)), isUnwritten: true };
  return command ? ofCommand(command, args, call, session) : runsNothing();
}

/** For a command that can't follow a gate to another directory, and so must not run if one moves it. */
function inPlace(showing: Showing, project: string): Showing {
  const approved: Showing["approved"] = (left, workdir) =>
    isMovedAway(showing.workdir, workdir, project) ? new Map() : showing.approved(left, workdir);
  return { ...showing, approved };
}

/** A gate may refuse a command by putting another in its place. */
function ofStop(kill: string): Showing {
  return { command: kill, approved: (left) => new Map(left === kill ? [[kill, kill]] : []) };
}

async function ofReading(job: string, offset: unknown, { hub }: Session): Promise<Showing> {
  const facts = (): Promise<JobForHooks> =>
    hub.request("jobForHooks", { job, offset: typeof offset === "number" ? offset : null });
  const { command, written, typed, cwd } = await facts();
  // A later plugin may have put a secret into the command, and will change it again. Gates get it as it came to them.
  const forGates = written && written !== HIDDEN_COMMAND ? written : command;
  return {
    // A plugin may decide in its gate what it does with the result.
    ...runsNothing(typed ?? forGates),
    job,
    workdir: otherThanProject(cwd, hub.directory),
    // A redactor may go by the command whose output it is given, and the call may type another.
    forRedactors: async () => (await facts()).printedBy,
  };
}

async function ofCommand(command: string, args: Arguments, call: string, { hub, order }: Session): Promise<Showing> {
  const showing = runsAsLeft(command);
  if (args.restart !== true || args.workdir) return { ...showing, workdir: textIn(args.workdir) };
  // An earlier call may start the job.
  await order.batch.allBefore(call);
  const workdir = await hub.request("directoryOf", { command, name: jobNameIn(args) ?? null });
  return workdir === null ? showing : { ...showing, workdir };
}

async function ofService(name: string, restart: boolean, call: string, session: Session): Promise<Showing> {
  const { hub, order } = session;
  // An earlier call may start what this service needs, or change its declaration.
  await order.batch.allBefore(call);
  const steps = await hub.request("planUp", { names: [name], restart });
  const [step] = steps;
  if (!step) {
    const running = await hub.lookup(name).catch(() => undefined);
    return running ? ofReading(running.id, undefined, session) : runsNothing();
  }
  if (steps.length > 1) {
    const names = steps.map(({ job }) => job.name).join(", ");
    throw new Error(
      `Nothing was started. Another plugin must check each service's command, and is shown one for each call. Start these by name in one message, in this order: ${names}.`,
    );
  }
  const { command, setup } = step;
  if (!setup) return inPlace(runsAsLeft(command), hub.directory);
  // A gate may know a command only by the text's start or by its end, so the command stands at both.
  const middle = `\n${setup}\n`;
  const approved = (left: string): Approved => {
    const [first = "", second, ...more] = left.split(middle);
    const isUnderstood = more.length === 0 && (second === command || second === first);
    return isUnderstood ? new Map([[command, first]]).set(setup, setup) : new Map();
  };
  return inPlace({ command: command + middle + command, approved }, hub.directory);
}

/** `undefined` if the input completes no line. */
async function ofTyping(args: Arguments, call: string, session: Session): Promise<Showing | undefined> {
  const { hub } = session;
  const input = {
    job: String(args.taskId),
    text: textIn(args.text) ?? "",
    keys: textIn(args.keys) ?? "",
    byScript: false,
  };
  await session.undone;
  const completed = await hub.request("linesOf", input).catch(() => null);
  if (!completed) return undefined;
  const { lines, jobCommand, directory } = completed;
  const [line] = lines;
  if (line === undefined) return undefined;
  // The engine erases a line that a gate refuses, and types nothing of it.
  session.ifRefused(call, () => hub.request("input", input, { ask: async () => NOT_SHOWN }));
  if (lines.length > 1) throw new Error(ONE_LINE);
  const approved = (left: string): Approved => new Map(isOnlyWrapped(line, left, jobCommand) ? [[line, line]] : []);
  if (!directory) return { command: line, approved };
  return inPlace({ command: line, approved, workdir: otherThanProject(directory, hub.directory) }, hub.directory);
}
