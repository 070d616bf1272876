// Follows a result's receipts from its tool into the session.
import type { Receipt } from "../../engine/protocol.ts";
import { idIn, type Result, receiptsOf } from "../../session/results.ts";
import type { PiHub } from "../hub/hub.ts";

export class Receipts {
  /** The details of this turn's results as we gave them, by call. */
  readonly #issued = new Map<string, unknown>();

  constructor(hub: PiHub) {
    /** Their text stands, but another extension has replaced the details that held them. */
    const stray: Receipt[] = [];
    hub.pi.on("tool_execution_end", ({ toolCallId, parentToolCallId, result }) => {
      // What a script learns may never reach the model.
      if (parentToolCallId || !this.#issued.has(toolCallId)) return;
      const left = { content: result.content ?? [], details: this.#issued.get(toolCallId) };
      hub.noteIfUnheard(left);
      const receipts = receiptsOf(left);
      hub.receiptsUnderWay.push(...receipts);
      if (receipts.length > 0 && receiptsOf(result).length === 0) stray.push(...receipts);
      const seen = receipts.flatMap((receipt) => (receipt.ending ? idIn(receipt.key) : []));
      if (seen.length > 0) hub.request("mark", { seen, told: [] }).catch(() => {});
    });
    hub.pi.on("turn_end", () => {
      this.#issued.clear();
      hub.receiptsUnderWay = [];
      if (stray.length > 0) hub.settle({ receipts: stray.splice(0) });
    });
  }

  issue(callId: string, result: Result): Result {
    this.#issued.set(callId, result.details);
    return result;
  }
}
