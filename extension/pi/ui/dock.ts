// A line above the editor for each job that runs or needs attention, with its state and its latest output.
import { stripVTControlCharacters } from "node:util";
import type { Theme } from "@earendil-works/pi-coding-agent";
import { type Component, type TUI, truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import type { JobView } from "../../engine/protocol.ts";
import { byRank, isLive } from "../../text.ts";
import type { PiHub } from "../hub/hub.ts";
import { columnsOf, portsOf, rowHead, showsCause } from "./job-row.ts";
import { LogFeed } from "./log-feed.ts";

const KEY = "bg-handoff";
const MAX_JOBS = 6;
/** The last of them that is not blank is shown. */
const LINES_READ = 4;

export function registerDock(hub: PiHub): void {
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

function dock(hub: PiHub, tui: TUI, theme: Theme): Component & { dispose(): void } {
  const [feeds, redraw] = [new Map<string, LogFeed>(), (): void => tui.requestRender()];
  const stopListening = hub.onChange(redraw);

  let causes = new Map<string, string>();
  let causesFor = "";

  /** Asked for only when one of these jobs has changed. */
  function learnCauses(jobs: JobView[]): void {
    const wanted = JSON.stringify(jobs.map(({ id, state, incident }) => [id, state, incident]));
    if (wanted === causesFor) return;
    causesFor = wanted;
    void hub.safely(async () => {
      const found = jobs.length > 0 ? await hub.request("survey", { jobs: jobs.map((job) => job.id) }) : [];
      if (wanted === causesFor) causes = new Map(found);
      redraw();
    });
  }

  function latest(job: JobView): string {
    const feed = feeds.get(job.id) ?? new LogFeed(hub, redraw);
    feeds.set(job.id, feed);
    feed.show([job.id], LINES_READ);
    const cause = job.error ?? (showsCause(job) ? causes.get(job.id) : undefined);
    if (cause) return theme.fg("error", cause);
    const line = feed.view?.rows.findLast(([, text]) => stripVTControlCharacters(text).trim())?.[1];
    return line?.replaceAll("\t", " ").trim() ?? "";
  }

  function render(width: number): string[] {
    const all = byRank(hub.jobList().filter((job) => job.attention || isLive(job)));
    const jobs = byRank(all.slice(0, MAX_JOBS).reverse());
    learnCauses(jobs.filter(showsCause));
    for (const [id, feed] of feeds) if (!jobs.some((job) => job.id === id) && feeds.delete(id)) feed.close();
    const columns = columnsOf(jobs, width * 0.7);
    const portsWidth = Math.max(...jobs.map((job) => visibleWidth(portsOf(job))));
    const rows = jobs.map((job) => {
      const ports = portsWidth > 0 ? ` ${theme.fg("muted", portsOf(job).padEnd(portsWidth))}` : "";
      return ` ${rowHead(job, columns, theme)}${ports}  ${latest(job)}\x1b[0m`;
    });
    const more = all.length > jobs.length ? [theme.fg("dim", `   and ${all.length - jobs.length} more`)] : [];
    return [...rows, ...more].map((row) => truncateToWidth(row, width, "…"));
  }

  function dispose(): void {
    stopListening();
    for (const feed of feeds.values()) feed.close();
  }

  return { render, dispose, invalidate() {} };
}
