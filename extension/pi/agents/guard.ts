// Holds a child to what its parent's model may do: the same tools, behind the same gates and redactors.

import type { Socket } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { packageRoot } from "../../engine/binary.js";
import { socketPath, tickets } from "../../hub/socket.ts";
import { quoted } from "../../text.ts";
import { ABORTED, type Hooks } from "../hub/hooks.ts";
import type { PiHub } from "../hub/hub.ts";
import type { Parts } from "../tools/parts.ts";
import type { Question, Verdict } from "./forward.ts";

/** Tools that do what a model without them does with `bash`, and the words of that command. */
const SEARCHES: Record<string, (input: Question["input"], path: string) => unknown[]> = {
  grep: ({ pattern, glob, ignoreCase, literal, context }, path) => [
    ...["grep", `-rn${literal ? "F" : "E"}${ignoreCase ? "i" : ""}`],
    ...(context ? ["-C", context] : []),
    ...(glob ? ["--include", glob] : []),
    ...["-e", pattern, path],
  ],
  find: ({ pattern }, path) => ["find", path, String(pattern).includes("/") ? "-path" : "-name", pattern],
  ls: (_input, path) => ["ls", "-A", path],
};

const REWRITTEN = "Another extension rewrites this search. Use read instead.";

const ticketOf = (hub: PiHub): string => `hooks-of-${hub.agentId ?? "main"}`;
export const refusal = (why: string): Error => new Error(`Nothing was started: ${why}`);

/** Those of Pi's own tools that a child may have. It fails where one would go around another extension's. */
export function toolsFor({ hub, bash }: Parts, wanted: string[]): string[] {
  const active = hub.pi.getActiveTools();
  const others = hub.pi
    .getAllTools()
    .filter(({ name, sourceInfo }) => sourceInfo.source !== "builtin" && !(name === "bash" && bash.isOurs));
  const taken = others.find(({ name }) => wanted.includes(name) && active.includes(name) && !SEARCHES[name]);
  if (taken) {
    const { name, sourceInfo } = taken;
    throw refusal(`Another extension owns ${name} (${sourceInfo.path}), and a child's own ${name} would go around it.`);
  }
  const has = (name: string): boolean =>
    !others.some((tool) => tool.name === name) && (active.includes(name) || (name in SEARCHES && has("bash")));
  const tools = wanted.filter(has);
  if (wanted.length > 0 && tools.length === 0)
    throw refusal(`A child gets no tool that you lack, and this one needs some of ${wanted.join(", ")}.`);
  return tools;
}

/** Pages are fetched from this machine, so only if the model could fetch them with `bash` here. */
export async function ensureMayFetch({ hub, bash }: Parts, urls: string[]): Promise<void> {
  if (!bash.isOurs || !hub.pi.getActiveTools().includes("bash"))
    throw refusal("Pages are fetched only while Pi's own bash is on, since they would go around a sandbox.");
  const command = ["curl", "-L", ...urls].map(quoted).join(" ");
  await hub.withGates(async (gates) => {
    const call = { command };
    const reason = await gates.ask(call);
    if (reason) throw refusal(reason);
    if (call.command !== command) throw refusal("Another extension rewrites a curl of these pages.");
  });
}

/** Pi's arguments for a child that has tools. There are none if there is no hook. */
export async function guardArguments(hub: PiHub): Promise<string[]> {
  if (!hub.hooks) throw refusal("Other extensions' gates and redactors can't be asked in this version of Pi.");
  if (!hub.hooks.gates && !hub.hooks.redacts) return [];
  const extension = join(packageRoot, "extension/pi/agents/forward.ts");
  return ["-e", extension, "--parent-socket", await socketPath(), "--parent-ticket", ticketOf(hub)];
}

/** As Pi's search tools read it. */
function searchedPath(input: Question["input"]): string {
  const path = String(input.path || ".");
  return path.startsWith("file://") ? fileURLToPath(path) : path;
}

/** The id under which the hooks see a search as a command. */
const idOfCommand = (id: string): string => `${id}/1`;

async function endCall(hooks: Hooks, id: string, refusal?: string): Promise<void> {
  await hooks.end(idOfCommand(id), refusal);
  await hooks.end(id, refusal);
}

/** Many hooks know only `bash` and `read`, so a search is put to them as a command too. */
async function judge(hooks: Hooks, { id, toolName, input, content, isError }: Question): Promise<Verdict> {
  const asCommand = (): string | undefined =>
    SEARCHES[toolName]?.(input, searchedPath(input))
      .map((word) => quoted(String(word)))
      .join(" ");
  if (content) {
    const leftOfTool = await hooks.redact(toolName, input, content, id);
    const command = asCommand();
    const left = command ? await hooks.redact("bash", { command }, leftOfTool, idOfCommand(id)) : leftOfTool;
    await endCall(hooks, id, isError ? "It has failed." : undefined);
    return { input, content: left };
  }
  const reason = await hooks.begin(toolName, input, id);
  const command = asCommand();
  if (reason || !command) return { input, reason };
  const call = { command };
  const reasonForCommand = await hooks.begin("bash", call, idOfCommand(id));
  const objection = reasonForCommand ?? (call.command === command ? undefined : REWRITTEN);
  if (objection) await endCall(hooks, id, objection);
  // Some versions of Pi drop a leading `@`, and would then search another path than the gates have seen.
  if (String(input.path).startsWith("@")) input.path = `./${input.path}`;
  return { input, reason: objection };
}

/** Answers this agent's children, those of its earlier loads too, until this load ends. */
export function answerChildren(hub: PiHub): void {
  const [{ hooks }, ticket, asking] = [hub, ticketOf(hub), new Set<Socket>()];
  if (!hooks || hub.hasEnded) return;
  tickets.set(ticket, async (socket, line) => {
    asking.add(socket);
    const closed = new Promise((resolve) => socket.once("close", resolve));
    let question: Question | undefined;
    try {
      question = JSON.parse(line) as Question;
      const verdict = await judge(hooks, question);
      // Once its session is gone a redactor may throw, which Pi takes for no change.
      hub.endIfDisposed();
      if (!hub.hasEnded) socket.end(JSON.stringify(verdict));
    } catch {
      socket.destroy();
    }
    // A child keeps its side open for as long as the call lasts, so one that is killed ends its calls too.
    await closed;
    asking.delete(socket);
    await hub.safely(() => question && endCall(hooks, question.id, ABORTED));
  });
  hub.onEnd(() => {
    tickets.delete(ticket);
    // They ask the next load.
    for (const socket of asking) socket.destroy();
  });
}
