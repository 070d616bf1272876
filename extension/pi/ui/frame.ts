// The popup's border, and the rows that both of its screens draw.
import { stripVTControlCharacters } from "node:util";
import type { Theme } from "@earendil-works/pi-coding-agent";
import { sliceByColumn, truncateToWidth, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";

/** A key and what it does. */
export type Hint = [string, string];

const RESET = "\x1b[0m";

export interface LogStyle {
  /** `undefined` wraps. */
  shift?: number | undefined;
  highlight?: string;
  /** Whether it is the last rows that must be there if not all fit. */
  fromEnd?: boolean;
  /** If there are any, they stand before the lines in place of their numbers. */
  labels?: string[] | undefined;
}

export class Frame {
  /** The room for a row's content. */
  readonly inner: number;
  readonly theme: Theme;

  constructor(width: number, theme: Theme) {
    this.inner = Math.max(1, width - 4);
    this.theme = theme;
  }

  row(content: string): string {
    const side = this.theme.fg("borderMuted", "│");
    const room = this.inner - visibleWidth(content);
    return `${side} ${room >= 0 ? content + " ".repeat(room) : truncateToWidth(content, this.inner, "…", true)} ${side}`;
  }

  /** A horizontal line with a text at each end. The right one is cut last. */
  rule(corners: "╭╮" | "├┤" | "╰╯", left: string, right = ""): string {
    const border = (text: string): string => this.theme.fg("borderMuted", text);
    const label = (text: string, room: number): string =>
      text && room > 2 ? ` ${truncateToWidth(text, room - 2, "…")} ` : "";
    const end = label(right, this.inner - 8);
    const start = label(left, this.inner - visibleWidth(end));
    const fill = "─".repeat(Math.max(0, this.inner - visibleWidth(start + end)));
    return `${border(`${corners[0]}─`)}${start}${border(fill)}${end}${border(`─${corners[1]}`)}`;
  }

  /** As many of the first keys as fit in the bottom border, with `more` after them if that is not all. */
  fitting(hints: Hint[], more: Hint): Hint[] {
    let shown = hints;
    for (let count = hints.length - 1; count >= 0 && this.keys(shown).length > 1; count--)
      shown = [...hints.slice(0, count), more];
    return shown;
  }

  /** The bottom border with the keys in it, and above it the rows of those that don't fit. */
  keys(hints: Hint[]): string[] {
    const lines = [""];
    for (const [key, action] of hints) {
      const hint = `${this.theme.fg("accent", key)} ${this.theme.fg("dim", action)}`;
      const last = lines.pop();
      const joined = last ? `${last}${this.inner < 100 ? " " : "  "}${hint}` : hint;
      lines.push(...(last && visibleWidth(joined) > this.inner - 2 ? [last, hint] : [joined]));
    }
    const bottom = this.rule("╰╯", lines.pop() ?? "");
    return [...lines.map((line) => this.row(line)), bottom];
  }

  /** Exactly `height` rows of a log, each line behind its number, and the numbers of the lines that begin in them. */
  log(lines: [number, string][], height: number, style: LogStyle): { rows: string[]; numbers: number[] } {
    const heads = style.labels?.length ? style.labels : lines.map(([number]) => this.theme.fg("dim", String(number)));
    const gutter = Math.max(0, ...heads.map(visibleWidth));
    const all = lines.flatMap(([number, text], line) =>
      this.#pieces(text, Math.max(1, this.inner - gutter - 1), style).map((piece, at) => ({
        number: at === 0 ? number : undefined,
        head: at === 0 ? (heads[line] ?? "") : "",
        piece,
      })),
    );
    const shown = style.fromEnd ? all.slice(-height) : all.slice(0, height);
    const rows = shown.map(({ head, piece }) =>
      this.row(`${" ".repeat(gutter - visibleWidth(head))}${head} ${piece}${RESET}`),
    );
    const blank = Array<string>(height - rows.length).fill(this.row(""));
    return { rows: [...rows, ...blank], numbers: shown.flatMap(({ number }) => number ?? []) };
  }

  #pieces(line: string, room: number, { shift, highlight = "" }: LogStyle): string[] {
    const plain = highlight && stripVTControlCharacters(line);
    const at = highlight ? plain.toLowerCase().indexOf(highlight.toLowerCase()) : -1;
    const end = at + highlight.length;
    const marked = at < 0 ? line : plain.slice(0, at) + this.theme.inverse(plain.slice(at, end)) + plain.slice(end);
    const text = marked.replaceAll("\t", "    ");
    if (shift === undefined) return wrapTextWithAnsi(text, room);
    return [shift > 0 || text.length > room ? sliceByColumn(text, shift, room + 1, true) : text];
  }
}
