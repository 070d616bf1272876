// The answers of the `bg` tool: the usual results, restated as compact JSON in which a job's number is its `pid`.
import type { Static } from "typebox";
import type { JsonValue } from "../engine/protocol.ts";
import { type Result, textOf } from "./results.ts";
import type { JOB, STARTED } from "./schemas.ts";

type Job = Static<typeof JOB>;

const pidOf = (id: string): number => Number(id.slice(1));

function brief({ id, status, command, reason, exit_code }: Job): object {
  return { pid: pidOf(id), status, command: command.slice(0, 200), reason, exitCode: exit_code };
}

export function compactResult(result: Result, isList: boolean): Result {
  const data = result.structuredContent as Static<typeof STARTED> | Job | { jobs: Job[] };
  let answer: object;
  if ("job_id" in data) {
    answer = { pid: pidOf(data.job_id), status: "running", log: data.log_path };
  } else if ("jobs" in data) {
    const [job] = data.jobs;
    answer = isList || !job ? { jobs: data.jobs.map(brief) } : { ...brief(job), log: job.log_path };
  } else {
    // Past its first line, a stop's text warns of what may still run.
    answer = { ...brief(data), note: textOf(result).split("\n").slice(1).join(" ") || undefined };
  }
  const text = JSON.stringify(answer);
  return { ...result, content: [{ type: "text", text }], structuredContent: JSON.parse(text) as JsonValue };
}
