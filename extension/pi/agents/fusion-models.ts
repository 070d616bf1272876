// The five models of a fusion, their file, and `/fusion-models`.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../../text.ts";
import type { Command } from "../commands/shared.ts";
import { childOn } from "./launch.ts";
import type { Child } from "./plan.ts";

const SCHEMA = "pi-background-tasks.fusion-models.v1";
const CURRENT = "$current";
const ROLES = ["candidate 1", "candidate 2", "candidate 3", "evaluator", "merger"];
const USAGE = `Usage: /fusion-models [status], or five models for the candidates, the evaluator and the merger, each provider/model or ${CURRENT}`;

const path = (): string => join(getAgentDir(), "fusion-models.json");

/** In the order of `ROLES`. */
function read(): string[] {
  if (!existsSync(path())) return ROLES.map(() => CURRENT);
  try {
    const file = JSON.parse(new TextDecoder().decode(readFileSync(path())));
    const { schema_version, candidates = [CURRENT, CURRENT, CURRENT], evaluator = CURRENT, merger = CURRENT } = file;
    if (schema_version !== SCHEMA) throw new Error(`schema_version must be ${SCHEMA}`);
    const names = [...(Array.isArray(candidates) ? candidates : []), evaluator, merger];
    if (names.length === ROLES.length && names.every((name) => typeof name === "string")) return names;
    throw new Error("it must name three candidates, an evaluator and a merger");
  } catch (error) {
    throw new Error(`${path()} can't be used: ${messageOf(error)}.`);
  }
}

/** A model's own id may hold slashes. */
function childNamed(ctx: ExtensionContext, name: string): Child {
  const [provider = "", ...id] = name.trim().split("/");
  return childOn(ctx, name === CURRENT ? undefined : { provider, model: id.join("/") });
}

export const fusionChildren = (ctx: ExtensionContext): Child[] => read().map((name) => childNamed(ctx, name));

async function choose(ctx: ExtensionContext): Promise<string[] | undefined> {
  const known = [CURRENT, ...ctx.modelRegistry.getAvailable().map(({ provider, id }) => `${provider}/${id}`)];
  const chosen: string[] = [];
  for (const [at, present] of read().entries()) {
    const name = await ctx.ui.select(`Fusion's ${ROLES[at]}`, [...new Set([present, ...known])]);
    if (!name) return undefined;
    chosen.push(name);
  }
  return chosen;
}

export const fusionModelsCommand: Command = {
  description: "Choose the five models of a fusion",
  run: async (args, ctx) => {
    const names = args && args !== "status" ? args.split(/\s+/) : !args && ctx.hasUI && (await choose(ctx));
    if (names) {
      if (names.length !== ROLES.length) throw new Error(USAGE);
      for (const name of names) childNamed(ctx, name);
      const file = { schema_version: SCHEMA, candidates: names.slice(0, 3), evaluator: names[3], merger: names[4] };
      writeFileSync(path(), `${JSON.stringify(file, null, 2)}\n`);
    }
    return read()
      .map((name, at) => `${ROLES[at]}: ${name}`)
      .join("\n");
  },
};
