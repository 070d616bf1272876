import { truncateToWidth } from "@earendil-works/pi-tui";
import type { Waits } from "../conversation/waits.ts";
import type { Hub } from "../hub/hub.ts";
import { clock, isLive } from "../text.ts";
import { showJobs } from "./show.ts";

const STATUS_KEY = "bg-handoff";
const CLICKABLE_FOOTER = Symbol.for("@stagefright5/pi-status-line/v1");

interface ClickableFooter {
  statusActions?: Map<string, { label: string; activate(): unknown }>;
  version?: number;
}

export function registerFooter(hub: Hub, timers: Waits): void {
  let shown: string | undefined;
  let tick: NodeJS.Timeout | undefined;

  function waiting(): string | undefined {
    const { waits } = hub.ledger;
    const job = waits.length === 1 && hub.jobs.get(waits[0]?.job?.id ?? "");
    if (job) return `${truncateToWidth(job.label, 24, "…").replaceAll("\x1b[0m", "")} (${job.id})`;
    if (waits.length === 0) return undefined;
    const remaining = Math.min(...waits.map((wait) => timers.remainingMs(wait)));
    if (remaining > 0) tick = setTimeout(() => hub.safely(draw), remaining % 1000 || 1000).unref();
    return `${clock(Math.ceil(remaining / 1000) * 1000)}${waits.length > 1 ? ` ×${waits.length}` : ""}`;
  }

  function draw(): void {
    const ctx = hub.ctx;
    clearTimeout(tick);
    if (!ctx?.hasUI) return;
    const paint = (colour: "accent" | "success" | "error" | "dim", text: string): string =>
      ctx.mode === "tui" ? ctx.ui.theme.fg(colour, text) : text;
    const jobs = [...hub.jobs.values()];
    const running = jobs.filter(isLive).length;
    const unread = jobs.filter((job) => job.endedAt && !job.seen);
    const good = unread.filter((job) => job.status === "completed").length;
    const endings = [
      good && paint("success", `✓${good}`),
      unread.length > good && paint("error", `✗${unread.length - good}`),
    ];
    const wait = waiting();
    const parts = [
      running && paint("accent", `${running} running`),
      endings.filter(Boolean).join(" "),
      wait && paint("accent", `⠋ waiting ${wait}`),
    ].filter(Boolean);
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

  hub.onChange(draw);
  hub.pi.on("session_start", (_event, ctx) => {
    const activate = (): Promise<void> => hub.safely(() => showJobs(hub, ctx));
    if (hub.ctx?.mode === "tui") editClickActions((actions) => actions.set(STATUS_KEY, { label: "Jobs", activate }));
  });
  hub.onEnd(() => clearTimeout(tick));
  hub.pi.on("session_shutdown", (_event, ctx) => {
    if (shown) ctx.ui.setStatus(STATUS_KEY, undefined);
    if (hub.ctx?.mode === "tui") editClickActions((actions) => actions.delete(STATUS_KEY));
  });
}
