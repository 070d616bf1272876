// Feeds Pi's events to the outbox, and carries out its effects.
import type {
  AgentBeforeSettleEvent,
  ExtensionContext,
  InputEvent,
  InputEventResult,
  TurnEndEvent,
  TurnEndEventResult,
} from "@earendil-works/pi-coding-agent";
import type { Hub } from "../hub/hub.ts";
import type { ResultDetails } from "../session/results.ts";
import { Asides } from "./asides.ts";
import { awaitReactions } from "./edits.ts";
import { type Note, Notices } from "./news.ts";
import { type Boundary, type Effect, type Event, type Facts, INITIAL, makesRequest, step } from "./outbox.ts";
import type { Waits } from "./waits.ts";

/** The footer and the store learn of a turn only once its request is on its way. */
const REQUEST_HEAD_START_MS = 25;

type Release = { note: Note; wakes: boolean } | undefined;

export function registerCourier(hub: Hub, waits: Waits): void {
  const { pi } = hub;
  const [notices, asides] = [new Notices(hub, waits), new Asides(hub)];
  /** Tool calls whose result asked to end the turn. */
  const terminating = new Set<string>();
  let state = INITIAL;
  let hasTools = false;
  let timer: NodeJS.Timeout | undefined;
  let composing: Promise<void> | undefined;
  /** Sent, and not in the session until its turn starts. */
  let wake: Note | undefined;
  let release: (released: Release) => void = () => {};

  function facts(ctx: ExtensionContext, boundary: Boundary | undefined): Facts {
    return {
      news: notices.news(!makesRequest(boundary)),
      isIdle: hasTools && ctx.isIdle(),
      unattended: hub.unattended,
      moreMayEnd: notices.expectsMore(),
      hasMessages: ctx.hasPendingMessages(),
      hasArmedWaits: hub.ledger.waits.length > 0,
    };
  }

  function dispatch(event: Event, note?: Note): Promise<void> {
    return hub.safely(() => {
      if (!hub.ctx) return;
      const boundary = event.type === "boundary" ? event.boundary : state.boundary;
      const [next, effects] = step(state, event, facts(hub.ctx, boundary), performance.now());
      state = next;
      for (const effect of effects) carryOut(effect, note);
    });
  }

  function carryOut(effect: Effect, note: Note | undefined): void {
    if (effect.type === "compose") {
      composing = notices.compose(effect.names).then(
        (composed) => dispatch({ type: "composed", names: composed.names }, composed.note),
        () => dispatch({ type: "composeFailed" }),
      );
    } else if (effect.type === "release") {
      release(effect.withNote && note ? { note, wakes: effect.wakes } : undefined);
    } else if (effect.type === "callAt") {
      clearTimeout(timer);
      timer = setTimeout(() => dispatch({ type: "changed" }), effect.at - performance.now()).unref();
    } else if (note) {
      if (effect.wakes) wake = note;
      pi.sendMessage(note, { triggerTurn: effect.wakes });
      if (!effect.wakes) hub.changed();
    }
  }

  async function waitAt(boundary: Boundary, signal: AbortSignal | undefined): Promise<Release> {
    const { promise, resolve } = Promise.withResolvers<Release>();
    release = resolve;
    const abort = (): void => void dispatch({ type: "boundaryAborted" });
    signal?.addEventListener("abort", abort);
    // Node would exit with nothing but a pending promise.
    const keepAlive = setInterval(() => {}, 2 ** 30);
    try {
      await dispatch({ type: "boundary", boundary });
      if (!state.boundary) resolve(undefined);
      else if (boundary.holds) hub.changed();
      return await promise;
    } finally {
      clearInterval(keepAlive);
      signal?.removeEventListener("abort", abort);
    }
  }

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
    // A job may end of an edit, and that is news for this boundary.
    if (!isLast && (await awaitReactions(hub, ctx.signal)) && (!hub.ctx || ctx.signal?.aborted)) return undefined;
    const holds = isLast ? hub.unattended && isTurn && "for jobs" : endsInWait && "for waits";
    const released = await waitAt({ isLast, holds: holds && !event.continue ? holds : undefined }, ctx.signal);
    const goesOn = event.continue || released?.wakes === true;
    const occasion = { follows: released?.note.details.receipts, signal: hub.ctx && ctx.signal };
    const aside = hub.ctx && (goesOn || !isLast) ? await asides.gather(occasion) : undefined;
    const added = [released?.note, aside].flatMap((note) => (note ? { type: "custom_message" as const, ...note } : []));
    return added.length > 0 ? { entries: [...event.entries, ...added], continue: goesOn } : undefined;
  }

  /** A prompt that a wake overtook, while an earlier extension's hook held it up, would fail. It steers instead. */
  function atInput(
    { streamingBehavior, text, images = [], source }: InputEvent,
    ctx: ExtensionContext,
  ): InputEventResult | undefined {
    const isOvertaken = !streamingBehavior && hub.ctx && state.isAwake && !ctx.isIdle();
    void dispatch({ type: "input", startsRun: !streamingBehavior && !isOvertaken });
    if (!isOvertaken) return undefined;
    pi.sendUserMessage([{ type: "text", text }, ...images], {
      deliverAs: "steer",
      expandPromptTemplates: source !== "extension",
    });
    return { action: "handled" };
  }

  hub.onChange(() => {
    notices.recordTold();
    return dispatch({ type: "changed" });
  });
  hub.onEnd(() => {
    clearTimeout(timer);
    release(undefined);
  });
  pi.on("turn_end", atBoundary);
  pi.on("agent_before_settle", atBoundary);
  pi.on("input", atInput);
  pi.on("before_agent_start", async () => ({ message: await asides.gather({ follows: wake?.details.receipts }) }));
  pi.on("tool_execution_end", (event) => {
    if (event.result?.terminate) terminating.add(event.toolCallId);
  });
  pi.on("turn_start", () => {
    wake = undefined;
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
    await composing;
  });
  pi.on("session_tree", () => {
    hub.changed();
    return dispatch({ type: "entered" });
  });
  pi.on("session_shutdown", () => hub.safely(() => notices.recordTold()));
}

/** Whether the last thing that the model did was cut off by Esc. */
function endsAborted(hub: Hub): boolean {
  const last = hub.ctx?.sessionManager.getBranch().findLast((entry) => entry.type === "message");
  if (last?.type !== "message" || last.message.role !== "assistant") return false;
  return last.message.stopReason === "aborted" || /\baborted\b/.test(last.message.errorMessage ?? "");
}
