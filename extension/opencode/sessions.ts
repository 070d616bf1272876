// The sessions of one project that have an engine, and when each gets or loses it.
import type { ShutdownReason } from "../engine/protocol.ts";
import type { HostEvent } from "./api.ts";
import { entriesKey, type Surroundings } from "./hub.ts";
import { Session } from "./session.ts";

/** For how long a session keeps its engine with nothing to do. */
const REST_MS = 60_000;
const MAX_RESTORED = 1000;

export const EVENTS = [
  "session.execution.started",
  "session.execution.succeeded",
  "session.execution.failed",
  "session.execution.interrupted",
  "session.inbox.enqueued",
  "session.tool.input.ended",
  "session.tool.failed",
  "session.compaction.ended",
  "session.deleted",
];

/** Stored for each, so that it goes on after a reload or an eviction. */
interface Mark {
  pid: number;
  afterEsc: boolean;
}

export class Sessions {
  /** Called for each, before its engine starts. */
  equip: (session: Session) => void = () => {};
  /** Nobody is left to watch that session. */
  isAbandoned: (id: string) => boolean = () => false;
  readonly #around: Surroundings;
  readonly #opening = new Map<string, Promise<Session>>();
  readonly open = new Map<string, Session>();

  constructor(around: Surroundings) {
    this.#around = around;
  }

  #markKey(id: string): string {
    return `open/${this.#around.plugin.location.directory}//${id}`;
  }

  #mark(id: string, afterEsc: boolean): Promise<void> {
    return this.#around.plugin.storage.set(this.#markKey(id), { pid: process.pid, afterEsc } satisfies Mark);
  }

  /** `undefined` if its engine can't be had. `mark` is given where it had one until a reload. */
  async of(id: string, mark?: Mark): Promise<Session | undefined> {
    const opening = this.#opening.get(id) ?? this.#start(id, mark);
    this.#opening.set(id, opening);
    const session = await opening;
    return session.hub.isOpen ? session : undefined;
  }

  async #start(id: string, mark: Mark | undefined): Promise<Session> {
    const session = new Session(id, this.#around);
    const { hub, courier } = session;
    try {
      hub.isChild = Boolean((await this.#around.plugin.session.get({ sessionID: id })).parentID);
      this.equip(session);
      await hub.open();
      await courier.dispatch(mark ? { type: "reloaded", afterEsc: mark.afterEsc } : { type: "entered" });
      await courier.composing;
      await this.#mark(id, mark?.afterEsc ?? false);
    } catch (error) {
      hub.unavailable ??= `bg-handoff is off in this session: ${error}`;
    }
    if (hub.unavailable) hub.warn(hub.unavailable);
    let timer: NodeJS.Timeout | undefined;
    hub.onChange(() => {
      clearTimeout(timer);
      if (session.isAtRest) timer = setTimeout(() => session.isAtRest && this.close(id, "reload"), REST_MS).unref();
    });
    hub.onEnd(() => clearTimeout(timer));
    this.open.set(id, session);
    return session;
  }

  /** Those of an earlier server have lost their jobs, and hear of that with their next prompt. */
  async restore(): Promise<void> {
    const [{ storage }, prefix] = [this.#around.plugin, this.#markKey("")];
    for (const { key, value } of (await storage.scan({ prefix, limit: MAX_RESTORED })).entries) {
      const mark = value as Mark;
      await (mark.pid === process.pid ? this.of(key.slice(prefix.length), mark) : storage.remove(key));
    }
  }

  /** With `quit`, its jobs stop, unless they are detached. */
  async close(id: string, reason: ShutdownReason): Promise<void> {
    const session = this.open.get(id);
    this.open.delete(id);
    this.#opening.delete(id);
    await Promise.all([session?.hub.close(reason), this.#around.plugin.storage.remove(this.#markKey(id))]).catch(
      () => {},
    );
  }

  /** Jobs go on, and the next load finds them. */
  async unload(): Promise<void> {
    await Promise.all([...this.open.values()].map(({ hub }) => hub.close("reload")));
  }

  async hear({ type, data: { sessionID: id, ...data } }: HostEvent): Promise<void> {
    const session = this.open.get(id);
    if (type === "session.deleted") {
      await this.close(id, "quit");
      await this.#around.plugin.storage.remove(entriesKey(id));
    } else if (type === "session.execution.started") {
      if (session) session.isActive = true;
    } else if (type === "session.inbox.enqueued") {
      if (data.item?.type === "user") session?.afterPrompt(data.item.delivery !== "queue");
    } else if (type === "session.compaction.ended") {
      await session?.remind();
    } else if (type === "session.tool.input.ended") {
      if (data.id && data.text) session?.noteArguments(data.id, data.text);
    } else if (type === "session.tool.failed") {
      // A call that a plugin or the person has refused reaches no hook after it.
      void session?.hub.safely(() => session.afterCall(data.id ?? "", undefined));
    } else if (session) {
      const byEsc = type === "session.execution.interrupted";
      await session.settle(byEsc);
      session.hub.changed();
      await (session.hub.isChild || this.isAbandoned(id) ? this.close(id, "quit") : this.#mark(id, byEsc));
    }
  }
}
