// The full log of one job, with follow and search.
import { Input, type KeyId, matchesKey } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import { clock, oneLine, runtimeOf, stateOf } from "../text.ts";
import type { Frame, Hint } from "./frame.ts";
import { LogFeed } from "./log-feed.ts";
import { statusMark } from "./rows.ts";
import type { Host, Screen } from "./screen.ts";

const SIDESTEP = 16;
const KEYS: Hint[] = [
  ["↑↓←→", "scroll"],
  ["f", "follow"],
  ["/", "search"],
  ["n/N", "next"],
  ["esc", "back"],
];

export class LogView implements Screen {
  readonly #host: Host;
  readonly #feed: LogFeed;
  #job: JobView;
  #typing: Input | undefined;
  #query = "";
  #match: number | undefined;
  #shift = 0;

  constructor(host: Host, job: JobView) {
    this.#host = host;
    this.#job = job;
    this.#feed = new LogFeed(host.hub, host.redraw);
  }

  render(frame: Frame, height: number): string[] {
    const { theme, hub, message } = this.#host;
    this.#job = hub.jobs.get(this.#job.id) ?? this.#job;
    const [job, feed] = [this.#job, this.#feed];
    this.#host.markSeen([job]);
    let bottom = message ? [frame.rule("╰╯", theme.fg("warning", message))] : frame.keys(KEYS);
    if (this.#typing) bottom = [frame.rule("╰╯", this.#typing.render(Math.min(40, frame.inner - 2))[0] ?? "")];
    const room = Math.max(1, height - 1 - bottom.length);
    feed.show(job.id, room);

    const { rows = [], lines = 0 } = feed.view ?? {};
    const place = feed.first === undefined && !job.endedAt ? "following" : `${rows.at(-1)?.[0] ?? 0}/${lines}`;
    const title = `${statusMark(job.status, theme)} ${theme.bold(job.id)} ${job.command}`;
    const top = frame.rule("╭╮", title, theme.fg("muted", `${stateOf(job)} · ${clock(runtimeOf(job))} · ${place}`));
    const note = feed.error ?? (feed.view && lines === 0 ? "No output." : undefined);
    const log = frame.logRows(rows, room, { shift: this.#shift, highlight: this.#query });
    return [top, ...(note ? log.with(0, frame.row(theme.fg("dim", oneLine(note)))) : log), ...bottom];
  }

  handleInput(data: string): void {
    if (this.#typing) {
      this.#typing.handleInput(data);
      return;
    }
    const feed = this.#feed;
    const goTo = (first: number | undefined): void => {
      feed.first = first;
    };
    const step = (columns: number): void => {
      this.#shift = Math.max(0, this.#shift + columns);
    };
    const actions: [KeyId[], () => void][] = [
      [["escape", "q", "ctrl+c"], () => this.#host.back()],
      [["up", "k"], () => feed.scroll(-1)],
      [["down", "j"], () => feed.scroll(1)],
      [["pageUp", "b"], () => feed.scroll(-feed.height)],
      [["pageDown", "space"], () => feed.scroll(feed.height)],
      [["home", "g"], () => goTo(1)],
      [["end", "shift+g"], () => goTo(undefined)],
      [["f"], () => goTo(feed.first === undefined ? feed.lastPage : undefined)],
      [["left"], () => step(-SIDESTEP)],
      [["right"], () => step(SIDESTEP)],
      [["/"], () => this.#askForQuery()],
      [["n"], () => this.#find(false)],
      [["shift+n"], () => this.#find(true)],
    ];
    actions.find(([keys]) => keys.some((key) => matchesKey(data, key)))?.[1]();
  }

  dispose(): void {
    this.#feed.close();
  }

  #askForQuery(): void {
    const input = new Input({ prompt: "/" });
    input.focused = true;
    input.onEscape = () => {
      this.#typing = undefined;
    };
    input.onSubmit = (query) => {
      [this.#typing, this.#query, this.#match] = [undefined, query, undefined];
      this.#find(false);
    };
    this.#typing = input;
  }

  #find(backwards: boolean): void {
    if (!this.#query) return;
    const { hub } = this.#host;
    const from = this.#match ?? (this.#feed.first ?? this.#feed.lastPage) - 1;
    this.#host.act(async () => {
      const line = await hub.request("find", { job: this.#job.id, text: this.#query, from, backwards });
      if (line === null) return `No match for ${this.#query}`;
      this.#match = line;
      this.#feed.first = Math.max(1, line - Math.floor(this.#feed.height / 2));
      return undefined;
    });
  }
}
