import { truncateToWidth } from "@earendil-works/pi-tui";
import type { Waits } from "../../conversation/waits.ts";
import { type Paint, summaryOf } from "../../person/summary.ts";
import { clock } from "../../text.ts";
import type { PiHub } from "../hub/hub.ts";
import type { Controls } from "./screen.ts";
import { showJobs } from "./show.ts";

const STATUS_KEY = "bg-handoff";
const CLICKABLE_FOOTER = Symbol.for("@stagefright5/pi-status-line/v1");

interface ClickableFooter {
  statusActions?: Map<string, { label: string; activate(): unknown }>;
  version?: number;
}

const short = (text: string): string => truncateToWidth(text, 24, "…").replaceAll("\x1b[0m", "");

export function registerFooter(hub: PiHub, timers: Waits, controls: Controls): void {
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
    const paint: Paint = (colour, text) => (ctx.mode === "tui" ? ctx.ui.theme.fg(colour, text) : text);
    const wait = waiting();
    const parts = summaryOf([...hub.jobs.values()], paint, short);
    if (wait) parts.push(paint("accent", `⠋ waiting ${wait}`));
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
