// What `extraPiArgs` may hold. Pi's own parser reads them, and a flag that isn't known to be harmless is refused.
import { parseArgs } from "@earendil-works/pi-coding-agent";
import type { Parts } from "../tools/parts.ts";
import { toolsFor } from "./guard.ts";

const USUAL_TOOLS = ["read", "bash", "edit", "write"];
/** By the parser's names for them. */
const FLAGS: Record<string, string> = {
  tools: "--tools",
  excludeTools: "--exclude-tools",
  extensions: "--extension",
  noExtensions: "--no-extensions",
  noMcp: "--no-mcp",
  noSkills: "--no-skills",
  noPromptTemplates: "--no-prompt-templates",
  noThemes: "--no-themes",
  noContextFiles: "--no-context-files",
  offline: "--offline",
  verbose: "--verbose",
};

/** The tools that these arguments ask for. It fails if they may not be passed on. */
export function toolsAskedBy(parts: Parts, words: string[]): string[] {
  const [parsed, always] = [parseArgs(words), parseArgs([])];
  const { messages, fileArgs, unknownFlags, diagnostics, tools, extensions } = parsed;
  if (messages.length + fileArgs.length > 0) throw new Error("extraPiArgs may not add words or files to the prompt.");
  if (unknownFlags.size + diagnostics.length > 0 || Object.keys(parsed).some((key) => !(key in always || key in FLAGS)))
    throw new Error(`extraPiArgs may hold only ${Object.values(FLAGS).join(", ")}, with their values after a space.`);
  const { gates, redacts } = parts.hub.hooks ?? {};
  if (extensions && (gates || redacts || !toolsFor(parts, USUAL_TOOLS).includes("bash")))
    throw new Error("extraPiArgs may load an extension only where you have bash, with no gate or redactor before it.");
  const lacked = tools?.find((name) => !toolsFor(parts, tools).includes(name));
  if (lacked) throw new Error(`extraPiArgs may name only those of Pi's own tools that you have, and not ${lacked}.`);
  return tools ?? USUAL_TOOLS;
}
