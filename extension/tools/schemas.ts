// The structured results that are put together here rather than in the engine. Fields may be added, never changed.
import { JOB, STARTED } from "../engine/constants.ts";

const [text, number, flag] = [{ type: "string" }, { type: "number" }, { type: "boolean" }];

export const BASH_OUTPUT = {
  type: "object",
  required: ["output"],
  properties: {
    ...STARTED.properties,
    output: { ...text, description: "Combined stdout and stderr, possibly truncated" },
    truncated: flag,
    full_output_path: { ...text, description: "Full output, when truncated" },
    full_output_error: text,
    exit_code: { ...number, description: "Absent if the command still runs as job_id" },
    wall_time_seconds: number,
  },
};

const job = { pid: number, status: JOB.properties.status, command: text, reason: text, exitCode: number };
const jobs = { type: "array", items: { type: "object", required: ["pid", "status"], properties: job } };
export const COMPACT = { type: "object", properties: { ...job, log: text, note: text, jobs } };
