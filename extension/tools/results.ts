import type { AgentToolResult } from "@earendil-works/pi-coding-agent";
import { FORMAT, RECEIPT, type Receipt } from "../conversation/ledger.ts";
import type { Reply } from "../engine/protocol.ts";
import type { Hub } from "../hub.ts";

export type Result = AgentToolResult<unknown>;

/** Stored with the result in the session. */
export interface ResultDetails {
  format: number;
  /** One line for the person. */
  summary: string;
}

export function resultOf({ text, data, summary }: Omit<Reply, "told">): Result {
  const details: ResultDetails = { format: FORMAT, summary };
  return { content: [{ type: "text", text }], details, structuredContent: data };
}

/** A result that tells an ending is its receipt, so no notice follows. */
export function deliver(hub: Hub, reply: Reply): Result {
  const keys = reply.told.filter((key) => !hub.ledger.told.has(key));
  if (keys.length > 0) hub.pi.appendEntry<Receipt>(RECEIPT, { format: FORMAT, keys });
  return resultOf(reply);
}

export function textOf({ content }: Pick<Result, "content">): string {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

export function summaryOf({ details }: Result): string | undefined {
  const summary = (details as Partial<ResultDetails> | undefined)?.summary;
  return typeof summary === "string" ? summary : undefined;
}
