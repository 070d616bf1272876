// The answers of the `bg` tool: the usual results, restated as compact JSON in which a job's number is its `pid`. They
// hold no output, and so no receipt: the notice still follows.
import type { JobList, JobReport, Reply, Started } from "../engine/protocol.ts";
import { type Result, resultOf, summaryOf } from "../session/results.ts";

const pidOf = (id: string): number => Number(id.slice(1));

function brief({ id, status, command, reason, exit_code }: JobReport): object {
  return { pid: pidOf(id), status, command: command.slice(0, 200), reason, exitCode: exit_code };
}

function restated(answer: object, summary = ""): Result {
  const text = JSON.stringify(answer);
  return resultOf({ telling: { text, receipts: [] }, data: JSON.parse(text), summary });
}

export function compactStart(result: Result): Result {
  const { job_id, log_path } = result.structuredContent as Started;
  return restated({ pid: pidOf(job_id), status: "running", log: log_path }, summaryOf(result));
}

export function compactStatus(result: Result, isList: boolean): Result {
  const { jobs } = result.structuredContent as JobList;
  const [job] = jobs;
  return restated(isList || !job ? { jobs: jobs.map(brief) } : { ...brief(job), log: job.log_path }, summaryOf(result));
}

export function compactStop({ data, warnings, summary }: Reply): Result {
  return restated({ ...brief(data as JobReport), note: warnings.join(" ") || undefined }, summary);
}
