// Reads the updates of another extension's `bash` as reports of its output so far. While the output is short, such a tool
// gives it as text. After that it gives the end as text, and may name a file with all the bytes.
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import type { BashToolDetails } from "@earendil-works/pi-coding-agent";
import type { OutputSoFar, OutputStream } from "../../tools/stream.ts";

/** How much of the last text's end is looked for in one that doesn't begin with it. */
const OVERLAP = 200;
const NEWLINE = 10;
const MAX_BYTES_OF_A_CHARACTER = 4;
/** A tool names its file a moment before that is there. */
const FILE_APPEARS_MS = 200;

/** How many of these bytes have made that text. Each of its replacement characters stands for one to three. */
export function bytesBehind(text: string, bytes: Buffer): number {
  const lines = text.split("\n");
  const unfinished = lines.pop() ?? "";
  const lineStart = lines.reduce((at) => bytes.indexOf(NEWLINE, at) + 1 || bytes.length, 0);
  const lineEnd = bytes.indexOf(NEWLINE, lineStart);
  const decoder = new TextDecoder("utf-8", { ignoreBOM: lineStart > 0 });
  let low = lineStart;
  let high = lineEnd < 0 ? bytes.length : lineEnd;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (decoder.decode(bytes.subarray(lineStart, middle)).length <= unfinished.length) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Whether at least half of the words of a text are in another. */
function isMostlyIn(text: string, other: string): boolean {
  const wordsOf = (any: string): string[] => any.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  const known = new Set(wordsOf(other));
  const words = wordsOf(text);
  return 2 * words.filter((word) => known.has(word)).length >= words.length;
}

/** Whether a text is that one line with a heading or with tags. */
function isOnlyFramed(line: string, text: string): boolean {
  return text.endsWith(line) || (text.includes(line) && !text.includes("\n"));
}

export class Updates {
  readonly #stream: OutputStream;
  /** The last text that was passed on. */
  #text = "";
  /** Once it is set, the stream's position counts the bytes of that file. */
  #path: string | undefined;
  /** The file is elsewhere, as in a container. Text has been passed on in its place, so it is not tried again. */
  #isFileOutOfReach = false;

  constructor(stream: OutputStream) {
    this.#stream = stream;
  }

  add(text: string, details: unknown): void {
    this.#stream.add(async () => (await this.#fromFile(details)) ?? this.#append(text, this.#newPartOf(text)));
  }

  addResult(text: string, details: unknown): void {
    this.#stream.add(async () => (await this.#fromFile(details)) ?? this.#append(text, this.#newPartOfResult(text)));
  }

  /** `undefined` if the tool has named no file that can be read here. */
  async #fromFile(details: unknown): Promise<OutputSoFar | undefined> {
    const path = this.#path ?? (details as BashToolDetails | undefined)?.fullOutputPath;
    if (!path || this.#isFileOutOfReach) return undefined;
    try {
      const { size } = await stat(path).catch(() => pause(FILE_APPEARS_MS).then(() => stat(path)));
      if (!this.#path) {
        const start = await buffer(createReadStream(path, { end: MAX_BYTES_OF_A_CHARACTER * (this.#text.length + 1) }));
        // The file is written a moment after the update that names it.
        if (start.toString().length <= this.#text.length) return this.#append(this.#text, "");
        this.#stream.position = bytesBehind(this.#text, start);
        this.#path = path;
      }
      return { length: size, newest: Buffer.alloc(0), path, savedLength: size };
    } catch {
      this.#isFileOutOfReach = true;
      return undefined;
    }
  }

  /** A text that doesn't go on from the last shows only the end of the output, or is in the tool's own words. */
  #newPartOf(text: string): string {
    if (this.#text.startsWith(text)) return "";
    if (text.startsWith(this.#text)) return text.slice(this.#text.length);
    const end = this.#text.slice(-OVERLAP);
    const at = text.lastIndexOf(end);
    return at < 0 ? `\n${text}` : text.slice(at + end.length);
  }

  /** A result may be the updates' text with any change, such as a mask. Or those have only told of its progress. */
  #newPartOfResult(text: string): string {
    if (text.startsWith(this.#text)) return text.slice(this.#text.length);
    // Output has lines, and a word on progress has none.
    if (!this.#text.includes("\n")) return !text || isOnlyFramed(this.#text.trim(), text.trim()) ? "" : `\n${text}`;
    const lineBreak = this.#text.endsWith("\n") ? "" : "\n";
    const end = this.#text.trim().slice(-OVERLAP);
    const at = text.lastIndexOf(end);
    if (at < 0) return isMostlyIn(text, this.#text) ? "" : lineBreak + text;
    const rest = text.slice(at + end.length);
    return lineBreak ? rest : rest.replace(/^\s*\n/, "");
  }

  #append(text: string, newPart: string): OutputSoFar {
    if (newPart) this.#text = text;
    const newest = Buffer.from(newPart);
    return { length: this.#stream.position + newest.length, newest, path: null, savedLength: 0 };
  }
}
