// The extension of a child Pi, which puts each call and each result to its parent's hooks. `guard.ts` answers.
// The child loads this file by its path, so it imports no code of ours.
import { randomUUID } from "node:crypto";
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import type { ExtensionAPI, ToolResultEvent } from "@earendil-works/pi-coding-agent";

export interface Question {
  /** It is the same for a call and its result, and for no other child's. */
  id: string;
  toolName: string;
  input: Record<string, unknown>;
  /** Present for a result. */
  content?: ToolResultEvent["content"];
  isError?: boolean;
}

/** What the hooks have left of the question, and why the call is blocked, if it is. */
export type Verdict = Pick<Question, "input" | "content"> & { reason?: string | undefined };

/** Between two of its loads the parent hangs up. It gets half a minute to come back. */
const TRIES = 300;
const PAUSE_MS = 100;
const UNREACHABLE = "the Pi that started this agent can't be asked.";

export default function forward(pi: ExtensionAPI): void {
  for (const flag of ["parent-socket", "parent-ticket"]) pi.registerFlag(flag, { type: "string" });

  const child = randomUUID();
  const idOf = (call: string): string => `${child}-${call}`;
  /** The parent takes a call to last until the connections for it close. */
  const connections = new Map<Socket, string>();

  async function ask(question: Question): Promise<Verdict | undefined> {
    for (let tries = 0; tries < TRIES; tries++) {
      try {
        const socket = connect({ path: String(pi.getFlag("parent-socket")), allowHalfOpen: true });
        connections.set(socket, question.id);
        socket.write(`${pi.getFlag("parent-ticket")} ${JSON.stringify(question)}\n`);
        return JSON.parse(await text(socket.iterator({ destroyOnReturn: false })));
      } catch (error) {
        if (["ENOENT", "ECONNREFUSED"].includes(Object(error).code)) break;
        await setTimeout(PAUSE_MS);
      }
    }
    return undefined;
  }

  pi.on("tool_call", async ({ toolCallId, toolName, input }) => {
    const verdict = await ask({ id: idOf(toolCallId), toolName, input: input as Question["input"] });
    if (!verdict || verdict.reason) return { block: true, reason: verdict?.reason ?? `Blocked: ${UNREACHABLE}` };
    for (const key of Object.keys(input)) Reflect.deleteProperty(input, key);
    Object.assign(input, verdict.input);
    return undefined;
  });

  pi.on("tool_result", async ({ toolCallId, toolName, input, content, isError }) => {
    const left = (await ask({ id: idOf(toolCallId), toolName, input, content, isError }))?.content;
    // The details repeat the output. Pi itself drops the structured content of a result whose content is replaced.
    return { content: left ?? [{ type: "text", text: `The result is withheld: ${UNREACHABLE}` }], details: {} };
  });

  pi.on("tool_execution_end", ({ toolCallId }) => {
    for (const [socket, id] of connections) {
      if (id !== idOf(toolCallId)) continue;
      socket.destroy();
      connections.delete(socket);
    }
  });
}
