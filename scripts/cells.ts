// Reads what tmux captures of a screen. Knows the codes that Pi's themes use.
export interface Style {
  isBold?: boolean | undefined;
  color?: string | undefined;
  background?: string | undefined;
}

export const [CELL_WIDTH, CELL_HEIGHT, MARGIN] = [9, 18, 12];
export const FONT = "15px 'DejaVu Sans Mono',Menlo,Consolas,monospace";
const PALETTE = ["#e06c75", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2"];

export const inkAndPaper = (theme: string): string[] => (theme === "dark" ? ["#ddd", "#16181d"] : ["#222", "#fff"]);

function applied(before: Style, codes: number[]): Style {
  let style = { ...before };
  while (codes.length > 0) {
    const code = codes.shift();
    if (code === 0) style = {};
    if (code === 1 || code === 22) style.isBold = code === 1;
    if (code === 39 || code === 49) style[code === 39 ? "color" : "background"] = undefined;
    if (code && code >= 31 && code <= 36) style.color = PALETTE[code - 31];
    if (code === 38 || code === 48) style[code === 38 ? "color" : "background"] = `rgb(${codes.splice(0, 4).slice(1)})`;
  }
  return style;
}

/** For each row, its stretches of text in one style. */
export function rowsOf(screen: string): (Style & { text: string })[][] {
  let style: Style = {};
  return screen.split("\n").map((row) =>
    row.split("\x1b").flatMap((part, at) => {
      const [sequence = "", codes] = (at > 0 && /^\[([\d;]*)m|^\][^\\]*$|^\\/.exec(part)) || [];
      if (codes !== undefined) style = applied(style, codes.split(";").map(Number));
      const text = part.slice(sequence.length);
      return text ? [{ ...style, text }] : [];
    }),
  );
}
