// Turns reports of a command's output so far into a stream of its bytes. Nothing here decodes them.
import { createReadStream } from "node:fs";
import type { Snapshot } from "../engine/protocol.ts";

/** The output so far, of which a report holds the end and a file may hold the start. */
export interface OutputSoFar {
  length: number;
  newest: Buffer;
  /** A file that begins with the first `savedLength` bytes. */
  path: string | null;
  savedLength: number;
}

type Sink = (bytes: Buffer) => unknown;

/** Pi keeps the last 100 KB of a stream by dropping whole pieces, and shows 50 KB. A large piece would take that with it. */
const PIECE_BYTES = 32 << 10;

/** Passes on each byte once and in order. Where some are lost, a line says how many. */
export class OutputStream {
  /** How many bytes of the output have been dealt with. */
  position = 0;
  readonly #sink: Sink;
  #queue: Promise<void> = Promise.resolve();
  /** A report whose file could not be read. A later one may name the place to which that file has moved. */
  #postponed: OutputSoFar | undefined;

  constructor(sink: Sink) {
    this.#sink = sink;
  }

  /** A function is called only once all earlier reports have been passed on. */
  add(report: OutputSoFar | (() => Promise<OutputSoFar>)): void {
    this.#queue = this.#queue.then(async () => {
      const output = typeof report === "function" ? await report() : report;
      const isReadable = await this.#catchUpFromFile(output);
      this.#postponed = isReadable ? undefined : output;
      if (isReadable) await this.#passOnNewest(output);
    });
    // Whoever calls `finish` hears of a failure.
    this.#queue.catch(() => {});
  }

  /** For a run that has asked for `streams`. */
  addSnapshot = ({ raw }: Snapshot): void => {
    if (raw) this.add({ ...raw, newest: Buffer.from(raw.newest, "base64") });
  };

  /** Resolves once all has been passed on. */
  async finish(): Promise<void> {
    await this.#queue;
    if (this.#postponed) await this.#passOnNewest(this.#postponed);
    this.#postponed = undefined;
  }

  /** Returns false if the file was needed and could not be read. */
  async #catchUpFromFile({ length, newest, path, savedLength }: OutputSoFar): Promise<boolean> {
    const end = Math.min(length - newest.length, savedLength);
    if (path === null || this.position >= end) return true;
    try {
      for await (const chunk of createReadStream(path, { start: this.position, end: end - 1 })) {
        this.position += chunk.length;
        await this.#passOn(chunk);
      }
      return true;
    } catch {
      return false;
    }
  }

  async #passOnNewest({ length, newest }: OutputSoFar): Promise<void> {
    const start = length - newest.length;
    if (this.position < start) await this.#sink(Buffer.from(`\n[${start - this.position} bytes are left out here]\n`));
    const fresh = newest.subarray(Math.max(0, this.position - start));
    this.position = Math.max(this.position, length);
    await this.#passOn(fresh);
  }

  async #passOn(bytes: Buffer): Promise<void> {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) await this.#sink(bytes.subarray(at, at + PIECE_BYTES));
  }
}
