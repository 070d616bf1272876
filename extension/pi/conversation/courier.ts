// Gives Pi's events to the courier.
import type {
  AgentBeforeSettleEvent,
  ExtensionContext,
  InputEvent,
  InputEventResult,
  SessionBeforeTreeEvent,
  SessionEntry,
  TurnEndEvent,
  TurnEndEventResult,
} from "@earendil-works/pi-coding-agent";
import { Courier } from "../../conversation/courier.ts";
import type { Waits } from "../../conversation/waits.ts";
import { ASIDE, NOTICE } from "../../session/ledger.ts";
import type { ResultDetails } from "../../session/results.ts";
import type { PiHub } from "../hub/hub.ts";

/** The footer and the store learn of a turn only once its request is on its way. */
const REQUEST_HEAD_START_MS = 25;

export function registerCourier(hub: PiHub, waits: Waits): void {
  const { pi } = hub;
  /** Tool calls whose result asked to end the turn. */
  const terminating = new Set<string>();
  let hasTools = false;
  const courier = new Courier(hub, waits, {
    isIdle: () => hasTools && hub.ctx?.isIdle() === true,
    hasMessages: () => hub.ctx?.hasPendingMessages() === true,
    send: (note, wakes) => pi.sendMessage(note, { triggerTurn: wakes }),
  });
  const dispatch = courier.dispatch.bind(courier);

  async function atBoundary(
    event: TurnEndEvent | AgentBeforeSettleEvent,
    ctx: ExtensionContext,
  ): Promise<TurnEndEventResult | undefined> {
    const isTurn = event.type === "turn_end";
    const isLast = !isTurn || event.toolResults.every((result) => terminating.has(result.toolCallId));
    // Pi ends a turn only if every call asks it to, so a wait after other calls is held here instead.
    const endsInWait =
      isTurn &&
      terminating.has(event.toolResults.at(-1)?.toolCallId ?? "") &&
      !event.toolResults.some((result) => result.isError || (result.details as ResultDetails | undefined)?.isNews);
    terminating.clear();
    // After Esc in a tool, the outcome still says "completed".
    if (!hub.ctx || event.outcome !== "completed" || ctx.signal?.aborted) return undefined;
    if (!isLast && hub.greeting?.noticesWaitForRunEnd) return undefined;
    const holds = (isLast ? hub.unattended && isTurn && "for jobs" : endsInWait && "for waits") || undefined;
    const { notes, goesOn } = await courier.atTurnEnd({ isLast, holds, goesOn: event.continue, signal: ctx.signal });
    const added = notes.map((note) => ({ type: "custom_message" as const, ...note }));
    return added.length > 0 ? { entries: [...event.entries, ...added], continue: goesOn } : undefined;
  }

  /** A prompt that a wake overtook, while an earlier extension's hook held it up, would fail. It steers instead. */
  function atInput(
    { streamingBehavior, text, images = [], source }: InputEvent,
    ctx: ExtensionContext,
  ): InputEventResult | undefined {
    const isOvertaken = !streamingBehavior && hub.ctx && courier.isAwake && !ctx.isIdle();
    void dispatch({ type: "input", startsRun: !streamingBehavior && !isOvertaken });
    if (!isOvertaken) return undefined;
    pi.sendUserMessage([{ type: "text", text }, ...images], {
      deliverAs: "steer",
      expandPromptTemplates: source !== "extension",
    });
    return { action: "handled" };
  }

  pi.on("turn_end", atBoundary);
  pi.on("agent_before_settle", atBoundary);
  pi.on("input", atInput);
  pi.on("before_agent_start", async () => ({ message: await courier.beforeRun() }));
  pi.on("tool_execution_end", (event) => {
    if (event.result?.terminate) terminating.add(event.toolCallId);
  });
  pi.on("turn_start", () => {
    setTimeout(() => hub.changed(), REQUEST_HEAD_START_MS).unref();
    return dispatch({ type: "turnStarted" });
  });
  pi.on("agent_settled", (event) => {
    hub.changed();
    return dispatch({ type: "settled", byEsc: event.aborted ?? endsAborted(hub) });
  });
  hub.onOpen(({ reason }) =>
    dispatch(reason === "reload" ? { type: "reloaded", afterEsc: endsAborted(hub) } : { type: "entered" }),
  );
  // Only now, or a wake would find the model without our tools. It is awaited, so that it precedes the first prompt.
  hub.onReady(async () => {
    hasTools = true;
    await dispatch({ type: "changed" });
    await courier.composing;
  });
  hub.onOpen(() => hub.hooks?.beforeTree(leaveOutputOutOfSummary));
  pi.on("session_tree", () => {
    hub.changed();
    return dispatch({ type: "entered" });
  });
  pi.on("session_shutdown", () => hub.safely(() => courier.notices.recordTold()));
}

/** Pi's summary of a branch gets no tool's result, and passes no hook on requests. So it gets no job's output either. */
function leaveOutputOutOfSummary({ preparation }: SessionBeforeTreeEvent): void {
  const mayHoldOutput = (entry: SessionEntry): boolean =>
    entry.type === "custom_message" && [NOTICE, ASIDE].includes(entry.customType);
  // Pi goes on with this very array.
  const entries = preparation.entriesToSummarize;
  for (const entry of entries.splice(0)) {
    if (!mayHoldOutput(entry)) entries.push(entry);
  }
}

/** Whether the last thing that the model did was cut off by Esc. */
function endsAborted(hub: PiHub): boolean {
  const last = hub.ctx?.sessionManager.getBranch().findLast((entry) => entry.type === "message");
  if (last?.type !== "message" || last.message.role !== "assistant") return false;
  return last.message.stopReason === "aborted" || /\baborted\b/.test(last.message.errorMessage ?? "");
}
