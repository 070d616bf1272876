// When a match of a job's `watch` may wake the model.
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";

const WAKE_PAUSE_MS = 10_000;
/** With no message of the user's between them. */
const MAX_WAKES = 8;

export class Matches {
  readonly #hub: Hub;
  /** By job, the last match that turned out to be in what a redactor hides. */
  readonly #hidden = new Map<string, number | null>();
  #wakes: number | undefined;
  #pause: NodeJS.Timeout | undefined;

  constructor(hub: Hub) {
    this.#hub = hub;
    hub.onEnd(() => clearTimeout(this.#pause));
  }

  /** Those that may wake the model now. If it has the last of a job's, any before it join its next request. */
  due(): { job: JobView; name: string }[] {
    const { jobs, ledger } = this.#hub;
    if (ledger.matchWakes > (this.#wakes ?? Infinity)) {
      clearTimeout(this.#pause);
      this.#pause = setTimeout(() => {
        this.#pause = undefined;
        this.#hub.changed();
      }, WAKE_PAUSE_MS).unref();
    }
    this.#wakes = ledger.matchWakes;
    const has = (job: JobView, line: number): boolean =>
      ledger.receipts.some(
        ({ key, matched_to = 0, shown_lines = [] }) =>
          key === job.key && (line <= matched_to || shown_lines.some(([first, last]) => first <= line && line <= last)),
      );
    return [...(this.#pause || ledger.matchWakes >= MAX_WAKES ? [] : jobs.values())]
      .filter((job) => job.lastMatch && !job.endedAt && this.#hub.isOnBranch(job) && !has(job, job.lastMatch))
      .filter((job) => job.lastMatch !== this.#hidden.get(job.key))
      .map((job) => ({ job, name: `${job.key}/match` }));
  }

  dismiss({ key, lastMatch }: JobView): void {
    this.#hidden.set(key, lastMatch);
  }
}
