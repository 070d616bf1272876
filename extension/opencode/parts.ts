// A redactor may know a secret only in a text that is JSON as a whole, which a command's output is in the host's result.

const FIRST_LINE = "[line 1]";
const STANDS_ABOVE = "[Its output stands above.]";
/** Our own words take no more lines than this behind the output. */
const MOST_LINES_BEHIND = 12;

function isJson(text: string): boolean {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** The text of a result in parts. Output that is JSON stands alone in the first, and the rest in the second. */
export function partsOf(text: string): string[] {
  const lines = text.split("\n");
  const start = lines.indexOf(FIRST_LINE) + 1;
  for (let end = lines.length; end > Math.max(start, lines.length - MOST_LINES_BEHIND); end--) {
    const output = lines.slice(start, end).join("\n");
    if (!isJson(output)) continue;
    const before = start > 0 ? [...lines.slice(0, start - 1), STANDS_ABOVE] : [];
    return [output, [...before, ...lines.slice(end)].join("\n")].filter(Boolean);
  }
  return [text];
}
