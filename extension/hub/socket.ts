// A private socket on which the processes of jobs reach this Pi. It outlives reloads, as jobs do.
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

const SHARED = Symbol.for("bg-handoff/socket/v1");

interface Shared {
  path?: Promise<string>;
  tickets: Map<string, (socket: Socket, rest: string) => void>;
}

const scope = globalThis as { [SHARED]?: Shared };
scope[SHARED] ??= { tickets: new Map() };
const shared = scope[SHARED];

/** Who serves a caller, by the first word of the one line that it sends. With no such ticket it is hung up on. */
export const { tickets } = shared;

function accept(socket: Socket): void {
  let line = "";
  socket.on("error", () => {});
  socket.setEncoding("utf8").on("data", (chunk: string) => {
    line += chunk;
    if (!chunk.endsWith("\n")) return;
    const [ticket = ""] = line.split(/\s/, 1);
    const serve = tickets.get(ticket);
    if (serve) serve(socket, line.slice(ticket.length));
    else socket.destroy();
  });
}

async function listen(): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), "bg-handoff-"));
  const path = join(folder, "socket");
  const remove = (): void => rmSync(folder, { recursive: true, force: true });
  await once(createServer({ allowHalfOpen: true }, accept).listen(path).unref(), "listening").catch((error) => {
    remove();
    throw error;
  });
  process.on("exit", remove);
  return path;
}

/** It listens from the first call on, and anew if that has failed or the temporary folder has been cleaned. */
export function socketPath(): Promise<string> {
  shared.path = shared.path?.then((path) => (existsSync(path) ? path : listen()), listen) ?? listen();
  return shared.path;
}
