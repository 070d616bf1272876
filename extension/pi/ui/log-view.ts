// The full log of one job or the merged logs of several, with follow, search and typing into a job.
import { type KeyId, matchesKey } from "@earendil-works/pi-tui";
import type { JobView } from "../../engine/protocol.ts";
import { byRank, clock, idAndName, runtimeOf, stateOf } from "../../text.ts";
import type { Frame, Hint } from "./frame.ts";
import { strokeOf } from "./keyboard.ts";
import { LogFeed } from "./log-feed.ts";
import type { Popup } from "./popup.ts";
import { jobMark, stateColour } from "./rows.ts";
import type { Screen } from "./screen.ts";

const SIDESTEP = 16;
/** Beside the cursor: the number of its row, and the mark of a cut. */
const CURSOR_MARGIN = 6;
const KEYS: Hint[] = [
  ["↑↓", "scroll"],
  ["f", "follow"],
  ["/", "search"],
  ["n/N", "next"],
  ["w", "wrap"],
  ["z", "zoom"],
  ["esc", "back"],
];

export class LogView implements Screen {
  fillsScreen = false;
  readonly #host: Popup;
  readonly #feed: LogFeed;
  #jobs: JobView[];
  #query = "";
  #match: number | undefined;
  /** `undefined` wraps. */
  #shift: number | undefined;
  /** Present while keys go to the job. It resolves when the last one has arrived. */
  #keysSent: Promise<unknown> | undefined;

  constructor(host: Popup, jobs: JobView[]) {
    this.#host = host;
    this.#jobs = jobs;
    this.#feed = new LogFeed(host.hub, host.redraw);
  }

  /** Absent in merged logs. */
  get #only(): JobView | undefined {
    return this.#jobs.length === 1 ? this.#jobs[0] : undefined;
  }

  /** Merged logs take in their jobs' restarts. */
  #refresh(): void {
    const { hub } = this.#host;
    const jobs = this.#jobs.map((job) => hub.jobs.get(job.id) ?? job);
    const has = (id: string | null): boolean => jobs.some((job) => job.id === id);
    if (!this.#only) for (const job of hub.jobList().reverse()) if (has(job.replaces) && !has(job.id)) jobs.push(job);
    this.#jobs = jobs;
  }

  /** Those that have not been cleared away, unless that is all. */
  #ids(): string[] {
    const ids = this.#jobs.map((job) => job.id);
    const known = ids.filter((id) => this.#host.hub.jobs.has(id));
    return known.length > 0 ? known : ids;
  }

  #title(frame: Frame): string {
    const [{ theme }, feed, only] = [this.#host, this.#feed, this.#only];
    const follows = feed.first === undefined && this.#jobs.some((job) => !job.endedAt);
    const place = follows ? "following" : `${feed.bottom}/${feed.view?.lines ?? 0}`;
    if (only) {
      const state = theme.fg(stateColour(only), stateOf(only));
      const title = `${jobMark(only, theme)} ${theme.bold(idAndName(only))} ${only.command}`;
      return frame.rule("╭╮", title, state + theme.fg("muted", ` · ${clock(runtimeOf(only))} · ${place}`));
    }
    const latest = this.#jobs.filter((job) => !this.#jobs.some((other) => other.replaces === job.id));
    const states = byRank(latest).map(
      (job) => `${jobMark(job, theme)} ${theme.bold(job.name ?? job.id)} ${theme.fg(stateColour(job), job.stateWords)}`,
    );
    return frame.rule("╭╮", states.join("  "), theme.fg("muted", place));
  }

  render(frame: Frame, height: number): string[] {
    this.#refresh();
    const [only, feed] = [this.#only, this.#feed];
    this.#host.markSeen(this.#jobs);
    const keys: Hint[] = only?.tty && !only.endedAt ? [["i", "type"], ...KEYS] : KEYS;
    const bottom = this.#keysSent
      ? this.#host.bottom(frame, [], `Your keys go to ${only?.id}. Esc ends that.`)
      : this.#host.bottom(frame, keys);
    feed.show(this.#ids(), Math.max(1, height - 1 - bottom.length), Boolean(this.#keysSent) && !only?.endedAt);
    const cursor = feed.view?.cursor ?? undefined;
    const shift = cursor === undefined ? this.#shift : Math.max(0, cursor + CURSOR_MARGIN - frame.inner);
    const log = feed.draw(frame, { shift, highlight: cursor === undefined ? this.#query : "" });
    return [this.#title(frame), ...log, ...bottom];
  }

  handleInput(data: string): void {
    const [host, feed] = [this.#host, this.#feed];
    const is = (...keys: KeyId[]): boolean => keys.some((key) => matchesKey(data, key));
    if (this.#keysSent && is("escape")) this.#keysSent = undefined;
    else if (this.#keysSent) this.#type(data);
    else if (is("escape", "q", "ctrl+c")) host.back();
    else if (is("up", "k")) feed.scroll(-1);
    else if (is("down", "j")) feed.scroll(1);
    else if (is("pageUp", "b")) feed.scroll(-feed.page);
    else if (is("pageDown", "space")) feed.scroll(feed.page);
    else if (is("home", "g")) feed.first = 1;
    else if (is("end", "shift+g")) feed.first = undefined;
    else if (is("f")) feed.first = feed.first === undefined ? feed.top : undefined;
    else if (is("left")) this.#shift = Math.max(0, (this.#shift ?? 0) - SIDESTEP);
    else if (is("right")) this.#shift = (this.#shift ?? 0) + SIDESTEP;
    else if (is("w")) this.#shift = this.#shift === undefined ? 0 : undefined;
    else if (is("z")) this.fillsScreen = !this.fillsScreen;
    else if (is("i")) host.act(async () => this.#beginTyping());
    else if (is("/")) host.ask("/", (query) => this.#search(query));
    else if (is("n", "shift+n")) host.act(() => this.#find(!is("n")));
  }

  dispose(): void {
    this.#feed.close();
  }

  #beginTyping(): string | undefined {
    if (!this.#only) return "Open one job's log to type into it.";
    const { id, tty, endedAt } = this.#only;
    if (endedAt) return `${id} has ended.`;
    if (!tty) return `${id} has no terminal. /bg --tty <command> starts a job with one.`;
    [this.#keysSent, this.#feed.first] = [Promise.resolve(), undefined];
    return undefined;
  }

  /** It stays in this mode after the job's end, or the rest of a password would be taken for commands. */
  #type(data: string): void {
    const { hub, act } = this.#host;
    const sent = this.#keysSent?.then(() => hub.request("type", { job: this.#only?.id ?? "", ...strokeOf(data) }));
    this.#keysSent = sent?.catch(() => {});
    act(async () => void (await sent));
  }

  #search(query: string): Promise<string | undefined> {
    [this.#query, this.#match] = [query, undefined];
    return this.#find(false);
  }

  async #find(backwards: boolean): Promise<string | undefined> {
    if (!this.#query) return undefined;
    const from = this.#match ?? this.#feed.top - 1;
    const line = await this.#host.hub.request("find", { jobs: this.#ids(), text: this.#query, from, backwards });
    if (line === null) return `No match for ${this.#query}`;
    this.#match = line;
    this.#feed.first = Math.max(1, line - Math.floor(this.#feed.page / 3));
    return undefined;
  }
}
