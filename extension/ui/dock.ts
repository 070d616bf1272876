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
    hub.ctx.ui.setWidget(KEY, isShown ? (tui, theme) => dock(hub, tui, theme) : undefined);
  });
  hub.pi.on("session_shutdown", (_event, ctx) => {
    if (isShown) ctx.ui.setWidget(KEY, undefined);
  });
}

function dock(hub: Hub, tui: TUI, theme: Theme): Component & { dispose(): void } {
  const [feeds, redraw] = [new Map<string, LogFeed>(), (): void => tui.requestRender()];
  const stopListening = hub.onChange(redraw);

  function latest(job: JobView): string {
    const feed = feeds.get(job.id) ?? new LogFeed(hub, redraw);
    feeds.set(job.id, feed);
    feed.show(job.id, LINES_READ);
    if (job.error) return theme.fg("error", job.error);
    const line = feed.view?.rows.findLast(([, text]) => stripVTControlCharacters(text).trim())?.[1];
    return line?.replaceAll("\t", " ").trim() ?? theme.fg("dim", stateOf(job));
  }

  function render(width: number): string[] {
    const live = hub.jobList().filter(isLive);
    const jobs = live.slice(0, MAX_JOBS).reverse();
    for (const [id, feed] of feeds) if (!jobs.some((job) => job.id === id) && feeds.delete(id)) feed.close();
    const columns = columnsOf(jobs, width / 2);
    const portsWidth = Math.max(...jobs.map((job) => visibleWidth(portsOf(job))));
    const rows = jobs.map((job) => {
      const label = truncateToWidth(job.label, columns.label, "…", true);
      const head = [job.id.padEnd(columns.id), label, portsOf(job).padEnd(portsWidth)].filter(Boolean).join(" ");
      return ` ${jobMark(job, theme)} ${theme.fg("muted", head)}  ${latest(job)}\x1b[0m`;
    });
    const more = live.length > jobs.length ? [theme.fg("dim", `   and ${live.length - jobs.length} more`)] : [];
    return [...rows, ...more].map((row) => truncateToWidth(row, width, "…"));
  }

  function dispose(): void {
    stopListening();
    for (const feed of feeds.values()) feed.close();
  }

  return { render, dispose, invalidate() {} };
}
