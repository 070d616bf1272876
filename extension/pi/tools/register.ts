import { join } from "node:path";
import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import { packageRoot } from "../../engine/binary.js";
import { ensureUnchanged } from "../../tools/arguments.ts";
import { PROFILES, type Tool } from "../../tools/profiles.ts";
import type { Shell } from "../../tools/shell.ts";
import { say } from "../hub/hub.ts";
import { toolRenderers } from "../ui/rows.ts";
import { shellSetup } from "./builtin.ts";
import type { Parts, PiCall } from "./parts.ts";

/** `optionalTools` are those that a feature adds to any profile. */
export function registerTools(parts: Parts, optionalTools: () => Promise<Tool<PiCall>[]>): void {
  const { hub, bash, receipts, order } = parts;
  const { pi } = hub;
  let registered: Tool<PiCall>[] | undefined;

  hub.vocabulary = () => {
    const active = pi.getActiveTools();
    const usable = (registered ?? []).filter((tool) => active.includes(tool.name));
    return Object.assign({}, ...usable.filter((tool) => !tool.isWait || hub.settings.wait).map((tool) => tool.roles));
  };

  order.roleOf = (name) => {
    const tool = registered?.find((other) => other.name === name);
    return tool && (tool.isStart ? "start" : "ours");
  };

  function register({
    name,
    description,
    parameters,
    outputSchema,
    annotations,
    defaultActive,
    repair,
    roles,
    act,
  }: Tool<PiCall>): void {
    pi.registerTool({
      ...{ name, description, annotations, defaultActive },
      outputSchema: outputSchema as ToolDefinition["outputSchema"],
      parameters: parameters as ToolDefinition["parameters"],
      ...toolRenderers(name, hub),
      label: name,
      prepareLoadout: bash.wrapOther,
      ...(repair && { prepareArguments: (args) => repair({ ...(args as object) }) }),
      execute: async (id, args, signal, _onUpdate, ctx) => {
        await order.turnOf(id, signal);
        // A mode that switches `bash` off expects that nothing runs any more.
        const hasBash = ctx.tools.some((tool) => tool.name === "bash");
        if (roles?.input && !hasBash) throw new Error("Nothing was typed, since bash is switched off.");
        ensureUnchanged(Object(args), (name) => hub.origins.writtenIn(id, name));
        const result = await hub.withGates(async (gates) => {
          const shell: Shell = {
            isOurs: bash.isOurs,
            setup: () => shellSetup(pi),
            objectionTo: async (question) => (hasBash ? gates.objectionTo(question) : "bash is switched off."),
            startJob: async (input, job) => {
              await gates.end();
              return bash.startJob(id, input, { job, onStart: (started) => gates.noteStart(started) }, ctx);
            },
          };
          return act({ ...parts, shell, id, ctx, signal }, args as never);
        });
        return receipts.issue(id, result);
      },
    });
  }

  // A reload redraws the transcript before the tools are back.
  const names = new Set(Object.values(PROFILES).flatMap((profile) => profile.tools.map((tool) => tool.name)));
  pi.registerToolRenderer?.((name, next) => next() ?? (names.has(name) ? toolRenderers(name, hub) : undefined));

  // Registering at load would stop Pi over a conflict, and in `session_start` could displace a sandbox.
  hub.onReady(async ({ ctx }) => {
    const [profile, optional] = [PROFILES[hub.settings.profile], await optionalTools()];
    bash.claim(ctx.cwd, profile);
    const owners = new Map(pi.getAllTools().map((tool) => [tool.name, tool.sourceInfo.path]));
    const own = profile.tools.filter((tool) => bash.exists && (!tool.isWait || hub.greeting?.waitTools));
    const wanted = [...own, ...optional];
    const taken = wanted.map((tool) => tool.name).filter((name) => owners.has(name));
    registered = wanted.filter((tool) => !owners.has(tool.name));
    // Another extension may have switched `bash` off by now, and would not expect ways to run commands to appear.
    const isOff = (tool: Tool<PiCall>): boolean => own.includes(tool as Tool) && !pi.getActiveTools().includes("bash");
    for (const tool of registered) register(isOff(tool) ? { ...tool, defaultActive: false } : tool);

    if (registered.some((tool) => tool.name === "bg_run")) hub.hasRival = () => false;
    const rivals = [...new Set(taken.map((name) => owners.get(name)))].join(", ");
    const conflict = taken.length > 0 && `${rivals} already has ${taken.join(", ")}. Remove it to use bg-handoff's.`;
    const warning = [bash.exists && bash.refusal(), conflict].filter(Boolean).join(" ");
    if (warning) say(ctx, warning, "warning");
  });

  pi.on("resources_discover", () => {
    if (hub.unavailable || (registered ? bash.refusal() : !bash.exists)) return undefined;
    // An engine that starts late has the default profile.
    const { skill } = PROFILES[hub.greeting?.settings.profile ?? "bg-handoff"];
    return { skillPaths: [join(packageRoot, "skills", skill, "SKILL.md")] };
  });
}
