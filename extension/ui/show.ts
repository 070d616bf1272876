import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { clock, runningFirst, runtimeOf, stateOf } from "../text.ts";
import type { Controls } from "./screen.ts";

function listLine(job: JobView): string {
  const foreign = job.inSession ? "" : ` (${job.foreign ?? "another session"})`;
  return `${job.id} ${stateOf(job)}${foreign} · ${clock(runtimeOf(job))} · ${[job.label, ...job.urls].join(" · ")}\n  ${job.logPath}`;
}

/** The manager, or without a terminal UI, the same in plain text. */
export async function showJobs(
  hub: Hub,
  controls: Controls,
  ctx: ExtensionContext,
  log?: JobView,
): Promise<string | undefined> {
  if (ctx.mode === "tui") {
    const { openPopup } = await import("./open.ts");
    await openPopup({ hub, controls, ctx }, log);
    return undefined;
  }
  await hub.request("survey", { jobs: [] });
  const shown = log ? [log] : runningFirst(hub.jobList());
  const text = log
    ? await hub.request("export", { job: log.id, numbered: true }, { forPerson: true })
    : shown.map(listLine).join("\n");
  await hub.request("mark", { seen: shown.filter((job) => job.endedAt).map((job) => job.id), told: [] });
  return text || "There are no jobs.";
}
