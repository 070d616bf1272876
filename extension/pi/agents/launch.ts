// Turns what only Pi knows, its models, its conversation and how it is started, into a plan, and that into a job.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { type ExtensionContext, getPackageDir, parseArgs } from "@earendil-works/pi-coding-agent";
import { findBinary } from "../../engine/binary.js";
import { wellFormed } from "../../engine/client.ts";
import type { JobOptions } from "../../engine/protocol.ts";
import { type Result, resultOf, textOf } from "../../session/results.ts";
import { messageOf } from "../../text.ts";
import type { Parts } from "../tools/parts.ts";
import { guardArguments, toolsFor } from "./guard.ts";
import type { Child, Plan, Task, Work } from "./plan.ts";

export const READ_ONLY_TOOLS = ["read", "grep", "find", "ls"];
const MAX_MODELS_NAMED = 30;

export interface AgentRun {
  /** Stands where a job's command would. */
  about: string;
  work: Work;
  job: JobOptions;
  timeout?: number | undefined;
  by?: "person" | undefined;
  signal?: AbortSignal | undefined;
}

/** Exactly that model, or with no `route` the current one. */
export function childOn(ctx: ExtensionContext, route?: { provider: string; model: string }): Child {
  const model = route ? ctx.modelRegistry.find(route.provider, route.model) : ctx.model;
  if (!model) {
    const known = ctx.modelRegistry.getAvailable().map(({ provider, id }) => `${provider}/${id}`);
    const problem = route ? `There is no model ${route.provider}/${route.model}.` : "No model is selected.";
    throw new Error(`${problem} Pi can use: ${known.slice(0, MAX_MODELS_NAMED).join(", ") || "none"}.`);
  }
  if (!ctx.modelRegistry.hasConfiguredAuth(model)) throw new Error(`Pi is not logged in to ${model.provider}.`);
  if (ctx.modelRegistry.getProviderAuthStatus(model.provider).source === "runtime") {
    throw new Error(`A child can't use the key of --api-key. Log in to ${model.provider}, or set its key's variable.`);
  }
  const [isVirtual, contextTokens] = [model.api === "pi-virtual", Math.floor(model.contextWindow) || undefined];
  return { provider: model.provider, model: model.id, isVirtual, contextTokens };
}

/** Pi's arguments for the extensions that this Pi has. */
function sameExtensions(ctx: ExtensionContext): string[] {
  const { extensions = [], noExtensions } = parseArgs(process.argv.slice(2));
  return [
    ctx.isProjectTrusted() ? "--approve" : "--no-approve",
    ...(noExtensions ? ["--no-extensions"] : []),
    ...extensions.flatMap((source) => ["-e", existsSync(source) ? resolve(source) : source]),
  ];
}

/** A provider that comes with Pi as an extension has that one's name, and goes with the others unless it is asked for. */
function builtInProvider({ hub }: Parts, { provider }: Child): string[] {
  const path = `builtin:${provider}`;
  return hub.pi.getCommands().some(({ sourceInfo }) => sourceInfo.path === path) ? ["-e", path] : [];
}

/** Gives a child those of the `wanted` tools that it may have, and the extensions that it needs. */
export async function equip(parts: Parts, ctx: ExtensionContext, child: Child, wanted: string[]): Promise<Child> {
  const tools = toolsFor(parts, wanted);
  const guard = tools.length > 0 ? await guardArguments(parts.hub) : [];
  // Only an extension can route a virtual model, and Pi doesn't say which one does.
  const loadsExtensions = child.loadsExtensions || child.isVirtual;
  const extensions = loadsExtensions ? sameExtensions(ctx) : builtInProvider(parts, child);
  return {
    ...child,
    tools,
    loadsExtensions,
    extraArguments: [...guard, ...extensions, ...(child.extraArguments ?? [])],
  };
}

/** The visible text that the model has. For a tool, that ends before the message that calls it. */
export function conversationOf(ctx: ExtensionContext, isInTool: boolean): Task["conversation"] {
  const { messages } = ctx.sessionManager.buildSessionProjection();
  const calling = messages.findLastIndex((message) => message.role === "assistant");
  return messages.slice(0, isInTool ? Math.max(0, calling) : undefined).flatMap((message): Task["conversation"] => {
    if (message.role === "compactionSummary") return [["summary of what came before", message.summary]];
    if (message.role !== "user" && message.role !== "assistant") return [];
    const { role, content } = message;
    const text = typeof content === "string" ? content : textOf({ content: content as Result["content"] });
    return text.trim() ? [[role, text]] : [];
  });
}

/** Not `process.argv`, which names the host's own script where Pi is embedded. */
function piCommand(): string[] {
  if (process.versions.bun && process.argv[1]?.startsWith("/$bunfs/")) return [process.execPath];
  const { bin } = JSON.parse(readFileSync(join(getPackageDir(), "package.json"), "utf8"));
  return [process.execPath, join(getPackageDir(), String(Object.values(bin)[0]))];
}

export async function launch({ hub, bash }: Parts, ctx: ExtensionContext, run: AgentRun): Promise<Result> {
  const { about, work, job, timeout, by, signal } = run;
  const [plan, path] = [{ pi: piCommand(), work } satisfies Plan, join(tmpdir(), `bg-handoff-${randomUUID()}.json`)];
  writeFileSync(path, JSON.stringify(plan, wellFormed), { mode: 0o600, flag: "wx" });
  try {
    await promisify(execFile)(findBinary(), ["agent", "--check", path], { cwd: ctx.cwd, signal }).catch((error) => {
      throw new Error(`Nothing was started: ${error.stderr?.replace(/^bg-handoff: /, "").trim() || messageOf(error)}`);
    });
    const command = about.replace(/[\s\0]+/g, " ").slice(0, 200);
    const asCommand = await bash.plan({ command, timeout }, ctx, { job: { answer: "when_small", ...job }, by });
    const outcome = await hub.request("run", { ...asCommand, argv: [findBinary(), "agent", path] }, { signal });
    if (outcome.kind !== "job") throw new Error("The run did not become a job.");
    return resultOf(outcome.reply, outcome.id);
  } catch (error) {
    rmSync(path, { force: true });
    throw error;
  }
}
