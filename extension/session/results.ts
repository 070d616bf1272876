// The results of our tools, which are stored in the session with the receipts for what their text tells.
import type { Receipt, Reply } from "../engine/protocol.ts";

/** Of all that bg-handoff writes into a session. */
export const FORMAT = 1;

type Json = null | boolean | number | string | readonly Json[] | { [key: string]: Json };

export interface Result {
  content: ({ type: "text"; text: string } | { type: "image"; data: string; mimeType: string })[];
  details: unknown;
  structuredContent?: Json;
  isError?: boolean;
  /** The turn may end with it. */
  terminate?: boolean;
}

export interface ResultDetails {
  format: number;
  /** One line for the person. */
  summary: string;
  /** The id of the job that it started. */
  job?: string;
  /** The model should get it now, even if its message ends in a wait. */
  isNews?: true;
  receipts?: Receipt[];
  /** How many lines the text had when it got those receipts. */
  lines?: number;
}

const linesIn = (text: string): number => text.trimEnd().split("\n").length;

export function resultOf(
  {
    telling: { text, receipts },
    data,
    summary,
    isNews,
  }: Pick<Reply, "telling" | "data"> & { summary: string; isNews?: boolean },
  job?: string,
): Result {
  const proof = receipts.length > 0 ? { receipts, lines: linesIn(text) } : {};
  const details: ResultDetails = { format: FORMAT, summary, job, ...(isNews && { isNews }), ...proof };
  return { content: [{ type: "text", text }], details, structuredContent: data as Json };
}

export function textOf({ content }: Pick<Result, "content">): string {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

export function summaryOf({ details }: Result): string | undefined {
  const summary = (details as Partial<ResultDetails> | undefined)?.summary;
  return typeof summary === "string" ? summary : undefined;
}

/**
 * The receipts that a result's text still bears out. Another extension may have changed it: a text that has lost lines
 * or no longer names the job tells nothing, while one in which a secret is masked is still the same telling.
 */
export function receiptsOf(result: { content: Result["content"]; details?: unknown }): Receipt[] {
  const { format, receipts, lines = 0 } = (result.details ?? {}) as Partial<ResultDetails>;
  if (format !== FORMAT || !Array.isArray(receipts)) return [];
  const text = textOf(result);
  return linesIn(text) < lines ? [] : receipts.filter((receipt) => text.includes(idIn(String(receipt?.key))));
}

/** The job that our result has started. */
export function startedJobOf({ details }: { details?: unknown }): string | undefined {
  const { format, job } = (details ?? {}) as Partial<ResultDetails>;
  return format === FORMAT ? job : undefined;
}

/** The job that our result has started, if another extension has left no word of it in the text. */
export function unnamedJobOf(result: { content: Result["content"]; details?: unknown }): string | undefined {
  const job = startedJobOf(result);
  if (job === undefined) return undefined;
  return textOf(result).split(/\W+/).includes(job) ? undefined : job;
}

export const idIn = (key: string): string => key.split("@")[0] ?? key;
