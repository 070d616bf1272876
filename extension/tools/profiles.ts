// Each profile's tools: names, descriptions and arguments over the same operations. Every word here is sent with every
// request. A profile's default settings are in src/config/settings.rs.
import { JOB, JOBS, OUTPUT, STARTED, WAITING } from "../engine/constants.ts";
import type { Policy, Profile as ProfileName, Vocabulary } from "../engine/protocol.ts";
import { type Result, resultOf } from "../session/results.ts";
import { type Arguments, flag, maybe, number, objectOf, oneOf, text, type Values } from "./arguments.ts";
import { compactStart, compactStatus, compactStop } from "./compact.ts";
import * as op from "./operations.ts";
import { COMPACT } from "./schemas.ts";
import { startServiceOrCommand } from "./services.ts";

export interface Tool<C = op.Call> {
  name: string;
  description: string;
  outputSchema: object;
  annotations: typeof READS;
  defaultActive?: boolean;
  parameters: object;
  /** How messages name it, for each role that it plays. */
  roles?: Vocabulary;
  isWait?: boolean;
  /** Several in a row begin together. */
  isStart?: boolean;
  /** A command before it in its message is waited for, or this would act too soon. */
  followsCommands?: boolean;
  /** Runs before Pi checks the arguments. */
  repair?(args: Record<string, unknown>): Record<string, unknown>;
  act(call: C, args: never): Result | Promise<Result>;
}

export interface Profile {
  tools: Tool[];
  /** Under `skills/`. */
  skill: string;
  bashTakesWait?: boolean;
}

export function tool<P extends Arguments, C = op.Call>(
  shape: Omit<Tool, "parameters" | "act">,
  properties: P,
  act: (call: C, args: Values<P> & Record<string, unknown>) => Result | Promise<Result>,
): Tool<C> {
  return { ...shape, parameters: objectOf(properties).schema, act };
}

const [maybeText, maybeNumber, maybeFlag] = [maybe(text), maybe(number), maybe(flag)];

export const READS = { readOnlyHint: true, openWorldHint: false };
export const RUNS = { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: true };
const STOPS = { readOnlyHint: false, destructiveHint: true, idempotentHint: true, openWorldHint: false };

/** Pi converts only the arguments that a tool declares. */
const isFalse = (value: unknown): boolean => /^(false|0)$/i.test(String(value));

export function policyFrom(args: Record<string, unknown>): Policy | undefined {
  if (isFalse(args.notifyOnCompletion)) return "silent";
  return isFalse(args.triggerOnCompletion) ? "notify" : undefined;
}

/** A start's `description` stands in for its `name`. */
export function jobNameIn({ name, description }: Record<string, unknown>): string | undefined {
  return [name, description].find((text) => typeof text === "string");
}

/** `tail: true` is the end of the log and `tail: false` its start. Pi would make them 1 and 0. */
function repairTail({ tail, ...rest }: Record<string, unknown>): Record<string, unknown> {
  if (/^true$/i.test(String(tail))) return { ...rest, tail: rest.limit ?? 200 };
  return /^false$/i.test(String(tail)) ? { ...rest, offset: rest.offset ?? 1 } : { ...rest, tail };
}

const range = (args: { offset?: number; limit?: number }): { offset?: number; limit?: number } => ({
  offset: op.count("offset", args.offset, 1),
  limit: op.count("limit", args.limit, 1),
});

const handoffTools: Tool[] = [
  tool(
    {
      name: "bg_run",
      description:
        "Start a job; returns when a server listens. name works as taskId. restart: replace this command's job. detach: outlive Pi. tty: take input. watch: regex that wakes you. after: job to succeed first, or server:ready.",
      roles: { run: "bg_run", restart: "bg_run with restart: true" },
      isStart: true,
      followsCommands: true,
      outputSchema: STARTED,
      annotations: RUNS,
    },
    {
      command: maybeText,
      name: maybeText,
      timeoutSeconds: maybeNumber,
      restart: maybeFlag,
      detach: maybeFlag,
      tty: maybeFlag,
      watch: maybeText,
      after: maybeText,
    },
    (call, args) => {
      const { restart, detach, tty } = args;
      const name = jobNameIn(args);
      const timeout = op.timeLimit("timeoutSeconds", args.timeoutSeconds);
      const [watch, after, policy] = [args.watch || undefined, args.after || undefined, policyFrom(args)];
      return startServiceOrCommand(call, args.command, timeout, { name, restart, detach, tty, watch, after, policy });
    },
  ),
  tool(
    { name: "bg_status", description: "Show jobs.", outputSchema: JOBS, annotations: READS },
    { taskId: maybeText },
    (call, args) => op.status(call, args.taskId),
  ),
  tool(
    {
      name: "bg_logs",
      description: "Read a job's new lines, or a part. grep: regex.",
      roles: { logs: "bg_logs" },
      repair: repairTail,
      outputSchema: OUTPUT,
      annotations: READS,
    },
    { taskId: text, tail: maybeNumber, offset: maybeNumber, limit: maybeNumber, grep: maybeText, context: maybeNumber },
    (call, args) =>
      op.logs(call, {
        job: args.taskId,
        tail: op.count("tail", args.tail, 1),
        ...range(args),
        grep: args.grep,
        context: op.count("context", args.context, 0),
        maxBytes: op.count("maxBytes", args.maxBytes == null ? undefined : Number(args.maxBytes), 1),
      }),
  ),
  tool(
    {
      name: "bg_kill",
      description: "Stop a job.",
      roles: { stop: "bg_kill" },
      followsCommands: true,
      outputSchema: JOB,
      annotations: STOPS,
    },
    { taskId: text },
    async (call, args) => resultOf(await op.stop(call, args.taskId)),
  ),
  tool(
    {
      name: "bg_wait",
      description: "Sleep 1-300 seconds.",
      isWait: true,
      outputSchema: WAITING,
      annotations: READS,
    },
    { seconds: number, reason: maybeText },
    (call, args) => op.wait(call, args.seconds, args.reason),
  ),
  tool(
    {
      name: "bg_wait_for_task",
      description: "Sleep until the job ends, or until: 'ready' or a regex in new output.",
      roles: { watch: "bg_wait_for_task" },
      isWait: true,
      outputSchema: WAITING,
      annotations: READS,
    },
    { taskId: text, timeoutSeconds: maybeNumber, until: maybeText },
    (call, args) => op.watch(call, args.taskId, args.timeoutSeconds, args.until),
  ),
  tool(
    {
      name: "bg_input",
      description: "Type text (newline is Enter), then keys ('Down Enter Ctrl+C'), into a tty job.",
      roles: { input: "bg_input" },
      repair: (args) => (Array.isArray(args.keys) ? { ...args, keys: args.keys.join(" ") } : args),
      followsCommands: true,
      outputSchema: OUTPUT,
      annotations: RUNS,
    },
    { taskId: text, text: maybeText, keys: maybeText },
    (call, args) => op.input(call, args.taskId, args.text, args.keys),
  ),
];

const bashTools: Tool[] = [
  tool(
    { name: "job_status", description: "Show one background job, or all.", outputSchema: JOBS, annotations: READS },
    { id: maybeText },
    (call, args) => op.status(call, args.id),
  ),
  tool(
    {
      name: "job_output",
      description: "Read a job's last tail_lines (200), a range of lines, or regex matches (grep).",
      roles: { logs: "job_output" },
      outputSchema: OUTPUT,
      annotations: READS,
    },
    { id: text, tail_lines: maybeNumber, offset: maybeNumber, limit: maybeNumber, grep: maybeText },
    (call, args) => {
      const isPlain = args.offset === undefined && args.limit === undefined && !args.grep;
      const tail = op.count("tail_lines", args.tail_lines, 1) ?? (isPlain ? 200 : undefined);
      return op.logs(call, { job: args.id, tail, ...range(args), grep: args.grep });
    },
  ),
  tool(
    {
      name: "job_kill",
      description: "Stop a job.",
      roles: { stop: "job_kill" },
      outputSchema: JOB,
      annotations: STOPS,
    },
    { id: text },
    async (call, args) => resultOf(await op.stop(call, args.id)),
  ),
  tool(
    {
      name: "job_list",
      description: "List background jobs.",
      defaultActive: false,
      outputSchema: JOBS,
      annotations: READS,
    },
    {},
    (call) => op.status(call, undefined),
  ),
];

const COMPLETIONS: Record<string, Policy> = { queue: "notify", continue: "wake" };

const bgTool = tool(
  {
    name: "bg",
    description:
      "Background jobs: spawn (default) a command, show status, or stop a pid. A notice follows each ending; " +
      "completion 'continue' also wakes you, 'queue' does not. timeoutSec: 600 by default.",
    roles: { run: "bg", stop: 'bg (action "stop")' },
    outputSchema: COMPACT,
    annotations: RUNS,
  },
  {
    action: maybe(oneOf("spawn", "status", "stop")),
    command: maybeText,
    completion: maybe(oneOf(...Object.keys(COMPLETIONS))),
    pid: maybeNumber,
    timeoutSec: maybeNumber,
  },
  async (call, { action = "spawn", command, completion, pid, timeoutSec }) => {
    if (action === "status") return compactStatus(await op.status(call, pid?.toString()), pid === undefined);
    if (action === "spawn") {
      const policy = completion ? COMPLETIONS[completion] : undefined;
      const started = await op.start(call, command, op.timeLimit("timeoutSec", timeoutSec), { policy });
      return compactStart(started, call.hub);
    }
    if (pid === undefined) throw new Error('pid is missing: action "stop" needs the pid that spawn gave.');
    return compactStop(await op.stop(call, String(pid), true));
  },
);

export const PROFILES: Record<ProfileName, Profile> = {
  "bg-handoff": { tools: handoffTools, skill: "background-commands", bashTakesWait: true },
  "bg-bash": { tools: bashTools, skill: "profiles/bg-bash/background-commands" },
  bg: { tools: [bgTool], skill: "profiles/bg/background-commands" },
};
