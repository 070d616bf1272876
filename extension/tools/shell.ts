// What every host's shell tool does alike.
import type { HookAnswer } from "../engine/client.ts";
import type { JobOptions, Question, Run, RunOutcome, ShellSetup } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { joined } from "../redacted.ts";
import { type Result, resultOf } from "../session/results.ts";
import type { Order } from "./order.ts";

/** The longest timer that Node can set, and so the longest timeout that Pi's tool takes. */
export const MAX_TIMEOUT_SECONDS = 2_147_483.647;

export const WAIT_ARGUMENT = {
  type: "boolean",
  description:
    "Set it if you need the result next. Gives a long run's key lines, so use no | tail. Returns early for a server, prompt or hang.",
};

export type GateQuestion = Exclude<Question, { kind: "redact" }>;

/** How a tool starts a job: through the host's own shell tool, so that whatever gates that gates this too. */
export interface Shell {
  /** Otherwise another extension runs its commands, and is given nothing but their text. */
  isOurs: boolean;
  /** What the model's own commands run in. A host may know that only once it has made a shell. */
  setup(): ShellSetup | undefined;
  /** Why the gates keep that command from running, or an empty text. It runs nothing. */
  objectionTo(question: GateQuestion): Promise<string>;
  /** `timeout` is in seconds. */
  startJob(input: { command: string; timeout?: number }, job: JobOptions): Promise<Result>;
}

/** Gates are asked through a call's shell, since a host may have no other way to them. */
export function askingThrough(hub: Hub, shell: Shell): (question: Question) => Promise<HookAnswer> {
  return (question) => (question.kind === "redact" ? hub.ask(question) : shell.objectionTo(question));
}

interface Start {
  /** The id of the model's call, if it is one. */
  call?: string | undefined;
  /** It is the model's own, and may wait for what that would ask next. */
  mayWait: boolean;
  signal?: AbortSignal | undefined;
}

/** The result of a command that has become a job. If the wait for its start is cut short, it has started all the same. */
export async function jobResult(
  { hub, order }: { hub: Hub; order: Order },
  { id, reply, replaced, isStarting }: Extract<RunOutcome, { kind: "job" }>,
  { caller, job }: Pick<Run, "caller" | "job">,
  { call, mayWait, signal }: Start,
): Promise<Result> {
  // One call may start several services, and stands for the last.
  if (call && !job?.service?.declared) order.batch.launch(call, id);
  const awaitsStart = isStarting && mayWait && !hub.isSteered;
  const latest = awaitsStart
    ? await hub.request("awaitStart", { job: id, caller }, { signal }).catch(() => reply)
    : reply;
  const text = joined([replaced.text, latest.telling.text], "\n");
  return resultOf({ ...latest, telling: { text, receipts: [...replaced.receipts, ...latest.telling.receipts] } }, id);
}
