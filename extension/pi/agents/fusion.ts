// The four fusion tools, as rows over one way to run them.
import { join } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { packageRoot } from "../../engine/binary.js";
import { STARTED } from "../../engine/constants.ts";
import { START } from "../../session/ledger.ts";
import { FORMAT, summaryOf } from "../../session/results.ts";
import { type Arguments, listOf, maybe, objectOf, oneOf, text } from "../../tools/arguments.ts";
import { READS, type Tool, tool } from "../../tools/profiles.ts";
import type { Command } from "../commands/shared.ts";
import type { Parts, PiCall } from "../tools/parts.ts";
import { fusionChildren } from "./fusion-models.ts";
import { ensureMayFetch } from "./guard.ts";
import { type AgentRun, conversationOf, equip, launch, READ_ONLY_TOOLS } from "./launch.ts";
import type { Child, Source } from "./plan.ts";

const CANDIDATES = 3;
const LIMITS = { maxTurns: 100, maxToolCalls: 500 };
// Bun would download a library that is missing.
const RUNTIME_FLAGS = ["--use-system-ca", ...(process.versions.bun ? ["--no-install"] : [])];

type Values = Record<string, unknown>;

interface Row {
  name: string;
  description: string;
  fields: Arguments;
  /** These may not be blank or empty. */
  needs: string[];
  /** What the candidates are to do with the fields. Without it they get the conversation and no tools. */
  brief?: string;
  /** What the merger writes. */
  product: string;
  check?(values: Values): string | undefined;
}

const texts = listOf(text);
const inquiry = {
  objective: text,
  background: texts,
  deliverable: text,
  scope: maybe(texts),
  constraints: maybe(texts),
};

const REASON: Row = {
  name: "fusion_reason",
  description:
    "Start a job in which three models answer with this conversation and no tools, and their answers are merged.",
  fields: { prompt: text },
  needs: ["prompt"],
  product: "the one best answer to the request",
};

const ROWS: Row[] = [
  REASON,
  {
    name: "fusion_investigate",
    description:
      "Start a job in which three models inspect the project, read-only and without this conversation, and their reports are merged.",
    fields: inquiry,
    needs: ["objective", "deliverable"],
    brief: "Investigate this in the project's files, and name the files and lines that bear out what you say.",
    product: "the deliverable that the request asks for",
  },
  {
    name: "fusion_research",
    description: "As fusion_investigate, given the text of these public pages and no others.",
    fields: { ...inquiry, sources: listOf(objectOf({ url: text, purpose: text })) },
    needs: ["objective", "deliverable", "sources"],
    brief: "Research this from the pages and the project's files, and name the page or file that bears out each claim.",
    product: "the deliverable that the request asks for, with the source of each claim",
  },
  {
    name: "fusion_validate",
    description:
      "Start a job in which three models review finished work, read-only, for one list of findings. verification has evidence if provided, or a reason if not_run.",
    fields: {
      objective: text,
      background: texts,
      changeSummary: text,
      scope: texts,
      acceptanceCriteria: texts,
      verification: objectOf({
        status: oneOf("provided", "not_run"),
        evidence: maybe(listOf(objectOf({ check: text, outcome: text }))),
        reason: maybe(text),
      }),
      knownLimitations: maybe(texts),
      exclusions: maybe(texts),
    },
    needs: ["objective", "changeSummary", "scope", "acceptanceCriteria"],
    brief:
      "Review this change in the project's files against its acceptance criteria. List each finding with its severity, place and evidence, and then what you could not check.",
    product: "one list of findings, the gravest first, each once with its severity, place and evidence",
    check: ({ verification }) => {
      const { status, evidence, reason } = verification as { status: string; evidence?: unknown[]; reason?: string };
      if (status === "provided") return evidence?.length ? undefined : "verification needs evidence if it is provided.";
      return reason?.trim() && !evidence?.length
        ? undefined
        : "verification needs a reason, and no evidence, if not_run.";
    },
  },
];

async function runOf(
  parts: Parts,
  row: Row,
  values: Values,
  ctx: ExtensionContext,
  isInTool: boolean,
): Promise<AgentRun> {
  const blank = row.needs.find((field) => !String(values[field] ?? "").trim());
  const problem = blank ? `${blank} is empty.` : row.check?.(values);
  if (problem) throw new Error(problem);
  const fields = Object.fromEntries(Object.keys(row.fields).map((field) => [field, values[field]]));
  const request = row.brief ? `${row.brief}\n${JSON.stringify(fields, null, 1)}` : String(values.prompt);
  const children = await Promise.all(
    fusionChildren(ctx).map((child, at) =>
      equip(parts, ctx, { ...child, ...LIMITS }, row.brief && at < CANDIDATES ? READ_ONLY_TOOLS : []),
    ),
  );
  const sources = (fields.sources ?? []) as Source[];
  if (sources.length > 0)
    await ensureMayFetch(
      parts,
      sources.map(({ url }) => url),
    );
  const [evaluator, merger] = children.splice(CANDIDATES) as [Child, Child];
  const fusion = {
    candidates: children,
    evaluator,
    merger,
    task: { conversation: row.brief ? [] : conversationOf(ctx, isInTool), request },
    sources,
    fetcher: [process.execPath, ...RUNTIME_FLAGS, join(packageRoot, "extension/pi/agents/pages/main.js")],
    product: row.product,
  };
  return { about: `${row.name}: ${fields.prompt ?? fields.objective}`, work: { fusion }, job: {} };
}

export const fusionTools: Tool<PiCall>[] = ROWS.map((row) => {
  const annotations = { ...READS, openWorldHint: true };
  return tool(
    { name: row.name, description: row.description, outputSchema: STARTED, annotations },
    row.fields,
    async (call: PiCall, values) =>
      launch(call, call.ctx, { ...(await runOf(call, row, values, call.ctx, true)), signal: call.signal }),
  );
});

export const fusionCommand = (parts: Parts): Command => ({
  description: "Have three models answer, and merge their answers",
  run: async (prompt, ctx) => {
    if (!prompt) throw new Error("Usage: /fusion <prompt>");
    if (parts.hub.unattended) {
      throw new Error("In print mode Pi would end before the answer. Ask the model to call fusion_reason instead.");
    }
    const run = await runOf(parts, REASON, { prompt }, ctx, false);
    parts.hub.pi.appendEntry(START, { format: FORMAT });
    return summaryOf(await launch(parts, ctx, { ...run, by: "person" }));
  },
});
