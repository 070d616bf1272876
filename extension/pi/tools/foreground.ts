// The result of a command that ends in the foreground, word for word as Pi's own tool gives it.
//
// Pi's tool would need the whole output to pass through it, so its formatting is repeated here. A differential test
// keeps the two equal.
import {
  type AgentToolResult,
  type BashToolDetails,
  DEFAULT_MAX_BYTES,
  DEFAULT_MAX_LINES,
  formatSize,
  truncateTail,
} from "@earendil-works/pi-coding-agent";
import type { RunOutcome, Snapshot } from "../../engine/protocol.ts";
import { isJson } from "../../text.ts";
import { exitStatus } from "../hub/hooks.ts";

type Result = AgentToolResult<BashToolDetails | undefined>;

function truncate(snapshot: Snapshot): { text: string; details: BashToolDetails | undefined } {
  const { totalLines, totalBytes, fullOutputPath, fullOutputError } = snapshot;
  if (totalLines <= DEFAULT_MAX_LINES && totalBytes <= DEFAULT_MAX_BYTES) {
    return { text: snapshot.tail, details: undefined };
  }
  const tail = truncateTail(snapshot.tail);
  const truncatedBy = tail.truncatedBy ?? (totalBytes > DEFAULT_MAX_BYTES ? "bytes" : "lines");
  const truncation = { ...tail, truncated: true, truncatedBy, totalLines, totalBytes };
  const file = fullOutputPath ? { fullOutputPath } : { fullOutputError: fullOutputError ?? "" };
  return { text: tail.content, details: { truncation, ...file } };
}

function truncationNote({ truncation, fullOutputPath, fullOutputError }: BashToolDetails, snapshot: Snapshot): string {
  if (!truncation) return "";
  const { totalLines, outputLines, outputBytes } = truncation;
  const file = fullOutputPath ? `Full output: ${fullOutputPath}` : `Could not save the full output: ${fullOutputError}`;
  const first = totalLines - outputLines + 1;
  if (truncation.lastLinePartial) {
    const lineSize = formatSize(snapshot.lastLineBytes);
    return `\n\n[Showing last ${formatSize(outputBytes)} of line ${first} (line is ${lineSize}). ${file}]`;
  }
  const limit = truncation.truncatedBy === "lines" ? "" : ` (${formatSize(DEFAULT_MAX_BYTES)} limit)`;
  return `\n\n[Showing lines ${first}-${totalLines} of ${totalLines}${limit}. ${file}]`;
}

const paragraphs = (...parts: (string | null | undefined)[]): string => parts.filter(Boolean).join("\n\n");

export function progressResult(snapshot: Snapshot): Result {
  const { text, details } = truncate(snapshot);
  return { content: [{ type: "text", text }], details: details ?? { truncation: undefined } };
}

/** The error for a command that was cut short, with what it had printed. */
export function cutShort(snapshot: Snapshot | undefined, ...status: (string | null)[]): Error {
  const { text = "", details } = snapshot ? truncate(snapshot) : { details: undefined };
  return new Error(paragraphs(text + (details && snapshot ? truncationNote(details, snapshot) : ""), ...status));
}

const timeoutStatus = (seconds: number | undefined): string => `Command timed out after ${seconds} seconds`;

/** The same for a command whose time has run out under another extension, which has cut its output itself. */
export function timedOut(output: string, seconds: number | undefined): Error {
  return new Error(paragraphs(output, timeoutStatus(seconds)));
}

export function finishedResult(
  outcome: Extract<RunOutcome, { kind: "finished" }>,
  timeout: number | undefined,
  wallTimeMs: number,
): Result {
  const { snapshot, exitCode, note, digest } = outcome;
  if (exitCode === null) {
    throw cutShort(snapshot, outcome.timedOut ? timeoutStatus(timeout) : "Command aborted", note);
  }
  const { text, details } = truncate(snapshot);
  const shown = digest ?? (text || "(no output)") + (details ? truncationNote(details, snapshot) : "");
  const status = exitCode === 0 ? undefined : exitStatus(exitCode);
  const [output, truncated] = outcome.longOutput ?? [snapshot.tail, false];
  const { fullOutputPath, fullOutputError } = snapshot;
  // A redactor may know JSON only whole, so our note then gets a part of its own.
  const parts = note && !status && isJson(shown) ? [shown, note] : [paragraphs(shown, note, status)];
  return {
    content: parts.map((text) => ({ type: "text", text })),
    details: digest ? undefined : details,
    structuredContent: {
      output,
      truncated,
      ...(truncated && fullOutputPath ? { full_output_path: fullOutputPath } : {}),
      ...(truncated && fullOutputError ? { full_output_error: fullOutputError } : {}),
      exit_code: exitCode,
      wall_time_seconds: Math.round(wallTimeMs / 100) / 10,
      ...(outcome.leftovers ? { job_id: outcome.leftovers } : {}),
    },
    ...(status ? { isError: true } : {}),
  };
}
