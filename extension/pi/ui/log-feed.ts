import { setTimeout as delay } from "node:timers/promises";
import type { View } from "../../engine/protocol.ts";
import { messageOf, oneLine } from "../../text.ts";
import type { PiHub } from "../hub/hub.ts";
import type { Frame, LogStyle } from "./frame.ts";

const REFRESH_MS = 250;
/** The person waits for the echo of each key. */
const SCREEN_REFRESH_MS = 30;

/** The visible rows of one log, or of several merged, kept current. Only those rows are ever fetched. */
export class LogFeed {
  /** Undefined until the first answer. */
  view: View | undefined;
  error: string | undefined;
  /** The top line. Undefined follows the end. */
  first: number | undefined;
  readonly #hub: PiHub;
  readonly #redraw: () => void;
  #jobs: string[] = [];
  #height = 1;
  /** What `first` was when the view was asked for. */
  #viewFirst: number | undefined;
  #drawn: number[] = [];
  #wanted = "";
  #stop = new AbortController();

  constructor(hub: PiHub, redraw: () => void) {
    this.#hub = hub;
    this.#redraw = redraw;
  }

  /** Call at each draw. With `screen`, the rows are those of the job's terminal. */
  show(jobs: string[], height: number, screen = false): void {
    if (String(jobs) !== String(this.#jobs)) [this.view, this.error, this.first] = [undefined, undefined, undefined];
    [this.#jobs, this.#height] = [jobs, height];
    const wanted = `${jobs} ${height} ${this.first} ${screen}`;
    if (wanted === this.#wanted) return;
    this.close();
    this.#wanted = wanted;
    this.#stop = new AbortController();
    if (jobs.length > 0) void this.#keepCurrent(jobs, screen, this.#stop.signal);
  }

  /** The rows that fit, or a note in their place. */
  draw(frame: Frame, style: Omit<LogStyle, "fromEnd" | "labels">): string[] {
    const { rows, numbers } = frame.log(this.view?.rows ?? [], this.#height, {
      ...style,
      labels: this.view?.labels,
      fromEnd: !this.#viewFirst,
    });
    this.#drawn = numbers;
    const note = this.error ?? (this.view?.rows.length === 0 && this.view.lines === 0 ? "No output." : undefined);
    return note ? rows.with(0, frame.row(frame.theme.fg("dim", oneLine(note)))) : rows;
  }

  get top(): number {
    return this.first ?? this.#drawn[0] ?? this.view?.lines ?? 1;
  }

  get bottom(): number {
    return this.#drawn.at(-1) ?? this.view?.lines ?? 0;
  }

  /** How many lines are on the screen. */
  get page(): number {
    return Math.max(1, this.#drawn.length);
  }

  /** Scrolling to the end follows it. */
  scroll(lines: number): void {
    const [{ top }, drawn] = [this, this.#drawn];
    // One row may stand for many lines, such as those dropped from the log.
    const next = lines > 0 && drawn[0] === top ? (drawn[lines] ?? this.bottom + 1) : top + lines;
    const reachesEnd = lines > 0 && next + this.page > (this.view?.lines ?? 0);
    this.first = reachesEnd || (lines > 0 && this.first === undefined) ? undefined : Math.max(1, next);
  }

  close(): void {
    this.#stop.abort();
    this.#wanted = "";
  }

  async #keepCurrent(jobs: string[], screen: boolean, signal: AbortSignal): Promise<void> {
    try {
      do {
        const { first } = this;
        this.view = await this.#hub.request("view", { jobs, first, count: this.#height, screen }, { signal });
        this.#viewFirst = first;
        this.#redraw();
        await delay(screen ? SCREEN_REFRESH_MS : REFRESH_MS, undefined, { signal });
      } while (await this.#grows(jobs, this.view.bytes, signal));
    } catch (error) {
      if (signal.aborted) return;
      this.error = messageOf(error);
      this.#redraw();
    }
  }

  /** Answers once any of the logs is longer, or none can grow. */
  async #grows(jobs: string[], bytes: number[], stop: AbortSignal): Promise<boolean> {
    const end = new AbortController();
    const { promise: grown, resolve } = Promise.withResolvers<true>();
    const answers = jobs.map(async (job, at) => {
      const signal = AbortSignal.any([stop, end.signal]);
      if (await this.#hub.request("awaitOutput", { job, past: bytes[at] ?? 0 }, { signal })) resolve(true);
    });
    try {
      return await Promise.race([grown, Promise.all(answers).then(() => false)]);
    } finally {
      end.abort();
    }
  }
}
