// Follows the jobs that were started with a `watch`, and says when a match may wake the model.
import { setTimeout as delay } from "node:timers/promises";
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";

const WAKE_PAUSE_MS = 10_000;
/** With no message of the user's between them. */
const MAX_WAKES = 8;
const RETRY_MS = 500;

export class Matches {
  readonly #hub: Hub;
  /** By a name that changes whenever the model is shown more of the job, since that may hold the match. */
  readonly #watches = new Map<string, { stop: AbortController; hasMatched: boolean }>();
  #wakes: number | undefined;
  #pause: NodeJS.Timeout | undefined;

  constructor(hub: Hub) {
    this.#hub = hub;
    hub.onEnd(() => {
      clearTimeout(this.#pause);
      for (const name of this.#watches.keys()) this.forget(name);
    });
  }

  /** Those that may wake the model now. It also keeps a watch running for each job. */
  due(): { job: JobView; name: string }[] {
    const hub = this.#hub;
    this.#pauseAfterWake();
    const watched = [...hub.jobs.values()]
      .filter((job) => job.watch && !job.endedAt && hub.isOnBranch(job) && hub.ledger.matchWakes < MAX_WAKES)
      .map((job) => ({
        job,
        name: `${job.key}/match${hub.ledger.receipts.findLastIndex(({ key }) => key === job.key)}`,
      }));
    for (const old of this.#watches.keys()) if (!watched.some(({ name }) => name === old)) this.forget(old);
    for (const { job, name } of watched) if (!this.#watches.has(name)) this.#watch(job, name);
    return this.#pause ? [] : watched.filter(({ name }) => this.#watches.get(name)?.hasMatched);
  }

  forget(name: string): void {
    this.#watches.get(name)?.stop.abort();
    this.#watches.delete(name);
  }

  #pauseAfterWake(): void {
    const wakes = this.#hub.ledger.matchWakes;
    if (wakes > (this.#wakes ?? wakes)) {
      clearTimeout(this.#pause);
      this.#pause = setTimeout(() => {
        this.#pause = undefined;
        this.#hub.changed();
      }, WAKE_PAUSE_MS).unref();
    }
    this.#wakes = wakes;
  }

  #watch(job: JobView, name: string): void {
    const watch = { stop: new AbortController(), hasMatched: false };
    const { signal } = watch.stop;
    this.#watches.set(name, watch);
    this.#hub
      .request("watch", { job: job.id }, { signal })
      .then(
        (watched) => {
          watch.hasMatched = watched !== null;
        },
        () => delay(RETRY_MS, undefined, { signal }).then(() => this.forget(name)),
      )
      .then(
        () => this.#hub.changed(),
        () => {},
      );
  }
}
