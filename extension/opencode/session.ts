// One session's conversation: gives OpenCode's events to the courier, and its notes to the session's inbox.
import { createHash } from "node:crypto";
import { Courier, type TurnEnd } from "../conversation/courier.ts";
import { Edits } from "../conversation/edits.ts";
import { Guidance } from "../conversation/guidance.ts";
import type { Note } from "../conversation/news.ts";
import { Waits } from "../conversation/waits.ts";
import type { Receipt, ShellSetup } from "../engine/protocol.ts";
import { type AsideDetails, COMPACTION, type NoticeDetails, PROMPT, REMINDER } from "../session/ledger.ts";
import { type Result, type ResultDetails, receiptsOf } from "../session/results.ts";
import { oneLine } from "../text.ts";
import { Order } from "../tools/order.ts";
import type { Plugin, ToolResult } from "./api.ts";
import { OpenCodeHub, type Surroundings } from "./hub.ts";

/** The one row that the person sees of a note. */
function rowOf({ details }: Note<object>): string {
  const {
    jobs = [],
    waits = [],
    stalls = [],
    matches = [],
    lines = [],
  } = details as Partial<NoticeDetails & AsideDetails>;
  const endings = jobs.map(({ id, outcome, label, cause }) =>
    [`${id} ${outcome}`, label, cause].filter(Boolean).join(" · "),
  );
  return (
    oneLine([...endings, ...[...waits, ...stalls].map(({ summary }) => summary), ...matches, ...lines].join("; ")) ||
    "jobs"
  );
}

export class Session {
  readonly hub: OpenCodeHub;
  readonly waits: Waits;
  readonly order: Order;
  readonly guidance: Guidance;
  readonly courier: Courier;
  /** What the latest command ran in, or would have run in. */
  shellSetup: ShellSetup | undefined;
  /** An execution is under way. */
  isActive = false;
  readonly #plugin: Plugin;
  readonly #edits: Edits;
  /** The calls of this step that are not over, each with our result once it has one. */
  readonly #calls = new Map<string, Result | undefined>();
  /** The arguments of this step's calls, as the JSON that the model has sent. */
  readonly #arguments = new Map<string, string>();
  /** What to do for each call that has not begun to act, if it never does. */
  readonly #afterRefusal = new Map<string, (() => unknown)[]>();
  /** The host does not wait for what is undone after a refusal, such as a typed line. */
  undone: Promise<void> = Promise.resolve();
  #step = { endsInWait: false, hasNews: false };
  #hasMessages = false;
  /** Ends the wait at a turn's end. */
  #turnEnd = new AbortController();

  constructor(id: string, around: Surroundings) {
    const hub = new OpenCodeHub(id, around);
    [this.hub, this.#plugin] = [hub, around.plugin];
    [this.waits, this.order, this.guidance, this.#edits] = [
      new Waits(hub),
      new Order(hub),
      new Guidance(hub),
      new Edits(hub),
    ];
    this.courier = new Courier(hub, this.waits, {
      isIdle: () => !this.isActive,
      hasMessages: () => this.#hasMessages,
      send: (note, wakes) => void hub.safely(() => this.#send(note, wakes)),
    });
  }

  /** Nothing is under way or left to tell, so it needs no engine until its next prompt. */
  get isAtRest(): boolean {
    const { hub } = this;
    const hasJobs = hub.jobList().some((job) => job.ours && (!job.endedAt || job.lingering));
    return !this.isActive && !hasJobs && hub.ledger.waits.length === 0;
  }

  /** The inbox is durable, so a note counts as told once it is there. With the same id, it is there only once. */
  async #send(note: Note<object>, resume: boolean): Promise<void> {
    const { hub } = this;
    const hash = createHash("sha256").update(`${hub.id} ${hub.entryCount} ${note.content}`).digest("hex");
    const message = { id: `msg_${hash.slice(0, 26)}`, text: note.content, description: rowOf(note) };
    await this.#plugin.session.synthetic({ ...message, sessionID: hub.id, resume });
    hub.record(note.customType, note.details);
    hub.changed();
  }

  async #atTurnEnd(turn: Omit<TurnEnd, "signal">): Promise<void> {
    this.#keepReceipts();
    this.#turnEnd.abort();
    this.#turnEnd = new AbortController();
    const { signal } = this.#turnEnd;
    const { notes, goesOn } = await this.courier.atTurnEnd({ ...turn, signal });
    for (const note of notes) await this.#send(note, (goesOn || !turn.isLast) && this.isActive);
  }

  #keepReceipts(): void {
    const receipts = this.hub.receiptsUnderWay.splice(0);
    if (receipts.length > 0) this.hub.settle({ receipts });
  }

  /** A message of the person's, before it is in the inbox. */
  async beforePrompt(): Promise<void> {
    const { hub } = this;
    this.guidance.forget();
    if (hub.ledger.ranOut + hub.ledger.matchWakes > 0) hub.record(PROMPT, undefined);
    if (this.isActive) return;
    await this.courier.dispatch({ type: "input", startsRun: true });
    const aside = await this.courier.beforeRun();
    if (aside) await this.#send(aside, false);
  }

  /** The same, once it is there. */
  afterPrompt(steers: boolean): void {
    if (!this.isActive) return;
    this.#hasMessages = true;
    if (steers) this.hub.steer();
    void this.courier.dispatch({ type: "input", startsRun: false });
  }

  beforeRequest(): Promise<void> {
    [this.isActive, this.#hasMessages, this.hub.isSteered] = [true, false, false];
    this.#step = { endsInWait: false, hasNews: false };
    this.#dropCalls();
    this.#arguments.clear();
    this.order.begin([]);
    return this.courier.dispatch({ type: "turnStarted" });
  }

  noteArguments(id: string, json: string): void {
    this.#arguments.set(id, json);
  }

  /** A text argument of that call before any plugin's hook. It is unknown if the host has not told it yet, or has repaired it. */
  writtenIn(id: string, argument: string): string | undefined {
    try {
      const value = JSON.parse(this.#arguments.get(id) ?? "{}")[argument];
      return typeof value === "string" ? value : undefined;
    } catch {
      return undefined;
    }
  }

  /** OpenCode runs each call as it arrives, so a step may go on after all its calls so far are over. */
  beforeCall(id: string, name: string, input: object): Promise<void> {
    this.#turnEnd.abort();
    this.#calls.set(id, undefined);
    this.#step.endsInWait = false;
    this.order.batch.add({ id, name, arguments: input });
    return this.#edits.before(id, name, input, this.#plugin.location.directory);
  }

  /** For a call that a hook or a rule keeps from acting. Later calls wait for that step. */
  ifRefused(id: string, step: () => unknown): void {
    this.#afterRefusal.set(id, [...(this.#afterRefusal.get(id) ?? []), step]);
  }

  beginsToAct(id: string): void {
    this.#afterRefusal.delete(id);
  }

  async #undo(id: string): Promise<void> {
    const steps = this.#afterRefusal.get(id) ?? [];
    this.#afterRefusal.delete(id);
    const done = Promise.allSettled(steps.map(async (step) => step()));
    this.undone = this.undone.then(() => done).then(() => {});
    await done;
  }

  /** Our result of that call, whose receipts count if its text stands. */
  issue(id: string, result: Result): Result {
    if (this.#calls.has(id)) this.#calls.set(id, result);
    return result;
  }

  /** `result` is absent if it has failed. */
  async afterCall(id: string, result: ToolResult | undefined): Promise<void> {
    const [{ hub }, ours] = [this, this.#calls.get(id)];
    await this.#undo(id);
    if (!this.#calls.has(id)) return;
    await this.#edits.after(id, !result);
    if (ours && result) hub.receiptsUnderWay.push(...receiptsOf({ content: result.content, details: ours.details }));
    this.#step.hasNews ||= !result || (ours?.details as ResultDetails | undefined)?.isNews === true;
    this.#step.endsInWait ||= ours?.terminate === true && this.order.batch.namesAfter(id).length === 0;
    this.order.batch.finish(id);
  }

  /** The same, once all other plugins' hooks have had the result. It never comes if one of those fails. */
  async afterHooks(id: string, result: ToolResult | undefined): Promise<void> {
    const ours = this.#calls.get(id);
    if (!this.#calls.delete(id)) return;
    if (ours && result) this.#takeBackUntold(ours, result.content);
    if (this.#calls.size > 0 || !this.isActive) return;
    // A tool can't end a turn here, so a wait holds its end.
    await this.#atTurnEnd({
      isLast: false,
      holds: this.#step.endsInWait && !this.#step.hasNews ? "for waits" : undefined,
    });
  }

  /** A plugin that fails has kept our whole result from the model. */
  #dropCalls(): void {
    for (const ours of this.#calls.values()) {
      if (!ours) continue;
      this.hub.noteIfUnheard({ content: [], details: ours.details });
      this.#takeBack(receiptsOf(ours));
    }
    this.#calls.clear();
  }

  /**
   * A start or an ending that a later plugin has taken out of our result has not been told. Lines that it has taken out
   * count as read, as after the host's own `shell`, since it would take them out of each later read too.
   */
  #takeBackUntold(ours: Result, content: ToolResult["content"]): void {
    const left = { content, details: ours.details };
    this.hub.noteIfUnheard(left);
    const told = receiptsOf(left);
    this.#takeBack(receiptsOf(ours).filter((receipt) => receipt.ending && !told.includes(receipt)));
  }

  #takeBack(untold: Receipt[]): void {
    const { hub } = this;
    hub.receiptsUnderWay = hub.receiptsUnderWay.filter((receipt) => !untold.includes(receipt));
  }

  async remind(): Promise<void> {
    this.hub.record(COMPACTION, undefined);
    await this.guidance.remind();
    const content = this.hub.ledger.reminder;
    if (content) await this.#send({ customType: REMINDER, content, display: false, details: {} }, false);
  }

  beforeIdle(): Promise<void> {
    return this.#atTurnEnd({ isLast: true, holds: this.hub.staysForJobs ? "for jobs" : undefined });
  }

  settle(byEsc: boolean): Promise<void> {
    this.isActive = false;
    this.#turnEnd.abort();
    for (const id of this.#calls.keys()) this.order.batch.finish(id);
    this.#dropCalls();
    this.#keepReceipts();
    return this.courier.dispatch({ type: "settled", byEsc });
  }
}
