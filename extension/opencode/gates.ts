// What other plugins' gates are shown of a job tool's call, and what the call may then run.
//
// A plugin's hook can be reached only by the call itself, so it sees one command for each call. That command is worked
// out before the hooks, and whatever else the call turns out to need is refused.
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { isOnlyWrapped } from "../hub/typing.ts";
import { jobNameIn, type Tool } from "../tools/profiles.ts";
import { serviceMeantBy } from "../tools/services.ts";
import type { Session } from "./session.ts";

type Arguments = Record<string, unknown>;

/** For each command that the gates have seen, what is to run in its place. */
export type Approved = Map<string, string>;

export interface Showing {
  /** The call's command, as the hooks get it. */
  command: string;
  /** The directory of a restart that was given none. */
  workdir?: string;
  /** From the command as the hooks have left it. */
  approved(left: string): Approved;
  /** The command that the redactors are to get with the result, once the call has acted. */
  forRedactors?(): Promise<string>;
}

export const NOT_SHOWN = "Another plugin must check each command, and has changed this one or has not been shown it.";
const ONE_LINE =
  "Nothing was typed. Another plugin must check each line, and is shown one for each call. The line is empty now. Type each line whole, in a call of its own.";
const BARE_SHELL = /(^|[\s/])(ba|da|z|k|fi)?sh(\s+-\S+)*$/;

const runsNothing = (command = "jobs"): Showing => ({ command, approved: () => new Map() });
const runsAsLeft = (command: string): Showing => ({ command, approved: (left) => new Map([[command, left]]) });
const textIn = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);

/**
 * It fails where the gates can't be shown all that the call would run. A stop runs nothing and its result holds no
 * output, so it is shown as no command.
 */
export async function showingOf(
  tool: Tool,
  args: Arguments,
  call: string,
  session: Session,
): Promise<Showing | undefined> {
  // The tool ignores an argument that it does not declare, so that must not change what the hooks are shown.
  const declared = (name: string): unknown => (name in Object(tool.parameters).properties ? args[name] : undefined);
  const isStop = tool.roles?.stop === tool.name || declared("action") === "stop";
  if (isStop) return undefined;
  const command = textIn(declared("command"));
  const service = tool.isStart && (await serviceMeantBy(session.hub, jobNameIn(args), command));
  if (service) return ofService(service, args.restart === true, call, session);
  if (tool.roles?.run && command) return ofCommand(command, args, call, session);
  const ofLine = tool.roles?.input && (await ofTyping(args, call, session));
  if (ofLine) return ofLine;
  const asked = textIn(declared("taskId") ?? declared("id"));
  return asked === undefined ? runsNothing() : ofReading(asked, declared("offset"), call, session);
}

/** A redactor may go by the command whose output it is given. */
async function ofReading(name: string, offset: unknown, call: string, { hub, order }: Session): Promise<Showing> {
  // An earlier call may start the job.
  await order.batch.allBefore(call);
  const job = await hub.lookup(name).catch(() => undefined);
  if (!job) return runsNothing();
  const line = typeof offset === "number" ? offset : null;
  return { ...runsNothing(job.command), forRedactors: () => commandsOf(job, line, hub) };
}

/** All that has printed what a read from `offset` shows, as one command. A redactor may know only its start. */
async function commandsOf(job: JobView, offset: number | null, hub: Hub): Promise<string> {
  const typed = await hub.request("typedInto", { job: job.id, offset });
  const commands = BARE_SHELL.test(job.command) ? [...typed, job.command] : [job.command, ...typed];
  return commands.join("\n");
}

async function ofCommand(command: string, args: Arguments, call: string, { hub, order }: Session): Promise<Showing> {
  const showing = runsAsLeft(command);
  if (args.restart !== true || args.workdir) return showing;
  // An earlier call may start the job.
  await order.batch.allBefore(call);
  const workdir = await hub.request("directoryOf", { command, name: jobNameIn(args) ?? null });
  return workdir === null ? showing : { ...showing, workdir };
}

async function ofService(name: string, restart: boolean, call: string, { hub, order }: Session): Promise<Showing> {
  // An earlier call may start what this service needs, or change its declaration.
  await order.batch.allBefore(call);
  const steps = await hub.request("planUp", { names: [name], restart });
  const [step] = steps;
  if (!step) return runsNothing((await hub.lookup(name).catch(() => undefined))?.command);
  if (steps.length > 1) {
    const names = steps.map(({ job }) => job.name).join(", ");
    throw new Error(
      `Nothing was started. Another plugin must check each service's command, and is shown one for each call. Start these by name in one message, in this order: ${names}.`,
    );
  }
  const { command, setup } = step;
  if (!setup) return runsAsLeft(command);
  // A gate may know a command only by the text's start or by its end, so the command stands at both.
  const middle = `\n${setup}\n`;
  const approved = (left: string): Approved => {
    const [first = "", second, ...more] = left.split(middle);
    const isUnderstood = more.length === 0 && (second === command || second === first);
    return isUnderstood ? new Map([[command, first]]).set(setup, setup) : new Map();
  };
  return { command: command + middle + command, approved };
}

/** `undefined` if the input completes no line. */
async function ofTyping(args: Arguments, call: string, session: Session): Promise<Showing | undefined> {
  const { hub, order } = session;
  // An earlier call may type the line's beginning.
  await order.batch.allBefore(call);
  const input = {
    job: String(args.taskId),
    text: textIn(args.text) ?? "",
    keys: textIn(args.keys) ?? "",
    byScript: false,
  };
  const lines = await hub.request("linesOf", input).catch(() => []);
  const [line] = lines;
  if (line === undefined) return undefined;
  // The engine erases a line that a gate refuses, and types nothing of it.
  session.ifRefused(call, () => hub.request("input", input, { ask: async () => NOT_SHOWN }));
  if (lines.length > 1) throw new Error(ONE_LINE);
  const job = await hub.lookup(input.job);
  const approved = (left: string): Approved => new Map(isOnlyWrapped(line, left, job.command) ? [[line, line]] : []);
  return { command: line, approved, forRedactors: () => commandsOf(job, null, hub) };
}
