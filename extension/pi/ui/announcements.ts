// What the person is told unasked, and the model is not.
import { writeSync } from "node:fs";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { hasFailed, isLive, printable } from "../../text.ts";
import { type PiHub, say } from "../hub/hub.ts";

const MAX_PROBLEMS = 20;

export function announceProblems({ greeting }: PiHub, ctx: ExtensionContext): void {
  if (!greeting) return;
  const warn = (subject: string, problems: string[]): void => {
    const more = problems.length > MAX_PROBLEMS ? [`and ${problems.length - MAX_PROBLEMS} more`] : [];
    if (problems.length > 0) say(ctx, [subject, ...problems.slice(0, MAX_PROBLEMS), ...more].join("\n  "), "warning");
  };
  warn(`bg-handoff ignores these settings (${greeting.configPath}):`, greeting.configProblems);
  warn("bg-handoff cannot read some stored jobs:", greeting.storeWarnings);
  if (greeting.systemWarning) say(ctx, greeting.systemWarning, "warning");
}

/** Of this Pi's jobs whose notice goes to another session or branch, or nowhere. */
export function announceCrashes(hub: PiHub): void {
  let running = new Set<string>();
  hub.onChange(async () => {
    const ours = [...hub.jobs.values()].filter((job) => job.ours);
    const crashed = ours.filter((job) => running.has(job.key) && hasFailed(job) && !hub.isOnBranch(job));
    running = new Set(ours.filter((job) => !job.endedAt).map((job) => job.key));
    if (crashed.length === 0) return;
    const causes = new Map(await hub.request("survey", { jobs: crashed.map((job) => job.id) }));
    const lines = crashed.map((job) =>
      [`${job.id} ${job.outcome}`, job.label, causes.get(job.id)].filter(Boolean).join(" · "),
    );
    if (hub.ctx?.hasUI) say(hub.ctx, lines.join("\n"), "warning");
  });
}

export function announceQuit(hub: PiHub, ctx: ExtensionContext): void {
  if (hub.isSubAgent) return;
  const lines = hub
    .jobList()
    .filter((job) => isLive(job) && job.ours)
    .reverse()
    .map(({ id, label, detached }) =>
      detached ? `bg-handoff: ${id} goes on, detached: ${label}` : `bg-handoff: stopping ${id} with Pi: ${label}`,
    );
  if (lines.length === 0) return;
  try {
    // A terminal Pi has left its screen by now.
    if (ctx.mode === "tui") writeSync(2, `${printable(lines.join("\n"))}\n`);
    else say(ctx, lines.join("\n"));
  } catch {
    // The terminal has hung up.
  }
}
