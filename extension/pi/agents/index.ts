// Agents as jobs. This folder is loaded only if `PI_BG_FEATURES` asks for one of them.

import { ANSWER, STARTED } from "../../engine/constants.ts";
import type { Answer } from "../../engine/protocol.ts";
import { resultOf } from "../../session/results.ts";
import { listOf, maybe, number, objectOf, oneOf, text } from "../../tools/arguments.ts";
import { count, timeLimit } from "../../tools/operations.ts";
import { policyFrom, READS, RUNS, type Tool, tool } from "../../tools/profiles.ts";
import { registerCommand } from "../commands/shared.ts";
import type { Parts, PiCall } from "../tools/parts.ts";
import { toolsAskedBy } from "./extra-arguments.ts";
import { fusionCommand, fusionTools } from "./fusion.ts";
import { fusionModelsCommand } from "./fusion-models.ts";
import { answerChildren } from "./guard.ts";
import { childOn, conversationOf, equip, launch, READ_ONLY_TOOLS } from "./launch.ts";

function filled(name: string, value: string): string {
  if (!value.trim()) throw new Error(`${name} is empty.`);
  return value;
}

const delegate = tool(
  {
    name: "bg_delegate",
    description:
      "Start a job in which another agent answers a prompt, with this conversation's text and read-only tools. A notice brings a small answer. Limits: 24 turns, 120 tool calls, 1200 s. ambient loads extensions, for a provider that one adds.",
    outputSchema: STARTED,
    annotations: { ...READS, openWorldHint: true },
  },
  {
    name: text,
    prompt: text,
    route: maybe(objectOf({ provider: text, model: text })),
    maxTurns: maybe(number),
    maxToolCalls: maybe(number),
    timeoutSeconds: maybe(number),
    extensionMode: maybe(oneOf("isolated", "ambient")),
    autoDeliver: maybe(oneOf("never", "when_small", "always")),
  },
  async (call: PiCall, args) => {
    if ((args.capability ?? "inspect") !== "inspect") throw new Error('capability can only be "inspect".');
    const child = {
      ...childOn(call.ctx, args.route?.provider || args.route?.model ? args.route : undefined),
      loadsExtensions: args.extensionMode === "ambient",
      maxTurns: count("maxTurns", args.maxTurns, 1) ?? 24,
      maxToolCalls: count("maxToolCalls", args.maxToolCalls, 0) ?? 120,
    };
    const task = { conversation: conversationOf(call.ctx, true), request: filled("prompt", args.prompt) };
    return launch(call, call.ctx, {
      about: `bg_delegate: ${args.prompt}`,
      work: { delegate: { child: await equip(call, call.ctx, child, READ_ONLY_TOOLS), task } },
      job: { name: args.name, policy: policyFrom(args), answer: args.autoDeliver ?? "when_small" },
      timeout: timeLimit("timeoutSeconds", args.timeoutSeconds) ?? 1200,
      signal: call.signal,
    });
  },
);

const result = tool(
  {
    name: "bg_result",
    description: "Get the whole answer of an agent's job that has ended, or with artifact its path.",
    roles: { answer: "bg_result" },
    outputSchema: ANSWER,
    annotations: READS,
  },
  { taskId: text, delivery: maybe(oneOf("inline", "artifact")) },
  async ({ hub, signal }, { taskId, delivery }) => {
    const reply = await hub.request("answer", { job: taskId, asPath: delivery === "artifact" }, { signal });
    const { status, answer_path } = reply.data as Answer;
    return { ...resultOf(reply), isError: status !== "running" && !answer_path };
  },
);

const attested = tool(
  {
    name: "bg_run_pi_attested",
    description:
      "Only if asked for attested evidence: start a job in which Pi, with its usual tools, runs a prompt that must have it write reportPath and leave the clean git tree otherwise unchanged.",
    outputSchema: STARTED,
    annotations: RUNS,
  },
  {
    name: text,
    provider: text,
    model: text,
    prompt: text,
    reportPath: text,
    thinking: maybe(oneOf("off", "minimal", "low", "medium", "high", "xhigh", "max")),
    extraPiArgs: maybe(listOf(text)),
    timeoutSeconds: maybe(number),
  },
  async (call: PiCall, args) => {
    const tools = toolsAskedBy(call, args.extraPiArgs ?? []);
    const child = {
      ...childOn(call.ctx, args),
      thinking: args.thinking,
      extraArguments: args.extraPiArgs,
    };
    if (child.isVirtual) throw new Error("An attestation names one model, and a virtual model may pick any.");
    const [prompt, reportPath] = [filled("prompt", args.prompt), filled("reportPath", args.reportPath)];
    return launch(call, call.ctx, {
      about: `bg_run_pi_attested: ${prompt}`,
      work: { attested: { child: await equip(call, call.ctx, child, tools), prompt, reportPath } },
      job: { name: args.name },
      timeout: timeLimit("timeoutSeconds", args.timeoutSeconds),
      signal: call.signal,
    });
  },
);

const TOOLS: Record<string, Tool<PiCall>[]> = {
  delegate: [delegate, result],
  fusion: [...fusionTools, result],
  attested: [attested],
};

/** Registers the features' commands, and returns their tools. */
export function switchOn(parts: Parts, features: string[]): Tool<PiCall>[] {
  answerChildren(parts.hub);
  if (features.includes("fusion")) {
    registerCommand(parts.hub, "fusion", fusionCommand(parts));
    registerCommand(parts.hub, "fusion-models", fusionModelsCommand);
  }
  return [...new Set(features.flatMap((feature) => TOOLS[feature] ?? []))];
}
