// The full log of one job, with follow, search and typing into the job.
import { Input, type KeyId, matchesKey } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import { clock, idAndName, runtimeOf, stateOf } from "../text.ts";
import type { Frame, Hint } from "./frame.ts";
import { strokeOf } from "./keyboard.ts";
import { LogFeed } from "./log-feed.ts";
import { jobMark } from "./rows.ts";
import type { Host, Screen } from "./screen.ts";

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
  readonly #host: Host;
  readonly #feed: LogFeed;
  #job: JobView;
  #search: Input | undefined;
  #query = "";
  #match: number | undefined;
  /** `undefined` wraps. */
  #shift: number | undefined;
  /** Present while keys go to the job. It resolves when the last one has arrived. */
  #keysSent: Promise<unknown> | undefined;

  constructor(host: Host, job: JobView) {
    this.#host = host;
    this.#job = job;
    this.#feed = new LogFeed(host.hub, host.redraw);
  }

  render(frame: Frame, height: number): string[] {
    const { theme, hub } = this.#host;
    this.#job = hub.jobs.get(this.#job.id) ?? this.#job;
    const [job, feed] = [this.#job, this.#feed];
    this.#host.markSeen([job]);
    const bottom = this.#bottom(frame);
    feed.show(job.id, Math.max(1, height - 1 - bottom.length), Boolean(this.#keysSent) && !job.endedAt);
    const cursor = feed.view?.cursor ?? undefined;
    const style =
      cursor === undefined
        ? { shift: this.#shift, highlight: this.#query }
        : { shift: Math.max(0, cursor + CURSOR_MARGIN - frame.inner) };
    const log = feed.draw(frame, style, (text) => theme.fg("dim", text));
    const place = feed.first === undefined && !job.endedAt ? "following" : `${feed.bottom}/${feed.view?.lines ?? 0}`;
    const title = `${jobMark(job, theme)} ${theme.bold(idAndName(job))} ${job.command}`;
    const top = frame.rule("╭╮", title, theme.fg("muted", `${stateOf(job)} · ${clock(runtimeOf(job))} · ${place}`));
    return [top, ...log, ...bottom];
  }

  #bottom(frame: Frame): string[] {
    const { theme, message } = this.#host;
    if (this.#search) return [frame.rule("╰╯", this.#search.render(Math.min(40, frame.inner - 2))[0] ?? "")];
    const text = message ?? (this.#keysSent && `Your keys go to ${this.#job.id}. Esc ends that.`);
    if (text) return [frame.rule("╰╯", theme.fg("warning", text))];
    return frame.keys(this.#job.tty && !this.#job.endedAt ? [["i", "type"], ...KEYS] : KEYS);
  }

  handleInput(data: string): void {
    if (this.#search) {
      this.#search.handleInput(data);
      return;
    }
    if (this.#keysSent) {
      this.#type(data);
      return;
    }
    const feed = this.#feed;
    const goTo = (first: number | undefined): void => {
      feed.first = first;
    };
    const step = (columns: number): void => {
      this.#shift = Math.max(0, (this.#shift ?? 0) + columns);
    };
    const toggleWrap = (): void => {
      this.#shift = this.#shift === undefined ? 0 : undefined;
    };
    const zoom = (): void => {
      this.fillsScreen = !this.fillsScreen;
    };
    const actions: [KeyId[], () => void][] = [
      [["escape", "q", "ctrl+c"], () => this.#host.back()],
      [["up", "k"], () => feed.scroll(-1)],
      [["down", "j"], () => feed.scroll(1)],
      [["pageUp", "b"], () => feed.scroll(-feed.page)],
      [["pageDown", "space"], () => feed.scroll(feed.page)],
      [["home", "g"], () => goTo(1)],
      [["end", "shift+g"], () => goTo(undefined)],
      [["f"], () => goTo(feed.first === undefined ? feed.top : undefined)],
      [["left"], () => step(-SIDESTEP)],
      [["right"], () => step(SIDESTEP)],
      [["w"], toggleWrap],
      [["z"], zoom],
      [["i"], () => this.#host.act(async () => this.#beginTyping())],
      [["/"], () => this.#askForQuery()],
      [["n"], () => this.#find(false)],
      [["shift+n"], () => this.#find(true)],
    ];
    actions.find(([keys]) => keys.some((key) => matchesKey(data, key)))?.[1]();
  }

  dispose(): void {
    this.#feed.close();
  }

  #beginTyping(): string | undefined {
    const { id, tty, endedAt } = this.#job;
    if (endedAt) return `${id} has ended.`;
    if (!tty) return `${id} has no terminal. /bg --tty <command> starts a job with one.`;
    [this.#keysSent, this.#feed.first] = [Promise.resolve(), undefined];
    return undefined;
  }

  /** It stays in this mode after the job's end, or the rest of a password would be taken for commands. */
  #type(data: string): void {
    if (matchesKey(data, "escape")) {
      this.#keysSent = undefined;
      return;
    }
    const { hub, act } = this.#host;
    const sent = this.#keysSent?.then(() => hub.request("type", { job: this.#job.id, ...strokeOf(data) }));
    this.#keysSent = sent?.catch(() => {});
    act(async () => void (await sent));
  }

  #askForQuery(): void {
    const input = new Input({ prompt: "/" });
    input.focused = true;
    input.onEscape = () => {
      this.#search = undefined;
    };
    input.onSubmit = (query) => {
      [this.#search, this.#query, this.#match] = [undefined, query, undefined];
      this.#find(false);
    };
    this.#search = input;
  }

  #find(backwards: boolean): void {
    if (!this.#query) return;
    const { hub } = this.#host;
    const from = this.#match ?? this.#feed.top - 1;
    this.#host.act(async () => {
      const line = await hub.request("find", { job: this.#job.id, text: this.#query, from, backwards });
      if (line === null) return `No match for ${this.#query}`;
      this.#match = line;
      this.#feed.first = Math.max(1, line - Math.floor(this.#feed.page / 3));
      return undefined;
    });
  }
}
