// Feeds a host's events to the outbox, and carries out its effects.
import type { Hub } from "../hub/hub.ts";
import { Asides } from "./asides.ts";
import { awaitReactions } from "./edits.ts";
import { type Note, Notices } from "./news.ts";
import { type Boundary, type Effect, type Event, type Facts, INITIAL, makesRequest, step } from "./outbox.ts";
import type { Waits } from "./waits.ts";

export interface Conversation {
  isIdle(): boolean;
  /** A message of the person's waits in the host's queue. */
  hasMessages(): boolean;
  /** Adds it while no run is under way. */
  send(note: Note, wakes: boolean): void;
}

/** The end of a turn, at which the host waits for us. */
export interface TurnEnd {
  /** No request would follow but for us. */
  isLast: boolean;
  holds: Boundary["holds"];
  /** Someone else has asked for another request. */
  goesOn?: boolean | undefined;
  signal: AbortSignal | undefined;
}

type Release = { note: Note; wakes: boolean } | undefined;

export class Courier {
  readonly notices: Notices;
  composing: Promise<void> | undefined;
  readonly #hub: Hub;
  readonly #conversation: Conversation;
  readonly #asides: Asides;
  #state = INITIAL;
  #timer: NodeJS.Timeout | undefined;
  /** Sent, and not in the session until its turn starts. */
  #wake: Note | undefined;
  #release: (released: Release) => void = () => {};

  constructor(hub: Hub, waits: Waits, conversation: Conversation) {
    [this.#hub, this.#conversation] = [hub, conversation];
    [this.notices, this.#asides] = [new Notices(hub, waits), new Asides(hub)];
    hub.onChange(() => {
      this.notices.recordTold();
      return this.dispatch({ type: "changed" });
    });
    hub.onEnd(() => {
      clearTimeout(this.#timer);
      this.#release(undefined);
    });
  }

  /** A run is under way that a notice started. */
  get isAwake(): boolean {
    return this.#state.isAwake;
  }

  #facts(boundary: Boundary | undefined): Facts {
    return {
      news: this.notices.news(!makesRequest(boundary)),
      isIdle: this.#conversation.isIdle(),
      unattended: this.#hub.unattended,
      moreMayEnd: this.notices.expectsMore(),
      hasMessages: this.#conversation.hasMessages(),
      hasArmedWaits: this.#hub.ledger.waits.length > 0,
    };
  }

  dispatch(event: Event, note?: Note): Promise<void> {
    if (event.type === "turnStarted") this.#wake = undefined;
    return this.#hub.safely(() => {
      const boundary = event.type === "boundary" ? event.boundary : this.#state.boundary;
      const [next, effects] = step(this.#state, event, this.#facts(boundary), performance.now());
      this.#state = next;
      for (const effect of effects) this.#carryOut(effect, note);
    });
  }

  #carryOut(effect: Effect, note: Note | undefined): void {
    if (effect.type === "compose") {
      this.composing = this.notices.compose(effect.names).then(
        (composed) => this.dispatch({ type: "composed", names: composed.names }, composed.note),
        () => this.dispatch({ type: "composeFailed" }),
      );
    } else if (effect.type === "release") {
      this.#release(effect.withNote && note ? { note, wakes: effect.wakes } : undefined);
    } else if (effect.type === "callAt") {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.dispatch({ type: "changed" }), effect.at - performance.now()).unref();
    } else if (note) {
      if (effect.wakes) this.#wake = note;
      this.#conversation.send(note, effect.wakes);
      if (!effect.wakes) this.#hub.changed();
    }
  }

  async #waitAt(boundary: Boundary, signal: AbortSignal | undefined): Promise<Release> {
    const { promise, resolve } = Promise.withResolvers<Release>();
    this.#release = resolve;
    const abort = (): void => void this.dispatch({ type: "boundaryAborted" });
    signal?.addEventListener("abort", abort);
    // Node would exit with nothing but a pending promise.
    const keepAlive = setInterval(() => {}, 2 ** 30);
    try {
      await this.dispatch({ type: "boundary", boundary });
      if (!this.#state.boundary) resolve(undefined);
      else if (boundary.holds) this.#hub.changed();
      return await promise;
    } finally {
      clearInterval(keepAlive);
      signal?.removeEventListener("abort", abort);
    }
  }

  /** What to add to the conversation there, and whether a request is to follow for that. */
  async atTurnEnd({ isLast, holds, goesOn, signal }: TurnEnd): Promise<{ notes: Note<object>[]; goesOn: boolean }> {
    const hub = this.#hub;
    // A job may end of an edit, and that is news for this boundary.
    if (!isLast) await awaitReactions(hub, signal);
    if (!hub.isOpen || signal?.aborted) return { notes: [], goesOn: false };
    const released = await this.#waitAt({ isLast, holds: goesOn ? undefined : holds }, signal);
    const continues = goesOn || released?.wakes === true;
    const occasion = { follows: released?.note.details.receipts, signal };
    const aside = hub.isOpen && (continues || !isLast) ? await this.#asides.gather(occasion) : undefined;
    return { notes: [released?.note, aside].filter((note) => note !== undefined), goesOn: continues };
  }

  /** What joins the first request of a run. */
  beforeRun(): Promise<Note<object> | undefined> {
    return this.#asides.gather({ follows: this.#wake?.details.receipts });
  }
}
