// Tells the model of endings and of waits that are over, exactly once.
//
// Pi's own queues cost a request for each message and are emptied by Esc, so they are not used. While the agent is
// busy, a notice is added at a turn's boundary; while it is idle, it is sent.
import { setTimeout as delay } from "node:timers/promises";
import type {
  AgentBeforeSettleEvent,
  ExtensionContext,
  TurnEndEvent,
  TurnEndEventResult,
} from "@earendil-works/pi-coding-agent";
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub.ts";
import { runtimeOf } from "../text.ts";
import { PROFILES } from "../tools/profiles.ts";
import { holdOpen } from "./hold.ts";
import { FORMAT, NOTICE, type NoticeDetails, RECEIPT, type Receipt } from "./ledger.ts";
import type { Result, Waits } from "./waits.ts";

/** Manual compaction ends with no event, so a notice that finds Pi busy is tried again. */
const RETRY_MS = 1000;
/** A prompt that is on its way to the model would fail if a wake got there first. */
const PROMPT_START_MS = 1000;
/** The footer and the store learn of a turn only once its request is on its way. */
const REQUEST_HEAD_START_MS = 25;
/** How long a wake waits for jobs that may end with the first: briefly, or longer just after another wake. */
const FIRST_GATHER = { quietMs: 60, limitMs: 500 };
const NEXT_GATHER = { quietMs: 500, limitMs: 2500 };
const RECENT_WAKE_MS = 3000;

interface Due {
  jobs: JobView[];
  waits: Result[];
  wakes: boolean;
}

interface Note {
  customType: string;
  content: string;
  display: boolean;
  details: NoticeDetails;
}

const namesIn = (due: Pick<Due, "jobs" | "waits">): string[] => [
  ...due.jobs.map((job) => job.key),
  ...due.waits.map((result) => result.wait.id),
];

export function registerOutbox(hub: Hub, waits: Waits): void {
  const { pi } = hub;
  /** Handed to Pi, which writes the receipt of a wake only later. */
  const sent = new Set<string>();
  /** Tool calls whose result asked to end the turn. */
  const terminating = new Set<string>();
  /** What was over before this time starts no turn. */
  let quietBefore = 0;
  let escaped = false;
  let promptedAt = 0;
  let wokeAt = 0;
  let retry: NodeJS.Timeout | undefined;
  let flushing: Promise<void> = Promise.resolve();

  const policyOf = (job: JobView): string => job.policy ?? hub.settings.policy;
  const isOnBranch = (job: JobView): boolean => job.ours && hub.ledger.anchors.has(job.anchor ?? "");
  const isWatched = (job: JobView): boolean => hub.ledger.waits.some((wait) => wait.job?.key === job.key);
  const untold = (): JobView[] =>
    [...hub.jobs.values()].filter((job) => job.endedAt && !hub.ledger.told.has(job.key) && !sent.has(job.key));
  const mayWakeLater = (): JobView[] =>
    [...hub.jobs.values()].filter((job) => !job.endedAt && job.finite && policyOf(job) === "wake" && isOnBranch(job));

  function due(): Due {
    const jobs = untold().filter((job) => isWatched(job) || (isOnBranch(job) && policyOf(job) !== "silent"));
    const over = waits.results().filter((result) => !sent.has(result.wait.id));
    const wakes = (job: JobView): boolean =>
      (job.endedAt ?? 0) >= quietBefore &&
      (isWatched(job) || (policyOf(job) === "wake" && job.stoppedBy !== "user" && !escaped));
    return { jobs, waits: over, wakes: jobs.some(wakes) || over.some((result) => result.at >= quietBefore) };
  }

  /** Gives silent endings their receipt, and lets the store know what has been told. */
  function settleAccounts(): void {
    const silent = untold().filter((job) => isOnBranch(job) && policyOf(job) === "silent" && !isWatched(job));
    if (silent.length > 0) pi.appendEntry<Receipt>(RECEIPT, { format: FORMAT, keys: silent.map((job) => job.key) });
    const told = [...hub.jobs.values()].filter((job) => !job.told && hub.ledger.told.has(job.key));
    for (const job of told) job.told = true;
    if (told.length > 0) hub.request("mark", { seen: [], told: told.map((job) => job.id) }).catch(() => {});
  }

  async function gather(): Promise<void> {
    const { quietMs, limitMs } = Date.now() - wokeAt < RECENT_WAKE_MS ? NEXT_GATHER : FIRST_GATHER;
    const limit = Date.now() + limitMs;
    while (hub.ctx && mayWakeLater().length > 0) {
      const newest = Math.max(0, ...due().jobs.map((job) => job.endedAt ?? 0));
      const remaining = Math.min(newest + quietMs, limit) - Date.now();
      if (remaining <= 0) return;
      await delay(Math.min(remaining, FIRST_GATHER.quietMs));
    }
  }

  /** The note for what is due, unless that changed while it was being written. */
  async function compose(): Promise<{ note: Note; names: string[] } | undefined> {
    const wanted = due();
    if (namesIn(wanted).length === 0) return undefined;
    const notice = await hub.request("notice", {
      endings: wanted.jobs.map((job) => job.id),
      waits: wanted.waits.map(({ wait, met }) => ({ ...wait, job: wait.job?.id, met })),
      wholeAnswer: hub.unattended,
    });
    if (!hub.ctx) return undefined;
    const jobs = wanted.jobs.slice(0, notice.endings);
    const [names, stillDue] = [namesIn({ jobs, waits: wanted.waits }), new Set(namesIn(due()))];
    if (!names.every((name) => stillDue.has(name))) return compose();
    const details: NoticeDetails = {
      format: FORMAT,
      jobs: jobs.map((job) => {
        const { id, key, status, label } = job;
        return { id, key, status, label, outcome: job.outcome ?? "", runtimeMs: runtimeOf(job) };
      }),
      waits: wanted.waits.map(({ wait, met }, at) => ({ id: wait.id, ranOut: !met, summary: notice.waits[at] ?? "" })),
    };
    return { note: { customType: NOTICE, content: notice.text, display: true, details }, names };
  }

  async function sendWhileIdle(): Promise<void> {
    const canSend = (): boolean => hub.ctx?.isIdle() === true && Date.now() - promptedAt > PROMPT_START_MS;
    clearTimeout(retry);
    settleAccounts();
    while (hub.ctx && namesIn(due()).length > 0) {
      clearTimeout(retry);
      retry = setTimeout(flush, RETRY_MS).unref();
      if (canSend() && due().wakes) await gather();
      const composed = canSend() ? await compose() : undefined;
      if (!composed || !canSend()) return;
      const triggerTurn = due().wakes && !hub.unattended;
      for (const name of composed.names) sent.add(name);
      if (triggerTurn) wokeAt = Date.now();
      pi.sendMessage(composed.note, { triggerTurn });
      if (!triggerTurn) hub.changed();
    }
  }

  function flush(): Promise<void> {
    flushing = flushing.then(() => hub.safely(sendWhileIdle));
    return flushing;
  }

  async function atBoundary(
    event: TurnEndEvent | AgentBeforeSettleEvent,
    ctx: ExtensionContext,
  ): Promise<TurnEndEventResult | undefined> {
    const isTurn = event.type === "turn_end";
    const isLast = !isTurn || event.toolResults.every((result) => terminating.has(result.toolCallId));
    // After Esc in a tool, the outcome still says "completed".
    const isOpen = (): boolean => hub.ctx !== undefined && event.outcome === "completed" && !ctx.signal?.aborted;
    terminating.clear();
    if (!isOpen() || (!isLast && PROFILES[hub.settings.profile].noticesWaitForRunEnd)) return undefined;
    if (hub.unattended && isTurn && isLast && !event.continue && !ctx.hasPendingMessages()) {
      await holdOpen(hub, { jobs: mayWakeLater, isOver: () => due().wakes }, ctx.signal);
    }
    if (isOpen() && isLast && due().wakes) await gather();
    // Print mode prints the last message only if it is the model's.
    if (!isOpen() || (hub.unattended && isLast && !due().wakes)) return undefined;
    const composed = await compose().catch(() => undefined);
    if (!composed || !isOpen()) return undefined;
    if (isLast && due().wakes) wokeAt = Date.now();
    // Not marked as sent: if a later extension drops the entry, the next boundary adds it again.
    const entries = [...event.entries, { type: "custom_message" as const, ...composed.note }];
    return { entries, continue: event.continue || due().wakes };
  }

  // In print mode the run's end is Pi's end, so nothing is sent after it.
  hub.onChange(() => (hub.unattended ? settleAccounts() : flush()));
  pi.on("turn_end", atBoundary);
  pi.on("agent_before_settle", atBoundary);
  pi.on("tool_execution_end", (event) => {
    if (event.result?.terminate) terminating.add(event.toolCallId);
  });
  pi.on("input", (event) => {
    escaped = false;
    if (!event.streamingBehavior) promptedAt = Date.now();
  });
  pi.on("turn_start", () => {
    escaped = false;
    promptedAt = 0;
    setTimeout(() => hub.changed(), REQUEST_HEAD_START_MS).unref();
  });
  pi.on("agent_settled", (event) => {
    escaped = event.aborted ?? endsAborted(hub);
    if (escaped) quietBefore = Date.now();
    hub.changed();
  });
  pi.on("session_start", (event) => {
    if (event.reason === "reload") escaped = endsAborted(hub);
    else quietBefore = Date.now();
    return flush();
  });
  pi.on("session_tree", () => {
    sent.clear();
    quietBefore = Date.now();
    hub.changed();
  });
  pi.on("session_shutdown", () => {
    clearTimeout(retry);
    return hub.safely(settleAccounts);
  });
}

/** Whether the last thing that the model did was cut off by Esc. */
function endsAborted(hub: Hub): boolean {
  const last = hub.ctx?.sessionManager.getBranch().findLast((entry) => entry.type === "message");
  if (last?.type !== "message" || last.message.role !== "assistant") return false;
  return last.message.stopReason === "aborted" || /\baborted\b/.test(last.message.errorMessage ?? "");
}
