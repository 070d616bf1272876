// A line above the editor for each running job, with its latest output.
import { stripVTControlCharacters } from "node:util";
import type { Theme } from "@earendil-works/pi-coding-agent";
import { type Component, type TUI, truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { isLive, stateOf } from "../text.ts";
import { columnsOf, portsOf } from "./job-row.ts";
import { LogFeed } from "./log-feed.ts";
import { jobMark } from "./rows.ts";

const KEY = "bg-handoff";
const MAX_JOBS = 6;
/** The last of them that is not blank is shown. */
const LINES_READ = 4;

export function registerDock(hub: Hub): void {
  let isShown = false;
  hub.onChange(() => {
    if (hub.ctx?.mode !== "tui" || isShown === hub.settings.dock) return;
    isShown = hub.settings.dock;
    hub.ctx.ui.setWidget(KEY, isShown ? (tui, theme) => new Dock(hub, tui, theme) : undefined);
  });
  hub.pi.on("session_shutdown", (_event, ctx) => {
    if (isShown) ctx.ui.setWidget(KEY, undefined);
  });
}

class Dock implements Component {
  readonly #hub: Hub;
  readonly #theme: Theme;
  readonly #redraw: () => void;
  readonly #stopListening: () => void;
  readonly #feeds = new Map<string, LogFeed>();

  constructor(hub: Hub, tui: TUI, theme: Theme) {
    [this.#hub, this.#theme, this.#redraw] = [hub, theme, () => tui.requestRender()];
    this.#stopListening = hub.onChange(this.#redraw);
  }

  render(width: number): string[] {
    const live = this.#hub.jobList().filter(isLive);
    const jobs = live.slice(0, MAX_JOBS).reverse();
    for (const [id, feed] of this.#feeds) {
      if (jobs.some((job) => job.id === id)) continue;
      feed.close();
      this.#feeds.delete(id);
    }
    const columns = columnsOf(jobs, width / 2);
    const portsWidth = Math.max(...jobs.map((job) => visibleWidth(portsOf(job))));
    const rows = jobs.map((job) => {
      const label = truncateToWidth(job.label, columns.label, "…", true);
      const head = [job.id.padEnd(columns.id), label, portsOf(job).padEnd(portsWidth)].filter(Boolean).join(" ");
      return ` ${jobMark(job, this.#theme)} ${this.#theme.fg("muted", head)}  ${this.#latest(job)}\x1b[0m`;
    });
    const more = live.length > jobs.length ? [this.#theme.fg("dim", `   and ${live.length - jobs.length} more`)] : [];
    return [...rows, ...more].map((row) => truncateToWidth(row, width, "…"));
  }

  #latest(job: JobView): string {
    const feed = this.#feeds.get(job.id) ?? new LogFeed(this.#hub, this.#redraw);
    this.#feeds.set(job.id, feed);
    feed.show(job.id, LINES_READ);
    if (job.error) return this.#theme.fg("error", job.error);
    const line = feed.view?.rows.findLast(([, text]) => stripVTControlCharacters(text).trim())?.[1];
    return line?.replaceAll("\t", " ").trim() ?? this.#theme.fg("dim", stateOf(job));
  }

  invalidate(): void {}

  dispose(): void {
    this.#stopListening();
    for (const feed of this.#feeds.values()) feed.close();
  }
}
