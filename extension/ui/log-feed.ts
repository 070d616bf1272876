import { setTimeout as delay } from "node:timers/promises";
import type { View } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { messageOf } from "../text.ts";

const REFRESH_MS = 250;

/** The visible rows of one log, kept current. Only those rows are ever fetched. */
export class LogFeed {
  /** Undefined until the first answer. */
  view: View | undefined;
  error: string | undefined;
  /** The top line. Undefined follows the end. */
  first: number | undefined;
  readonly #hub: Hub;
  readonly #redraw: () => void;
  #job: string | undefined;
  #height = 1;
  #wanted = "";
  #stop = new AbortController();

  constructor(hub: Hub, redraw: () => void) {
    this.#hub = hub;
    this.#redraw = redraw;
  }

  /** Call at each draw. */
  show(job: string | undefined, height: number): void {
    if (job !== this.#job) [this.view, this.error, this.first] = [undefined, undefined, undefined];
    [this.#job, this.#height] = [job, height];
    const wanted = `${job} ${height} ${this.first}`;
    if (wanted === this.#wanted) return;
    this.close();
    this.#wanted = wanted;
    this.#stop = new AbortController();
    if (job) void this.#keepCurrent(job, this.#stop.signal);
  }

  /** The top line of the last page. */
  get lastPage(): number {
    return Math.max(1, (this.view?.lines ?? 0) - this.#height + 1);
  }

  get height(): number {
    return this.#height;
  }

  /** Scrolling past the end follows it. */
  scroll(lines: number): void {
    const rows = this.view?.rows ?? [];
    const top = this.first ?? rows[0]?.[0] ?? 1;
    // One row may stand for many lines, such as those dropped from the log.
    const next = lines > 0 && rows[0]?.[0] === top ? (rows[lines]?.[0] ?? (rows.at(-1)?.[0] ?? top) + 1) : top + lines;
    this.first = next >= this.lastPage ? undefined : Math.max(1, next);
  }

  close(): void {
    this.#stop.abort();
    this.#wanted = "";
  }

  async #keepCurrent(job: string, signal: AbortSignal): Promise<void> {
    try {
      do {
        this.view = await this.#hub.request("view", { job, first: this.first, count: this.#height }, { signal });
        this.#redraw();
        await delay(REFRESH_MS, undefined, { signal });
      } while (await this.#hub.request("awaitOutput", { job, past: this.view.bytes }, { signal }));
    } catch (error) {
      if (signal.aborted) return;
      this.error = messageOf(error);
      this.#redraw();
    }
  }
}
