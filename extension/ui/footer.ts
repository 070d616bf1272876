import { truncateToWidth } from "@earendil-works/pi-tui";
import type { Waits } from "../conversation/waits.ts";
import type { Attention, JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { clock, isLive } from "../text.ts";
import type { Controls } from "./screen.ts";
import { showJobs } from "./show.ts";

const STATUS_KEY = "bg-handoff";
const CLICKABLE_FOOTER = Symbol.for("@stagefright5/pi-status-line/v1");

interface ClickableFooter {
  statusActions?: Map<string, { label: string; activate(): unknown }>;
  version?: number;
}

const short = (text: string): string => truncateToWidth(text, 24, "…").replaceAll("\x1b[0m", "");
const named = (jobs: JobView[]): string =>
  jobs.length > 2 ? `${jobs.length} jobs` : jobs.map((job) => short(job.name ?? job.id)).join(", ");

const ALERTS: [Attention, "warning" | "error", (names: string, isOne: boolean) => string][] = [
  ["asking", "warning", (names, isOne) => `? ${names} ${isOne ? "waits" : "wait"} for input`],
  ["broken", "error", (names) => `! ${names} broken`],
  ["hung", "warning", (names) => `! ${names} hung`],
  ["error", "error", (names) => `! error in ${names}`],
];

export function registerFooter(hub: Hub, timers: Waits, controls: Controls): void {
  let shown: string | undefined;
  let tick: NodeJS.Timeout | undefined;

  function waiting(): string | undefined {
    const { waits } = hub.ledger;
    const job = waits.length === 1 && hub.jobs.get(waits[0]?.job?.id ?? "");
    if (job) return `${short(job.label)} (${job.id})`;
    if (waits.length === 0) return undefined;
    const remaining = Math.min(...waits.map((wait) => timers.remainingMs(wait)));
    if (remaining > 0) tick = setTimeout(() => hub.safely(draw), remaining % 1000 || 1000).unref();
    return `${clock(Math.ceil(remaining / 1000) * 1000)}${waits.length > 1 ? ` ×${waits.length}` : ""}`;
  }

  function draw(): void {
    const ctx = hub.ctx;
    clearTimeout(tick);
    if (!ctx?.hasUI) return;
    const paint = (colour: "accent" | "success" | "error" | "warning" | "dim", text: string): string =>
      ctx.mode === "tui" ? ctx.ui.theme.fg(colour, text) : text;
    const jobs = [...hub.jobs.values()];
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
    const wait = waiting();
    // Pi cuts a long status at its end, and alerts make it long.
    const counts = alerts.length > 0 ? [endings, ...live] : [...live, endings];
    const parts = [...alerts, ...counts, wait && paint("accent", `⠋ waiting ${wait}`)].filter(Boolean);
    if (parts.length > 0 && hub.settings.footerHints) parts.push(paint("dim", "alt+j jobs"));
    const text = parts.length > 0 ? `${paint("dim", "bg")} ${parts.join(paint("dim", " · "))}` : undefined;
    if (text !== shown) ctx.ui.setStatus(STATUS_KEY, text);
    shown = text;
  }

  /** Whichever of the footer and its users loads first makes the shared object. */
  function editClickActions(edit: (actions: NonNullable<ClickableFooter["statusActions"]>) => void): void {
    const shared = globalThis as { [CLICKABLE_FOOTER]?: ClickableFooter };
    shared[CLICKABLE_FOOTER] ??= {};
    const footer = shared[CLICKABLE_FOOTER];
    footer.statusActions ??= new Map();
    edit(footer.statusActions);
    footer.version = (footer.version ?? 0) + 1;
  }

  /** Others' new jobs are looked for only while this Pi is at work anyway. */
  function discover(): undefined {
    if (hub.ctx?.mode === "tui") void hub.safely(() => hub.request("survey", { jobs: [] }));
  }

  hub.onChange(draw);
  hub.pi.on("agent_start", discover);
  hub.pi.on("agent_settled", discover);
  hub.onOpen(({ ctx }) => {
    const activate = (): Promise<void> => hub.safely(() => showJobs(hub, controls, ctx));
    if (hub.ctx?.mode === "tui") editClickActions((actions) => actions.set(STATUS_KEY, { label: "Jobs", activate }));
  });
  hub.onEnd(() => clearTimeout(tick));
  hub.pi.on("session_shutdown", (_event, ctx) => {
    if (shown) ctx.ui.setStatus(STATUS_KEY, undefined);
    if (hub.ctx?.mode === "tui") editClickActions((actions) => actions.delete(STATUS_KEY));
  });
}
