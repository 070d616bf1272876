// The overlay that holds the manager and the log view. Loaded only when it is first opened.
import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import { type Component, type TUI, truncateToWidth } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { messageOf, oneLine } from "../text.ts";
import { Frame } from "./frame.ts";
import { LogView } from "./log-view.ts";
import { Manager } from "./manager.ts";
import type { Host, Screen } from "./screen.ts";

/** The least that holds a job, a line of output and the keys. */
const MIN_HEIGHT = 6;
const PORT_CHECK_MS = 2000;

const open = new WeakSet<Hub>();

export async function openPopup(hub: Hub, ctx: ExtensionContext, log?: JobView): Promise<void> {
  if (open.has(hub)) return;
  open.add(hub);
  try {
    await ctx.ui.custom<void>((tui, theme, _keys, done) => new Popup(hub, tui, theme, done, log), {
      overlay: true,
      overlayOptions: { width: "100%", anchor: "bottom-center" },
    });
  } finally {
    open.delete(hub);
  }
}

export class Popup implements Component, Host {
  readonly hub: Hub;
  readonly theme: Theme;
  message: string | undefined;
  /** Set by Pi, which gives the keys to a dialog that opens meanwhile, and then gives them back. */
  focused = true;
  readonly #tui: TUI;
  readonly #done: () => void;
  readonly #screens: Screen[];
  readonly #stopListening: () => void;
  #tick: NodeJS.Timeout | undefined;
  #portTimer: NodeJS.Timeout | undefined;

  constructor(hub: Hub, tui: TUI, theme: Theme, done: () => void, log?: JobView) {
    [this.hub, this.#tui, this.theme, this.#done] = [hub, tui, theme, done];
    this.#screens = [log ? new LogView(this, log) : new Manager(this)];
    this.#stopListening = hub.onChange(this.redraw);
    this.#findPorts();
  }

  /** A port can open in silence. */
  #findPorts(): void {
    const again = (): void => {
      if (this.#screens.length > 0) this.#portTimer = setTimeout(() => this.#findPorts(), PORT_CHECK_MS).unref();
    };
    this.hub.request("findPorts", {}).then(again, () => {});
  }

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
    const unread = jobs.filter((job) => job.endedAt && !job.seen);
    for (const job of unread) job.seen = true;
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
      const height = Math.max(MIN_HEIGHT, Math.floor(this.#tui.terminal.rows / 2));
      return this.#screens.at(-1)?.render(new Frame(width, this.theme), height) ?? [];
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
    clearTimeout(this.#portTimer);
    this.#stopListening();
    for (const screen of this.#screens.splice(0)) screen.dispose();
  }
}
