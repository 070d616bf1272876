// One job in a list.
import type { Theme } from "@earendil-works/pi-coding-agent";
import { truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import { clock, hasFailed, runtimeOf, stateOf } from "../text.ts";
import { jobMark } from "./rows.ts";

/** Less room than this is not worth a line of output. */
const MIN_GIST_WIDTH = 12;

export const portsOf = (job: JobView): string =>
  [...new Set(job.urls.map((url) => url.slice(url.lastIndexOf(":"))))].join(" ");

/** The widths that make the rows of these jobs line up. */
export function columnsOf(jobs: JobView[], width: number): { id: number; label: number } {
  const widest = (texts: string[]): number => Math.max(...texts.map(visibleWidth));
  const label = Math.min(widest(jobs.map((job) => job.label)), Math.floor(width * 0.4));
  return { id: widest(jobs.map((job) => job.id)), label };
}

interface Look {
  gist: string | undefined;
  isSelected: boolean;
  columns: ReturnType<typeof columnsOf>;
}

export function jobRow(job: JobView, { gist, isSelected, columns }: Look, width: number, theme: Theme): string {
  const left = `${jobMark(job, theme)} ${job.id.padEnd(columns.id)} `;
  const tags = [
    portsOf(job),
    job.status === "queued" && stateOf(job),
    job.state === "asking" && "waits for input",
    ["broken", "hung", "silent"].includes(job.state) && job.state,
    !job.inSession && (job.foreign ?? "other session"),
    job.lingering && "leftovers",
    job.detached && job.foreign !== "command line" && "detached",
    job.hidden && "hidden",
    job.endedAt && !job.seen && "new",
  ];
  const right = theme.fg("muted", ` ${[...tags.filter(Boolean), clock(runtimeOf(job))].join(" · ")}`);
  const room = Math.max(1, width - visibleWidth(left + right));
  const [line, gistRoom] = [job.error ?? gist, room - columns.label - 2];
  const hasGist = line && gistRoom >= MIN_GIST_WIDTH;
  const label = truncateToWidth(job.label, hasGist ? columns.label : room, "…", true);
  const colour = job.error || hasFailed(job) ? "error" : "dim";
  const middle = hasGist ? `  ${theme.fg(colour, truncateToWidth(line, gistRoom, "…", true))}` : "";
  return `${left}${isSelected ? theme.bold(label) : label}${middle}${right}`;
}
