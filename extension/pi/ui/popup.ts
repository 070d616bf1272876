// The overlay that holds a stack of screens, and what they share.
import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import { type Component, Input, type TUI, truncateToWidth } from "@earendil-works/pi-tui";
import type { JobView } from "../../engine/protocol.ts";
import { messageOf, oneLine } from "../../text.ts";
import type { PiHub } from "../hub/hub.ts";
import { Frame, type Hint } from "./frame.ts";
import type { Controls, Screen } from "./screen.ts";

/** The least that holds a job, a line of output and the keys. */
const MIN_HEIGHT = 6;
/** A port can open in silence, and another Pi can start a job. */
const SURVEY_MS = 1000;

export class Popup implements Component {
  readonly hub: PiHub;
  readonly ctx: ExtensionContext;
  readonly controls: Controls;
  readonly theme: Theme;
  /** Set by Pi, which gives the keys to a dialog that opens meanwhile, and then gives them back. */
  focused = true;
  readonly #tui: TUI;
  readonly #done: () => void;
  readonly #screens: Screen[] = [];
  readonly #stopListening: () => void;
  /** The outcome of the last action, until the next key. */
  #message: string | undefined;
  #prompt: Input | undefined;
  #tick: NodeJS.Timeout | undefined;
  #surveyTimer: NodeJS.Timeout | undefined;
  #surveyed: string[] = [];
  #gists = new Map<string, string>();

  constructor(
    { hub, ctx, controls }: Pick<Popup, "hub" | "ctx" | "controls">,
    tui: TUI,
    theme: Theme,
    done: () => void,
  ) {
    [this.hub, this.ctx, this.controls, this.#tui, this.theme, this.#done] = [hub, ctx, controls, tui, theme, done];
    this.#stopListening = hub.onChange(this.redraw);
    this.#survey();
  }

  #survey(): void {
    const jobs = this.#surveyed;
    clearTimeout(this.#surveyTimer);
    const take = (gists: [string, string][]): void => {
      if (this.#screens.length === 0 || jobs !== this.#surveyed) return;
      if (String(gists) !== String([...this.#gists])) this.redraw();
      this.#gists = new Map(gists);
      this.#surveyTimer = setTimeout(() => this.#survey(), SURVEY_MS).unref();
    };
    this.hub.request("survey", { jobs }).then(take, () => {});
  }

  /** Of each, the cause of its failure or its latest line, as far as that is known yet. */
  gistsOf = (jobs: JobView[]): Map<string, string> => {
    const ids = jobs.map((job) => job.id);
    if (String(ids) !== String(this.#surveyed)) {
      this.#surveyed = ids;
      this.#survey();
    }
    return this.#gists;
  };

  redraw = (): void => this.#tui.requestRender();

  act = (action: () => Promise<string | undefined>): void => {
    const say = (message: string | undefined): void => {
      this.#message = message && oneLine(message);
      this.redraw();
    };
    void action().catch(messageOf).then(say);
  };

  /** Takes a line of text in the bottom border. */
  ask(prompt: string, submit: (line: string) => Promise<string | undefined>): void {
    const close = (line?: string): void => {
      this.#prompt = undefined;
      if (line !== undefined) this.act(() => submit(line));
    };
    this.#prompt = Object.assign(new Input({ prompt }), { focused: true, onEscape: close, onSubmit: close });
  }

  /** A prompt, a message or the screen's own `note` takes the place of the last keys, so that no row moves. */
  bottom(frame: Frame, hints: Hint[], note?: string): string[] {
    const [keys, text] = [frame.keys(hints), this.#message ?? note];
    const line = this.#prompt?.render(frame.inner - 2)[0] ?? (text && this.theme.fg("warning", text));
    return line ? keys.with(-1, frame.rule("╰╯", line)) : keys;
  }

  markSeen = (jobs: JobView[]): void => {
    const unread = jobs.filter((job) => (job.endedAt ? !job.seen : job.error));
    for (const job of unread) Object.assign(job, job.endedAt ? { seen: true } : { error: null });
    if (unread.length > 0) this.hub.request("mark", { seen: unread.map((job) => job.id), told: [] }).catch(() => {});
  };

  open(screen: Screen): this {
    this.#screens.at(-1)?.dispose();
    this.#screens.push(screen);
    return this;
  }

  /** To the screen before, or out. */
  back = (): void => {
    this.#screens.pop()?.dispose();
    if (this.#screens.length === 0) this.#done();
  };

  // An exception in these two would take Pi down.
  render(width: number): string[] {
    clearTimeout(this.#tick);
    // It would cover that dialog, and Enter could grant a permission unseen.
    if (!this.focused) return [];
    if (this.hub.ctx && [...this.hub.jobs.values()].some((job) => !job.endedAt)) {
      this.#tick = setTimeout(this.redraw, 1000 - (Date.now() % 1000)).unref();
    }
    try {
      const screen = this.#screens.at(-1);
      const height = Math.max(MIN_HEIGHT, Math.floor(this.#tui.terminal.rows / (screen?.fillsScreen ? 1 : 2)));
      return screen?.render(new Frame(width, this.theme), height) ?? [];
    } catch (error) {
      return [truncateToWidth(`bg-handoff: ${oneLine(messageOf(error))}`, width)];
    }
  }

  handleInput(data: string): void {
    try {
      this.#message = undefined;
      (this.#prompt ?? this.#screens.at(-1))?.handleInput(data);
    } catch (error) {
      this.#message = oneLine(messageOf(error));
    }
    this.redraw();
  }

  invalidate(): void {}

  dispose(): void {
    clearTimeout(this.#tick);
    clearTimeout(this.#surveyTimer);
    this.#stopListening();
    for (const screen of this.#screens.splice(0)) screen.dispose();
  }
}
