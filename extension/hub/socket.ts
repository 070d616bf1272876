// A private socket on which the processes of jobs reach this Pi. It outlives reloads, as jobs do.
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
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
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  await once(createServer({ allowHalfOpen: true }, accept).listen(path).unref(), "listening");
  return path;
}

/** It listens from the first call on. */
export function socketPath(): Promise<string> {
  shared.path ??= listen();
  return shared.path;
}
