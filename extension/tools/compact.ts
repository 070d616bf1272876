// The answers of the `bg` tool: the usual results, restated as compact JSON in which a job's number is its `pid`. They
// hold no output, and so no receipt: the notice still follows.
import type { JobList, JobReport, Redacted, Reply } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { asJson, joined, shortened, words } from "../redacted.ts";
import { type Result, resultOf, startedJobOf, summaryOf } from "../session/results.ts";

type Brief = Pick<JobReport, "status" | "command" | "reason"> & { pid: number; exitCode: number | undefined };

const pidOf = (id: string): number => Number(id.slice(1));

function brief({ id, status, command, reason, exit_code }: JobReport): Brief {
  return { pid: pidOf(id), status, command: shortened(command, 200), reason, exitCode: exit_code };
}

function restated(text: Redacted, summary = ""): Result {
  return resultOf({ telling: { text, receipts: [] }, data: JSON.parse(text), summary });
}

/** In Pi the start's result has passed other extensions' hooks, which may have dropped its structured content. */
export async function compactStart(result: Result, hub: Hub): Promise<Result> {
  const job = startedJobOf(result);
  if (job === undefined) return result;
  const { jobs } = (await hub.request("status", { job })).data as JobList;
  return restated(asJson({ pid: pidOf(job), status: words`running`, log: jobs[0]?.log_path }), summaryOf(result));
}

export function compactStatus(result: Result, isList: boolean): Result {
  const { jobs } = result.structuredContent as JobList;
  const [job] = jobs;
  const text = isList || !job ? asJson({ jobs: jobs.map(brief) }) : asJson({ ...brief(job), log: job.log_path });
  return restated(text, summaryOf(result));
}

export function compactStop({ data, warnings, summary }: Reply): Result {
  return restated(asJson({ ...brief(data as JobReport), note: joined(warnings, " ") || undefined }), summary);
}
