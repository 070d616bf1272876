// What bg-handoff writes into a session, and what it reads back. The session is the receipt: nothing counts as told
// until it stands there. These shapes are stored, so a change to one is a change of format.
import type { JsonValue, Receipt, Redacted, Status } from "../engine/protocol.ts";
import { FORMAT } from "./results.ts";

/** Messages that the model sees. */
export const NOTICE = "bg-job";
export const ASIDE = "bg-aside";
export const GUIDANCE = "bg-guidance";
/** Entries that it does not. */
export const SETTLED = "bg-told";
export const WAIT = "bg-wait";
export const OVERRIDE = "bg-setting";
export const START = "bg-start";
export const SAID = "bg-said";
export const REMINDER = "bg-running";

export interface ToldJob {
  id: string;
  key: string;
  status: Status;
  outcome: string;
  runtimeMs: number;
  label: string;
  /** Of a failure, the line that says why. */
  cause?: string;
}

export interface NoticeDetails {
  format: number;
  jobs: ToldJob[];
  waits: { id: string; ranOut: boolean; summary: string }[];
  /** The incidents that it tells. */
  stalls?: { key: string; name: string; summary: string }[];
  /** A line for each job whose `watch` has matched. */
  matches?: string[];
  /** If this is absent, each of the jobs was told with its output. */
  receipts?: Receipt[];
}

export interface AsideDetails {
  format: number;
  /** For the person. */
  lines: string[];
  receipts: Receipt[];
}

/** What the person was told of a start. */
export interface Said {
  format: number;
  text: string;
  /** The job's, unless the text names it. */
  label?: string | undefined;
}

/** Endings that need no notice, and waits that were called off. */
export interface Settled {
  format: number;
  keys: string[];
  waits?: string[];
  /** Those of results whose details another extension has replaced. If this is absent, each of the keys has one. */
  receipts?: Receipt[];
}

export interface Wait {
  format: number;
  id: string;
  seconds: number;
  /** Milliseconds since the epoch. */
  deadline: number;
  reason?: string;
  job?: { id: string; key: string };
  until?: string;
}

export interface Override {
  format: number;
  field: string;
  value: JsonValue;
}

export interface Ledger {
  anchors: Set<string>;
  /** The keys of the jobs whose endings need no notice, or no other, and the `incidentKey` of each incident told. */
  told: Set<string>;
  /** In order. On one branch it only grows. */
  receipts: Receipt[];
  /** Armed, and not yet told as over. */
  waits: Wait[];
  /** How many waits in a row have merely run out. */
  ranOut: number;
  /** How often a `watch` has woken the model since the user's last message. */
  matchWakes: number;
  /** The jobs that ran at the last compaction, in words. */
  reminder: Redacted | undefined;
}

/** One of ours, or one of the host's that matters to us. */
export interface Entry {
  type: string;
  data?: unknown;
}

/** The host's: a message of the user's, and a compaction. */
export const PROMPT = "prompt";
export const COMPACTION = "compaction";

/** What a tool's result is to the ledger. */
export function receiptEntry(receipts: Receipt[]): Entry {
  return { type: SETTLED, data: { format: FORMAT, keys: [], receipts } };
}

export const incidentKey = (jobKey: string, name: string): string => `${jobKey}/${name}`;

/** The data of one of our entries, unless a later version wrote it. */
export function dataOf<T>({ type, data }: Entry, wanted: string): T | undefined {
  return type === wanted && (data as { format?: unknown } | undefined)?.format === FORMAT ? (data as T) : undefined;
}

export const emptyLedger = (): Ledger => ({
  anchors: new Set(),
  told: new Set(),
  receipts: [],
  waits: [],
  ranOut: 0,
  matchWakes: 0,
  reminder: undefined,
});

export function enter(ledger: Ledger, entries: Entry[]): void {
  const disarm = (isOver: (wait: Wait) => boolean): boolean => {
    const before = ledger.waits.length;
    ledger.waits = ledger.waits.filter((wait) => !isOver(wait));
    return ledger.waits.length < before;
  };
  for (const entry of entries) {
    if (entry.type === PROMPT) [ledger.ranOut, ledger.matchWakes] = [0, 0];
    if (entry.type === COMPACTION) ledger.reminder = undefined;
    ledger.reminder = dataOf<{ text: Redacted }>(entry, REMINDER)?.text ?? ledger.reminder;

    const armed = dataOf<Wait>(entry, WAIT);
    if (armed) {
      disarm((wait) => armed.job !== undefined && wait.job?.key === armed.job.key);
      ledger.waits.push(armed);
    }
    const [notice, settled] = [dataOf<NoticeDetails>(entry, NOTICE), dataOf<Settled>(entry, SETTLED)];
    for (const { id, ranOut } of notice?.waits ?? []) {
      disarm((wait) => wait.id === id);
      ledger.ranOut = ranOut ? ledger.ranOut + 1 : 0;
    }
    if (notice?.matches?.length) ledger.matchWakes++;
    for (const id of settled?.waits ?? []) disarm((wait) => wait.id === id);
    const keys = notice?.jobs?.map((job) => job.key) ?? settled?.keys ?? [];
    const receipts: Receipt[] =
      (notice ?? settled ?? dataOf<AsideDetails>(entry, ASIDE))?.receipts ?? keys.map((key) => ({ key, ending: true }));
    ledger.receipts.push(...receipts);
    for (const { key, incidents = [] } of receipts)
      for (const name of incidents) ledger.told.add(incidentKey(key, name));
    for (const { key, name } of notice?.stalls ?? []) {
      ledger.told.add(incidentKey(key, name));
      disarm((wait) => wait.job?.key === key);
    }
    for (const key of [...keys, ...receipts.flatMap((receipt) => (receipt.ending ? receipt.key : []))]) {
      ledger.told.add(key);
      if (disarm((wait) => wait.job?.key === key)) ledger.ranOut = 0;
    }
  }
}
