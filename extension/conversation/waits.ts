// Armed waits. The session says which there are; this keeps a timer and a watch running for each.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { EngineFault } from "../engine/client.ts";
import type { Met } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { WAIT, type Wait } from "../session/ledger.ts";
import { FORMAT } from "../session/results.ts";

export const MAX_UNATTENDED_WAITS = 8;
export const MAX_TIMER_SECONDS = 300;
export const MAX_WATCH_SECONDS = 900;
const RETRY_MS = 500;
/** A supervisor needs a moment to notice the edit that came with a wait. */
const SETTLING_MS = 3000;

export interface Result {
  wait: Wait;
  /** Its condition held already when this branch became active. */
  isStale?: boolean;
  met?: Met;
}

interface Running {
  stop: AbortController;
  /** By `performance.now()`, which nobody can set back. */
  dueAt: number;
  isSettled?: boolean;
  result?: Result;
}

export class Waits {
  readonly #hub: Hub;
  readonly #running = new Map<string, Running>();

  constructor(hub: Hub) {
    this.#hub = hub;
    hub.onChange(() => this.sync());
    hub.onEnd(() => {
      for (const { stop } of this.#running.values()) stop.abort();
    });
  }

  arm(what: Pick<Wait, "seconds" | "reason" | "job" | "until">): void {
    const wait: Wait = { format: FORMAT, id: randomUUID(), deadline: Date.now() + what.seconds * 1000, ...what };
    this.#hub.record(WAIT, wait);
    this.#start(wait, false);
    this.#hub.changed();
  }

  cancel(waits: Wait[]): void {
    if (waits.length === 0) return;
    this.#hub.settle({ waits: waits.map((wait) => wait.id) });
    this.#hub.changed();
  }

  /** Waits that are over by their time or their condition. One whose job has ended is told as that ending. */
  results(): Result[] {
    return this.#hub.ledger.waits.flatMap((wait) => {
      const job = wait.job && this.#hub.jobs.get(wait.job.id);
      if (wait.job && job?.key !== wait.job.key) return [{ wait }];
      if (job?.endedAt) return [];
      return this.#running.get(wait.id)?.result ?? (this.remainingMs(wait) <= 0 ? [{ wait }] : []);
    });
  }

  /** The wait on a job, once it has been armed for long enough that the job's state is an answer to it. */
  settledOn(jobKey: string): Wait | undefined {
    return this.#hub.ledger.waits.find((wait) => wait.job?.key === jobKey && this.#running.get(wait.id)?.isSettled);
  }

  /** The stored deadline is on the wall clock, so it counts only until the wait runs here. */
  remainingMs(wait: Wait): number {
    const running = this.#running.get(wait.id);
    return running ? running.dueAt - performance.now() : Math.min(wait.deadline - Date.now(), wait.seconds * 1000);
  }

  sync(): void {
    const armed = this.#hub.ledger.waits;
    for (const [id, { stop }] of this.#running) {
      if (armed.some((wait) => wait.id === id)) continue;
      stop.abort();
      this.#running.delete(id);
    }
    for (const wait of armed) if (!this.#running.has(wait.id)) this.#start(wait, true);
  }

  #start(wait: Wait, isRestored: boolean): void {
    const remaining = Math.max(0, this.remainingMs(wait));
    const running: Running = { stop: new AbortController(), dueAt: performance.now() + remaining };
    const { signal } = running.stop;
    this.#running.set(wait.id, running);
    const finish = (met?: Met, isStale?: boolean): void => {
      running.result ??= { wait, met, isStale };
      running.stop.abort();
      this.#hub.changed();
    };
    const after = (ms: number, act: () => void): void => void delay(ms, undefined, { signal }).then(act, () => {});
    after(remaining, finish);
    if (wait.job)
      after(SETTLING_MS, () => {
        running.isSettled = true;
        this.#hub.changed();
      });
    const watch = async (job: string, until: string): Promise<void> => {
      try {
        const watched = await this.#hub.request("watch", { job, until }, { signal });
        if (watched) finish(watched.met, watched.already && isRestored);
      } catch (error) {
        // Whatever else goes wrong, the wait's own time still ends it.
        if (error instanceof EngineFault) await delay(RETRY_MS, undefined, { signal }).then(() => watch(job, until));
      }
    };
    if (wait.job && wait.until) watch(wait.job.id, wait.until).catch(() => {});
  }
}
