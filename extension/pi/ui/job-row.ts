// One job in a list.
import type { Theme } from "@earendil-works/pi-coding-agent";
import { truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import type { JobView } from "../../engine/protocol.ts";
import { clock, hasFailed, runtimeOf } from "../../text.ts";
import { jobMark, stateColour } from "./rows.ts";

/** Less room than this is not worth a line of output. */
const MIN_GIST_WIDTH = 12;

export const portsOf = (job: JobView): string =>
  [...new Set(job.urls.map((url) => url.slice(url.lastIndexOf(":"))))].join(" ");

/** The widths that make the rows of these jobs line up. */
export function columnsOf(jobs: JobView[], width: number): { id: number; label: number; state: number } {
  const widest = (texts: string[]): number => Math.max(...texts.map(visibleWidth));
  const label = Math.min(widest(jobs.map((job) => job.label)), Math.floor(width * 0.3));
  // A queued job has no output yet, so its long words may run on into that room.
  const state = widest(jobs.map((job) => (job.status === "queued" ? "" : job.stateWords)));
  return { id: widest(jobs.map((job) => job.id)), label, state };
}

/** Its mark, id, label and state. */
export function rowHead(job: JobView, columns: Look["columns"], theme: Theme, isSelected = false): string {
  const label = truncateToWidth(job.label, columns.label, "…", true);
  const state = theme.fg(stateColour(job), job.stateWords.padEnd(columns.state));
  return `${jobMark(job, theme)} ${job.id.padEnd(columns.id)} ${isSelected ? theme.bold(label) : label}  ${state}`;
}

/** Whether its line tells a cause, rather than its latest output. */
export const showsCause = (job: JobView): boolean => job.state === "broken" || hasFailed(job);

interface Look {
  gist: string | undefined;
  isSelected: boolean;
  columns: ReturnType<typeof columnsOf>;
}

export function jobRow(job: JobView, { gist, isSelected, columns }: Look, width: number, theme: Theme): string {
  const left = rowHead(job, columns, theme, isSelected);
  const tags = [
    portsOf(job),
    !job.inSession && (job.foreign ?? "other session"),
    job.lingering && "leftovers",
    job.detached && job.foreign !== "command line" && "detached",
    job.hidden && "hidden",
    job.endedAt && !job.seen && "new",
  ];
  const right = theme.fg("muted", ` ${[...tags.filter(Boolean), clock(runtimeOf(job))].join(" · ")}`);
  const room = Math.max(0, width - visibleWidth(left + right));
  const line = room >= MIN_GIST_WIDTH ? (job.error ?? gist) : undefined;
  const colour = job.error || showsCause(job) ? "error" : "dim";
  return `${left}${theme.fg(colour, truncateToWidth(line ? `  ${line}` : "", room, "…", true))}${right}`;
}
