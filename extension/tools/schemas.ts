// Structured results, as codemode scripts get them. They cost no request bytes. Fields may be added, never changed.
import { Type } from "typebox";

const { Optional: maybe } = Type;
const [text, number, flag] = [Type.String(), Type.Number(), Type.Boolean()];
const status = Type.String({ enum: ["running", "completed", "failed", "killed"] });

export const JOB = Type.Object({
  id: text,
  status,
  reason: maybe(text),
  exit_code: maybe(number),
  command: text,
  name: maybe(text),
  cwd: text,
  pid: number,
  started_at_ms: number,
  runtime_seconds: number,
  log_path: text,
  lines: number,
  dropped_bytes: number,
  detached: flag,
  urls: Type.Array(text),
  leftovers: number,
  silent_seconds: maybe(number),
  unfinished_line: maybe(text),
});

export const JOBS = Type.Object({ jobs: Type.Array(JOB) });

export const STARTED = Type.Object({
  job_id: text,
  running: flag,
  pid: number,
  log_path: text,
  output: text,
  urls: Type.Array(text),
});

export const BASH_OUTPUT = Type.Object({
  ...Type.Partial(STARTED).properties,
  output: Type.String({ description: "Combined stdout and stderr, possibly truncated" }),
  truncated: maybe(flag),
  full_output_path: maybe(Type.String({ description: "Full output, when truncated" })),
  full_output_error: maybe(text),
  exit_code: maybe(Type.Number({ description: "Absent if the command still runs as job_id" })),
  wall_time_seconds: maybe(number),
});

export const OUTPUT = Type.Object({ job_id: text, status, lines: number, output: text, matches: maybe(number) });

export const WAITING = Type.Object({ waiting: flag, seconds: maybe(number), job: maybe(JOB) });

const compactJob = { pid: number, status, command: maybe(text), reason: maybe(text), exitCode: maybe(number) };
export const COMPACT = Type.Partial(
  Type.Object({ ...compactJob, log: text, note: text, jobs: Type.Array(Type.Object(compactJob)) }),
);
