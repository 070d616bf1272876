// A command that another extension's `bash` runs. The engine starts `bg-handoff relay` in its place, which connects
// here. So a job in a sandbox or on another machine has a keeper, a log and a monitor like any other.
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import type { Socket } from "node:net";
import { StringDecoder } from "node:string_decoder";
import type { AgentToolUpdateCallback, BashToolDetails } from "@earendil-works/pi-coding-agent";
import { findBinary } from "../../engine/binary.js";
import { wellFormed } from "../../engine/client.ts";
import { socketPath, tickets } from "../../hub/socket.ts";
import { type Result, textOf } from "../../session/results.ts";
import { messageOf } from "../../text.ts";

type Run = (signal: AbortSignal, onUpdate: AgentToolUpdateCallback) => Promise<Result>;

const STATUS = /\n*^Command (?:exited with code (\d+)|aborted|timed out after .*)\s*$(?![\s\S])/m;

/** Turns a tool's snapshots of its output back into a stream. */
class Stream {
  done: Promise<void> = Promise.resolve();
  readonly #socket: Socket;
  readonly #decoder = new StringDecoder();
  /** All that has been sent, until the output goes to a file. */
  #text = "";
  #bytes = 0;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  async send(value: string | number): Promise<void> {
    await new Promise((sent) => this.#socket.write(`${JSON.stringify(value, wellFormed)}\n`, sent));
  }

  add(text: string, details: unknown): void {
    const path = (details as BashToolDetails | undefined)?.fullOutputPath;
    this.done = this.done.then(() =>
      path ? this.#addFile(path).catch(() => this.#addText(text)) : this.#addText(text),
    );
  }

  async #addFile(path: string): Promise<void> {
    for await (const chunk of createReadStream(path, { start: this.#bytes })) {
      this.#bytes += chunk.length;
      await this.send(this.#decoder.write(chunk));
    }
  }

  /** One that doesn't go on from the last shows only the end of the output, or is in the tool's own words. */
  async #addText(text: string): Promise<void> {
    if (this.#text.startsWith(text)) return;
    const last = this.#text.slice(-200);
    const at = text.startsWith(this.#text) ? this.#text.length - last.length : text.lastIndexOf(last);
    const added = at < 0 ? `\n${text}` : text.slice(at + last.length);
    [this.#text, this.#bytes] = [text, this.#bytes + Buffer.byteLength(added)];
    await this.send(added);
  }
}

export class Relay {
  /** What the engine is to run. */
  argv: string[] = [];
  /** The owner's own, once it has been called. */
  result: Promise<Result> | undefined;
  /** Gets the owner's updates for as long as it is set. */
  onUpdate: AgentToolUpdateCallback | undefined;
  /** For a command that has not become a job, and so will not be asked for any more. */
  withdraw = (): void => {};

  static async of(run: Run): Promise<Relay> {
    const [ticket, relay] = [randomUUID(), new Relay()];
    relay.argv = [findBinary(), "relay", await socketPath(), ticket];
    relay.withdraw = () => tickets.delete(ticket);
    tickets.set(ticket, (socket) => {
      relay.withdraw();
      void relay.#serve(socket, run);
    });
    return relay;
  }

  async #serve(socket: Socket, run: Run): Promise<void> {
    const [stop, stream] = [new AbortController(), new Stream(socket)];
    for (const event of ["end", "close"]) socket.on(event, () => stop.abort());
    const onUpdate: AgentToolUpdateCallback = (update) => {
      stream.add(textOf(update), update.details);
      this.onUpdate?.(update);
    };
    this.result = Promise.resolve().then(() => run(stop.signal, onUpdate));
    const failed = (error: unknown): Result => ({
      content: [{ type: "text", text: messageOf(error) }],
      details: undefined,
      isError: true,
    });
    const result = await this.result.catch(failed);
    const { exit_code: exitCode } = Object(result.structuredContent) as { exit_code?: number };
    const [text, [status = "", stated] = []] = [
      textOf(result),
      (result.isError && STATUS.exec(textOf(result))) || undefined,
    ];
    if (!stop.signal.aborted)
      stream.add(text.slice(0, text.length - status.length).replace(/^\(no output\)$/, ""), result.details);
    await stream.done;
    await stream.send(exitCode ?? (result.isError ? Number(stated ?? 1) : 0));
    socket.end();
  }
}
