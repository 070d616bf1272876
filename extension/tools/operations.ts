// What the tools do, whatever a profile calls them.
import { MAX_TIMER_SECONDS, MAX_UNATTENDED_WAITS, MAX_WATCH_SECONDS, type Waits } from "../conversation/waits.ts";
import type { RequestOptions } from "../engine/client.ts";
import type { JobOptions, JobReport, Logs, Redacted, Reply, Waiting } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { echoed, words } from "../redacted.ts";
import { type Result, resultOf } from "../session/results.ts";
import { clock, oneLine } from "../text.ts";
import type { Order } from "./order.ts";
import { askingThrough, MAX_TIMEOUT_SECONDS, type Shell } from "./shell.ts";

export interface Call {
  hub: Hub;
  shell: Shell;
  waits: Waits;
  order: Order;
  id: string;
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
  return call.shell.startJob(timeout ? { command, timeout } : { command }, job);
}

const isByScript = ({ hub, id }: Call): boolean => hub.parentCalls.has(id);

export async function status({ hub, signal }: Call, job: string | undefined): Promise<Result> {
  return resultOf(await hub.request("status", { job: job || null }, { signal }));
}

export async function logs(call: Call, request: Logs): Promise<Result> {
  const args = { ...request, grep: request.grep || undefined, byScript: isByScript(call) };
  return resultOf(await call.hub.request("logs", args, { signal: call.signal }));
}

async function toChange({ hub, order, id: call }: Call, asked: string): Promise<string> {
  const { id } = await hub.lookup(asked, { toChange: true });
  order.ensureMayAct(call, id);
  return id;
}

function askingWithin({ hub, shell, signal }: Call): RequestOptions {
  return { signal, ask: askingThrough(hub, shell) };
}

export async function ensureMayStop(call: Call, job: string): Promise<void> {
  await call.hub.request("ensureMayStop", { job }, askingWithin(call));
}

/** The agent's own stop needs no notice, even if this text `isRestated` or reaches only a script. */
export async function stop(call: Call, job: string, isRestated = false): Promise<Reply> {
  const target = await toChange(call, job);
  await ensureMayStop(call, target);
  const reply = await call.hub.request("stop", { job: target, by: "agent" });
  if ((isRestated || isByScript(call)) && (reply.data as JobReport).reason === "stopped_by_agent") {
    call.hub.settle({ keys: reply.telling.receipts.map((receipt) => receipt.key) });
  }
  return reply;
}

export async function input(call: Call, job: string, text = "", keys = ""): Promise<Result> {
  // A terminal job of the project would be a way around a sandbox.
  if (!call.shell.isOurs && !(text === "\x03" && !keys) && !(/^ctrl\+c$/i.test(keys) && !text))
    throw new Error("Nothing was typed: another extension runs the shell here, so no job takes input.");
  const target = await toChange(call, job);
  const args = { job: target, text, keys, byScript: isByScript(call), shell: call.shell.setup() };
  return resultOf(await call.hub.request("input", args, askingWithin(call)));
}

function ensureMayWait({ hub }: Call): void {
  if (!hub.settings.wait) throw new Error("The user has switched waiting off. End your turn instead.");
  if (hub.ledger.ranOut >= MAX_UNATTENDED_WAITS) {
    throw new Error(
      `${hub.ledger.ranOut} waits in a row have run out, so this one is refused. Report to the user now.`,
    );
  }
}

function armed({ order, id }: Call, what: Redacted, seconds: number, remark = words``): Result {
  // A wait that comes last ends the turn itself, and is read together with its notice.
  const advice = order.batch.namesAfter(id).length > 0 ? words` End your turn to be woken.` : words``;
  const text = words`Waiting ${what}.${remark}${advice}`;
  const data: Waiting = { waiting: true, seconds };
  return { ...resultOf({ telling: { text, receipts: [] }, summary: words`waiting ${what}`, data }), terminate: true };
}

export function wait(call: Call, seconds: number, reason: string | undefined): Result {
  inRange("seconds", seconds, 1, MAX_TIMER_SECONDS);
  ensureMayWait(call);
  call.waits.arm({ seconds, reason: reason || undefined });
  return armed(call, echoed(clock(seconds * 1000)), seconds);
}

export async function watch(
  call: Call,
  job: string,
  limit: number | undefined,
  until: string | undefined,
): Promise<Result> {
  const seconds = inRange("timeoutSeconds", limit ?? MAX_WATCH_SECONDS, 1, MAX_WATCH_SECONDS);
  const checked = await call.hub.request("check", { job, until }, { signal: call.signal });
  const [{ job: id, label, reply, stale }, key] = [checked, call.hub.jobs.get(checked.job)?.key ?? ""];
  if (reply) {
    call.waits.cancel(call.hub.ledger.waits.filter((earlier) => earlier.job?.key === key));
    return resultOf(reply);
  }
  ensureMayWait(call);
  call.waits.arm({ seconds, job: { id, key }, until: until || undefined });
  const goal = !until
    ? words`to end`
    : until === "ready"
      ? words`to be ready`
      : words`to print /${echoed(oneLine(until))}/`;
  const remark = stale
    ? words` Line ${stale} matches, but you have been shown it, so only new output counts.`
    : words``;
  return armed(call, words`up to ${echoed(clock(seconds * 1000))} for ${label} ${goal}`, seconds, remark);
}
