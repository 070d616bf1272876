// Transcript rows: one calm line that expands.
import type {
  createBashToolDefinition,
  ExtensionAPI,
  Theme,
  ThemeColor,
  ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { type Component, Container, Text, truncateToWidth } from "@earendil-works/pi-tui";
import type { JobView, Status } from "../../engine/protocol.ts";
import { ASIDE, type AsideDetails, NOTICE, type NoticeDetails, SAID, type Said } from "../../session/ledger.ts";
import { type Result, type ResultDetails, summaryOf, textOf } from "../../session/results.ts";
import { clock, hasFailed, lastFrames, oneLine, printable } from "../../text.ts";
import type { PiHub } from "../hub/hub.ts";

const HINT_AFTER_MS = 3000;
/** More endings in one notice are counted rather than listed. */
const MAX_NOTICE_LINES = 5;

const MARKS = {
  queued: ["dim", "○"],
  running: ["accent", "●"],
  completed: ["success", "✓"],
  failed: ["error", "✗"],
  killed: ["warning", "■"],
} as const;

export function statusMark(status: Status, theme: Theme): string {
  const [colour, mark] = MARKS[status] ?? MARKS.killed;
  return theme.fg(colour, mark);
}

export function stateColour(job: JobView): ThemeColor {
  if (job.state === "broken" || hasFailed(job)) return "error";
  if (["asking", "hung", "silent"].includes(job.state)) return "warning";
  return job.state === "ready" ? "success" : "muted";
}

/** A running job that needs attention has a mark of its own. */
export function jobMark(job: JobView, theme: Theme): string {
  if (job.attention === "asking") return theme.fg("warning", "?");
  if (job.attention === "hung") return theme.fg("warning", "!");
  if (job.attention === "broken" || job.attention === "error") return theme.fg("error", "!");
  return statusMark(job.status, theme);
}

/** Lines that are cut rather than wrapped. They are asked for at each draw, so they follow the theme. */
function cutLines(lines: () => string[], pad = 0): Component {
  let cache: { key: string; lines: string[] } | undefined;
  return {
    render(width) {
      const wanted = lines();
      const key = `${width}\n${wanted.join("\n")}`;
      if (cache?.key !== key)
        cache = { key, lines: wanted.map((line) => truncateToWidth(" ".repeat(pad) + line, width, "…")) };
      return cache.lines;
    },
    invalidate() {},
  };
}

function stack(...components: Component[]): Component {
  const container = new Container();
  for (const component of components) container.addChild(component);
  return container;
}

function body(text: string, theme: Theme, pad: number): Component {
  const lines = printable(text).split("\n");
  return new Text(lines.map((line) => theme.fg("toolOutput", line)).join("\n"), pad, 0);
}

function noticeRow(
  lines: string[],
  content: string | Result["content"],
  { expanded, outputPad = 1 }: { expanded: boolean; outputPad?: number },
  theme: Theme,
): Component {
  const hidden = expanded ? 0 : lines.length - MAX_NOTICE_LINES;
  if (hidden > 1) lines.splice(MAX_NOTICE_LINES, hidden, theme.fg("dim", `… and ${hidden} more`));
  const text = typeof content === "string" ? content : textOf({ content });
  // The first line is the preamble for the model.
  const output = expanded ? [body(text.slice(text.indexOf("\n") + 1), theme, outputPad + 2)] : [];
  const summary = cutLines(() => lines.flatMap((line) => line.split("\n")), outputPad);
  return stack(summary, ...output);
}

export function registerNoticeRows(pi: ExtensionAPI): void {
  const flagged = (line: string, theme: Theme): string => `${theme.fg("warning", "!")} ${oneLine(line)}`;
  pi.registerMessageRenderer<NoticeDetails>(NOTICE, ({ details, content }, options, theme) => {
    if (!Array.isArray(details?.jobs) || !Array.isArray(details.waits)) return undefined;
    const lines = [
      ...details.waits.map((wait) => `${theme.fg("accent", "◷")} ${theme.fg("muted", oneLine(wait.summary))}`),
      ...(details.stalls ?? []).map((stall) => flagged(stall.summary, theme)),
      ...(details.matches ?? []).map((match) => flagged(match, theme)),
      ...details.jobs.map(({ id, status, outcome, runtimeMs, label, cause }) => {
        const rest = theme.fg("muted", oneLine(`· ${clock(runtimeMs)} · ${label}`));
        const why = cause && !options.expanded ? `\n  ${theme.fg("toolOutput", oneLine(cause))}` : "";
        return `${statusMark(status, theme)} ${oneLine(`${id} ${outcome}`)} ${rest}${why}`;
      }),
    ];
    return noticeRow(lines, content, options, theme);
  });
  pi.registerMessageRenderer<AsideDetails>(ASIDE, ({ details, content }, options, theme) => {
    if (!Array.isArray(details?.lines)) return undefined;
    const lines = details.lines.map((line) => flagged(line, theme));
    return noticeRow(lines, content, options, theme);
  });
  pi.registerEntryRenderer<Said>(SAID, ({ data }, _options, theme) => {
    if (typeof data?.text !== "string") return undefined;
    if (!data.label) return new Text(theme.fg("dim", printable(data.text)), 1, 0);
    return cutLines(() => [theme.fg("dim", oneLine(`${data.text} · ${data.label}`))], 1);
  });
}

/** A result's summary, with the addresses at which its job has begun to listen since. */
function liveSummary(result: Result, hub: PiHub): string | undefined {
  const summary = summaryOf(result);
  const urls = hub.jobs.get((result.details as ResultDetails | undefined)?.job ?? "")?.urls ?? [];
  return summary && oneLine([summary, ...urls.filter((url) => !summary.includes(url))].join(" · "));
}

type Renderers = Pick<ToolDefinition, "renderShell" | "renderCall" | "renderResult">;

export function toolRenderers(name: string, hub: PiHub): Renderers {
  return {
    renderShell: "self",
    renderCall(args, theme, { state, outputPad = 1 }) {
      const { command, taskId, id, action, ...rest } = (args ?? {}) as Record<string, unknown>;
      const options = Object.entries(rest).flatMap(([key, it]) => (it == null ? [] : `${key}=${JSON.stringify(it)}`));
      const asked = oneLine([action, taskId ?? id, command, ...options].filter((word) => word != null).join(" "));
      // The result is drawn after the call, and leaves its summary in the row's state.
      const line = (): string[] => {
        const outcome = state.outcome ? ` ${theme.fg("dim", "→")} ${state.outcome()}` : "";
        const shown = outcome ? truncateToWidth(asked, 48, "…") : asked;
        return [`${theme.fg("toolTitle", theme.bold(name))}${shown && ` ${shown}`}${outcome}`];
      };
      return cutLines(line, outputPad);
    },
    renderResult(result, { expanded }, theme, { state, isError, outputPad = 1 }) {
      const text = oneLine(textOf(result));
      state.outcome = () => theme.fg(isError ? "error" : "muted", liveSummary(result, hub) ?? text);
      return expanded ? body(textOf(result), theme, outputPad + 2) : stack();
    },
  };
}

type BuiltIn = ReturnType<typeof createBashToolDefinition>;

/** Pi's own row, with a hint while the command runs and one line once it has been handed off. */
export function bashRenderers(builtIn: BuiltIn, hub: PiHub): Pick<BuiltIn, "renderCall" | "renderResult"> {
  return {
    renderCall(args, theme, context) {
      const safe = typeof args?.command === "string" ? { ...args, command: printable(args.command) } : args;
      return builtIn.renderCall?.(safe, theme, context) ?? stack();
    },
    renderResult(result, options, theme, context) {
      const state: typeof context.state & { inner?: Component | undefined } = context.state;
      const content = result.content.map((block) =>
        block.type === "text" ? { ...block, text: lastFrames(block.text) } : block,
      );
      // Always called, since it also stops the row's clock.
      state.inner = builtIn.renderResult?.({ ...result, content }, options, theme, {
        ...context,
        lastComponent: state.inner,
      });
      const inner = state.inner ?? stack();
      if (summaryOf(result) && !options.expanded)
        return cutLines(() => [`${statusMark("running", theme)} ${theme.fg("muted", liveSummary(result, hub) ?? "")}`]);
      const isSlow = options.isPartial && Date.now() - (state.startedAt ?? Date.now()) >= HINT_AFTER_MS;
      const hint = cutLines(() => [theme.fg("dim", "ctrl+alt+b moves it to the background")]);
      return isSlow && hub.greeting?.settings.mode !== "off" ? stack(inner, hint) : inner;
    },
  };
}
