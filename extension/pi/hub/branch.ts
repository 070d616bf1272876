// Reads a Pi session's active branch into a ledger.
import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { JsonValue } from "../../engine/protocol.ts";
import {
  COMPACTION,
  dataOf,
  type Entry,
  emptyLedger,
  enter,
  type Ledger,
  OVERRIDE,
  type Override,
  PROMPT,
  receiptEntry,
} from "../../session/ledger.ts";
import { receiptsOf } from "../../session/results.ts";

/** A fork keeps an entry's id and time. The id alone is too short to be unique across sessions. */
export function anchorOf(entry: SessionEntry): string {
  return `${entry.id}@${Date.parse(entry.timestamp)}`;
}

function plain(entry: SessionEntry): Entry {
  if (entry.type === "custom") return { type: entry.customType, data: entry.data };
  if (entry.type === "custom_message") return { type: entry.customType, data: entry.details };
  if (entry.type === "compaction") return { type: COMPACTION };
  if (entry.type === "message" && entry.message.role === "toolResult") return receiptEntry(receiptsOf(entry.message));
  return { type: entry.type === "message" && entry.message.role === "user" ? PROMPT : "" };
}

export function overridesIn(entries: SessionEntry[]): [string, JsonValue][] {
  return entries
    .flatMap((entry) => dataOf<Override>(plain(entry), OVERRIDE) ?? [])
    .map(({ field, value }) => [field, value]);
}

/** Follows a session's active branch. While that only grows, each entry is read once. */
export class LedgerReader {
  #leaf: string | null = null;
  #ledger = emptyLedger();

  read(session: ExtensionContext["sessionManager"] | undefined): Ledger {
    const leaf = session?.getLeafId() ?? null;
    const unread: SessionEntry[] = [];
    let id = leaf;
    while (id !== null && id !== this.#leaf) {
      const entry = session?.getEntry(id);
      if (entry) unread.push(entry);
      id = entry?.parentId ?? null;
    }
    if (id !== this.#leaf) this.#ledger = emptyLedger();
    this.#leaf = leaf;
    for (const entry of unread) this.#ledger.anchors.add(anchorOf(entry));
    enter(this.#ledger, unread.reverse().map(plain));
    return this.#ledger;
  }
}
