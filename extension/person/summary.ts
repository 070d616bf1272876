// All jobs in one line, for a footer.
import type { Attention, JobView } from "../engine/protocol.ts";
import { isLive } from "../text.ts";

export type Paint = (colour: "accent" | "success" | "error" | "warning" | "dim", text: string) => string;

const ALERTS: [Attention, "warning" | "error", (names: string, isOne: boolean) => string][] = [
  ["asking", "warning", (names, isOne) => `? ${names} ${isOne ? "waits" : "wait"} for input`],
  ["broken", "error", (names) => `! ${names} broken`],
  ["hung", "warning", (names) => `! ${names} hung`],
  ["error", "error", (names) => `! error in ${names}`],
];

/** Its parts. `short` cuts a name to a width that suits the host. */
export function summaryOf(jobs: JobView[], paint: Paint, short: (name: string) => string): string[] {
  const named = (some: JobView[]): string =>
    some.length > 2 ? `${some.length} jobs` : some.map((job) => short(job.name ?? job.id)).join(", ");
  const count = (counts: (job: JobView) => unknown): number => jobs.filter(counts).length;
  const queued = count((job) => job.status === "queued");
  const running = count(isLive) - queued;
  const good = count((job) => !job.foreign && !job.seen && job.status === "completed");
  const bad = count((job) => job.attention === "failure");
  const alerts = ALERTS.flatMap(([attention, colour, words]) => {
    const concerned = jobs.filter((job) => job.attention === attention);
    return concerned.length > 0 ? paint(colour, words(named(concerned), concerned.length === 1)) : [];
  });
  const live = [running && paint("accent", `${running} running`), queued && paint("dim", `${queued} queued`)];
  const endings = [good && paint("success", `✓${good}`), bad && paint("error", `✗${bad}`)].filter(Boolean).join(" ");
  // A host cuts a long status at its end, and alerts make it long.
  return [...alerts, ...(alerts.length > 0 ? [endings, ...live] : [...live, endings])].flatMap((part) => part || []);
}
