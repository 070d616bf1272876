import type { JobView } from "./engine/protocol.ts";

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Text from the model or a session file, safe for a terminal. Controls are shown, so that none can hide a part. */
export function printable(text: string): string {
  return text
    .replaceAll("\t", "   ")
    .replace(/[^\P{Cc}\n]|[\u2028-\u202e\u2066-\u2069\ufff9-\ufffb]/gu, (control) =>
      control < " " ? String.fromCharCode(0x2400 + control.charCodeAt(0)) : "\ufffd",
    );
}

export function oneLine(text: string): string {
  return printable(text.trim().slice(0, 1000)).replaceAll("\n", "⏎");
}

/** In whole seconds, for a clock that ticks. */
export function clock(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${seconds % 60 ? `${seconds % 60}s` : ""}`;
  return `${Math.floor(seconds / 3600)}h${Math.floor(seconds / 60) % 60}m`;
}

export function runtimeOf(job: JobView): number {
  return (job.endedAt ?? Date.now()) - job.startedAt;
}

/** Some process of it still runs. */
export function isLive(job: JobView): boolean {
  return !job.endedAt || job.lingering;
}

/** What needs attention, then what runs, then the rest. Jobs of one rank keep their order. */
export function byRank(jobs: JobView[]): JobView[] {
  return jobs.toSorted((a, b) => a.rank - b.rank);
}

/** At length, where there is more room than a column's. */
export function stateOf(job: JobView): string {
  return `${job.outcome ?? job.stateWords}${job.lingering ? ", leftovers running" : ""}`;
}

/** It ended badly, and nobody had stopped it. */
export function hasFailed(job: JobView): boolean {
  return Boolean(job.endedAt) && job.status !== "completed" && !job.stoppedBy;
}

/** `j3`, or `j3 (api)`. */
export function idAndName(job: JobView): string {
  return job.name ? `${job.id} (${job.name})` : job.id;
}

/** Of each line that was redrawn with carriage returns, the last frame. */
export function lastFrames(text: string): string {
  if (!text.includes("\r")) return text;
  return text.replace(/[^\n]+/g, (line) => line.split("\r").findLast((frame) => frame.trim()) ?? "");
}

/** The text as one word of a command line. */
export const quoted = (word: string): string =>
  /^[\w./~-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** Whether the whole text is an object or a list in JSON. */
export function isJson(text: string): boolean {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}
