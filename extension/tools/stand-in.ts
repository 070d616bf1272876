// Our end of the connection to a process that stands in for a command: `bg-handoff relay` or `bg-handoff -c`.
import type { Socket } from "node:net";
import { wellFormed } from "../engine/client.ts";
import type { End, Frame } from "../engine/protocol.ts";
import { OutputStream } from "./stream.ts";

export class StandIn {
  /** What is added to it, the process prints. */
  readonly output = new OutputStream((bytes) => this.#send({ output: bytes.length }, bytes));
  readonly #socket: Socket;
  readonly #stop = new AbortController();

  constructor(socket: Socket) {
    this.#socket = socket;
    for (const event of ["end", "close"]) socket.on(event, () => this.#stop.abort());
  }

  /** Aborts when the process is told to stop, or has gone. */
  get stopped(): AbortSignal {
    return this.#stop.signal;
  }

  /** Prints words of our own after the output. */
  async print(text: string): Promise<void> {
    await this.output.finish();
    const bytes = Buffer.from(text);
    await this.#send({ output: bytes.length }, bytes);
  }

  /** Has the process keep the result of the extension that has run the command. */
  leaveResult(text: string): Promise<void> {
    return this.#send({ result: text });
  }

  /** Lets the process end in that way, once it has all the output. */
  async end(end: End): Promise<void> {
    await this.output.finish();
    await this.#send({ end });
    this.#socket.end();
  }

  async #send(frame: Frame, bytes: Buffer = Buffer.alloc(0)): Promise<void> {
    const line = Buffer.from(`${JSON.stringify(frame, wellFormed)}\n`);
    await new Promise((sent) => this.#socket.write(Buffer.concat([line, bytes]), sent));
  }
}
