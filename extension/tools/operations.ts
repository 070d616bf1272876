// What the tools do, whatever a profile calls them.
import type { ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import { MAX_TIMER_SECONDS, MAX_UNATTENDED_WAITS, MAX_WATCH_SECONDS, type Waits } from "../conversation/waits.ts";
import type { JobOptions, Logs, Reply } from "../engine/protocol.ts";
import type { Hub } from "../hub.ts";
import { clock, oneLine } from "../text.ts";
import { type Bash, MAX_TIMEOUT_SECONDS } from "./bash.ts";
import { deliver, type Result, resultOf } from "./results.ts";

export interface Services {
  hub: Hub;
  bash: Bash;
  waits: Waits;
}

export interface Call extends Services {
  id: string;
  ctx: ExtensionToolContext;
  signal: AbortSignal | undefined;
}

/** Checked here rather than in the schemas, where each bound would cost bytes in every request. */
export function inRange<T extends number | undefined>(name: string, value: T, low: number, high = Infinity): T {
  if (value === undefined || (value >= low && value <= high)) return value;
  throw new Error(`${name} must be ${high === Infinity ? `${low} or more` : `from ${low} to ${high}`}, not ${value}.`);
}

export function count(name: string, value: number | undefined, low: number): number | undefined {
  return value === undefined ? undefined : Math.min(Math.floor(inRange(name, value, low)), Number.MAX_SAFE_INTEGER);
}

/** Models that must fill every field write 0 for "none". */
export function timeLimit(name: string, value: number | undefined): number | undefined {
  return inRange(name, value, 0, Math.floor(MAX_TIMEOUT_SECONDS)) || undefined;
}

export function start(
  call: Call,
  command: string | undefined,
  timeout: number | undefined,
  job: JobOptions,
): Promise<Result> {
  if (!command?.trim()) throw new Error("command is missing: give the shell command to start.");
  return call.bash.startJob(call.id, timeout ? { command, timeout } : { command }, job, call.ctx);
}

/** What a script learns may never reach the model, so its result tells no ending. */
function answer({ hub, id }: Call, reply: Reply): Result {
  return hub.parentCalls.has(id) ? resultOf(reply) : deliver(hub, reply);
}

export async function status(call: Call, job: string | undefined): Promise<Result> {
  return answer(call, await call.hub.request("status", { job: job || null }));
}

export async function logs(call: Call, request: Logs): Promise<Result> {
  const reply = await call.hub.request(
    "logs",
    { ...request, grep: request.grep || undefined },
    { signal: call.signal },
  );
  return answer(call, reply);
}

export async function stop(call: Call, job: string): Promise<Result> {
  const reply = await call.hub.request("stop", { job, by: "agent" });
  const isOwnDoing = (reply.data as { reason?: string }).reason === "stopped_by_agent";
  return isOwnDoing ? deliver(call.hub, reply) : answer(call, reply);
}

export async function input(call: Call, job: string, text: string): Promise<Result> {
  return answer(call, await call.hub.request("input", { job, text }, { signal: call.signal }));
}

function ensureMayWait({ hub }: Call): void {
  if (!hub.settings.wait) throw new Error("The user has switched waiting off. End your turn instead.");
  if (hub.ledger.ranOut >= MAX_UNATTENDED_WAITS) {
    throw new Error(
      `${hub.ledger.ranOut} waits in a row have run out, so this one is refused. Report to the user now.`,
    );
  }
}

function armed(what: string, seconds: number, remark = ""): Result {
  const text = `Waiting ${what}.${remark} End your turn now; you will be woken.`;
  return { ...resultOf({ text, summary: `waiting ${what}`, data: { waiting: true, seconds } }), terminate: true };
}

export function wait(call: Call, seconds: number, reason: string | undefined): Result {
  inRange("seconds", seconds, 1, MAX_TIMER_SECONDS);
  ensureMayWait(call);
  call.waits.arm({ seconds, reason: reason || undefined });
  return armed(clock(seconds * 1000), seconds);
}

export async function watch(
  call: Call,
  job: string,
  limit: number | undefined,
  until: string | undefined,
): Promise<Result> {
  const seconds = inRange("timeoutSeconds", limit ?? MAX_WATCH_SECONDS, 1, MAX_WATCH_SECONDS);
  const { job: id, key, reply, stale } = await call.hub.request("check", { job, until });
  if (reply) {
    call.waits.cancel(call.hub.ledger.waits.filter((earlier) => earlier.job?.key === key));
    return answer(call, reply);
  }
  ensureMayWait(call);
  call.waits.arm({ seconds, job: { id, key }, until: until || undefined });
  const goal = !until ? "to end" : until === "ready" ? "to listen on a port" : `to print /${oneLine(until)}/`;
  const remark = stale ? ` Line ${stale} matches, but you have been shown it, so only new output counts.` : "";
  return armed(`up to ${clock(seconds * 1000)} for ${id} ${goal}`, seconds, remark);
}
