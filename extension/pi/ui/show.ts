import { stripVTControlCharacters } from "node:util";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { JobView } from "../../engine/protocol.ts";
import { byRank, clock, runtimeOf, stateOf } from "../../text.ts";
import type { PiHub } from "../hub/hub.ts";
import type { Controls } from "./screen.ts";

const MERGED_LINES = 40;

function listLine(job: JobView): string {
  const foreign = job.inSession ? "" : ` (${job.foreign ?? "another session"})`;
  const state = job.status === "running" ? `running${foreign} · ${stateOf(job)}` : `${stateOf(job)}${foreign}`;
  const parts = [`${job.id} ${state}`, clock(runtimeOf(job)), job.label, ...job.urls, job.error && `! ${job.error}`];
  return `${parts.filter(Boolean).join(" · ")}\n  ${job.logPath}`;
}

async function lastLines(hub: PiHub, jobs: JobView[]): Promise<string> {
  const ids = jobs.map((job) => job.id);
  if (ids.length === 1 && ids[0]) return hub.request("export", { job: ids[0], numbered: true }, { forPerson: true });
  const { rows, labels } = await hub.request("view", { jobs: ids, count: MERGED_LINES, screen: false });
  return rows.map(([, text], at) => stripVTControlCharacters(`${labels[at]} ${text}`)).join("\n") || "No output.";
}

/** The manager, or without a terminal UI, the same in plain text. */
export async function showJobs(
  hub: PiHub,
  controls: Controls,
  ctx: ExtensionContext,
  logs?: JobView[],
): Promise<string | undefined> {
  if (ctx.mode === "tui") {
    const { openPopup } = await import("./open.ts");
    await openPopup({ hub, controls, ctx }, logs);
    return undefined;
  }
  await hub.request("survey", { jobs: [] });
  const shown = logs ?? byRank(hub.jobList());
  const text = logs ? await lastLines(hub, logs) : shown.map(listLine).join("\n");
  await hub.request("mark", { seen: shown.filter((job) => job.endedAt).map((job) => job.id), told: [] });
  return text || "There are no jobs.";
}
