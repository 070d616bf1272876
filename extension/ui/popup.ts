// The overlay that holds the manager and the log view. Loaded only when it is first opened.
import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import { type Component, type TUI, truncateToWidth } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { messageOf, oneLine } from "../text.ts";
import { Frame } from "./frame.ts";
import { LogView } from "./log-view.ts";
import { Manager } from "./manager.ts";
import type { Controls, Host, Screen } from "./screen.ts";

/** The least that holds a job, a line of output and the keys. */
const MIN_HEIGHT = 6;
/** A port can open in silence, and another Pi can start a job. */
const SURVEY_MS = 1000;

type Desk = Pick<Host, "hub" | "controls" | "ctx">;

const open = new WeakSet<Hub>();

export async function openPopup(desk: Desk, log?: JobView): Promise<void> {
  const { hub, ctx } = desk;
  if (open.has(hub)) return;
  open.add(hub);
  try {
    await ctx.ui.custom<void>((tui, theme, _keys, done) => new Popup(desk, tui, theme, done, log), {
      overlay: true,
      overlayOptions: { width: "100%", anchor: "bottom-center" },
    });
  } finally {
    open.delete(hub);
  }
}

export class Popup implements Component, Host {
  readonly hub: Hub;
  readonly ctx: ExtensionContext;
  readonly controls: Controls;
  readonly theme: Theme;
  message: string | undefined;
  /** Set by Pi, which gives the keys to a dialog that opens meanwhile, and then gives them back. */
  focused = true;
  readonly #tui: TUI;
  readonly #done: () => void;
  readonly #screens: Screen[];
  readonly #stopListening: () => void;
  #tick: NodeJS.Timeout | undefined;
  #surveyTimer: NodeJS.Timeout | undefined;
  #surveyed: string[] = [];
  #gists = new Map<string, string>();

  constructor({ hub, ctx, controls }: Desk, tui: TUI, theme: Theme, done: () => void, log?: JobView) {
    [this.hub, this.ctx, this.controls, this.#tui, this.theme, this.#done] = [hub, ctx, controls, tui, theme, done];
    this.#screens = [log ? new LogView(this, log) : new Manager(this)];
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
    void action()
      .catch(messageOf)
      .then((message) => {
        this.message = message && oneLine(message);
        this.redraw();
      });
  };

  markSeen = (jobs: JobView[]): void => {
    const unread = jobs.filter((job) => (job.endedAt ? !job.seen : job.error));
    for (const job of unread) Object.assign(job, job.endedAt ? { seen: true } : { error: null });
    if (unread.length > 0) this.hub.request("mark", { seen: unread.map((job) => job.id), told: [] }).catch(() => {});
  };

  openLog = (job: JobView): void => {
    this.#screens.at(-1)?.dispose();
    this.#screens.push(new LogView(this, job));
  };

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
      this.message = undefined;
      this.#screens.at(-1)?.handleInput(data);
    } catch (error) {
      this.message = oneLine(messageOf(error));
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
