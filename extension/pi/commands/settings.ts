// `/bg-handoff`.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { getAgentDir, VERSION } from "@earendil-works/pi-coding-agent";
import { findBinary } from "../../engine/binary.js";
import { CHOICES } from "../../engine/constants.ts";
import type { JsonValue, Settings } from "../../engine/protocol.ts";
import { OVERRIDE, type Override } from "../../session/ledger.ts";
import { FORMAT } from "../../session/results.ts";
import { messageOf } from "../../text.ts";
import type { Parts } from "../tools/parts.ts";
import { registerCommand } from "./shared.ts";

type Field = keyof Settings;

const MODES = CHOICES.mode;
const ALIASES = new Map<string, Field>([
  ["timeout", "windowSeconds"],
  ["task-timeout", "taskTimeoutSeconds"],
  ["explicit-timeout", "explicitTimeout"],
]);
const USAGE = `Usage: /bg-handoff status, doctor, ${MODES.join("|")}, or <field> <value> for a field of the config file`;

export async function overrideSetting({ hub, waits }: Parts, field: Field, value: JsonValue): Promise<string> {
  if (field === "profile") throw new Error("The profile is set in the config file, and applies after /reload.");
  if (field === "wait" && value && !hub.greeting?.waitTools) {
    throw new Error("PI_BG_HANDOFF_WAIT has switched waiting off for this Pi.");
  }
  const settings = await hub.request("configure", { field, value });
  if (hub.greeting) hub.greeting.settings = settings;
  hub.pi.appendEntry<Override>(OVERRIDE, { format: FORMAT, field, value });
  if (!settings.wait) waits.cancel(hub.ledger.waits);
  hub.changed();
  return `${field} is ${shown(settings[field])} for this session.`;
}

const shown = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** As in the config file, but a word needs no quotes, and a switch may be on or off. */
function valueFrom(text: string, present: unknown): JsonValue {
  if (typeof present === "boolean" && (text === "on" || text === "off")) return text === "on";
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export function registerSettingsCommand(parts: Parts): void {
  const { hub } = parts;
  const fields = (): Field[] => Object.keys(hub.greeting?.settings ?? {}) as Field[];
  const fieldOf = (name: string): Field | undefined =>
    ALIASES.get(name) ?? fields().find((field) => field.toLowerCase() === name.toLowerCase());

  function valuesOf(field: Field | undefined): string[] {
    if (!field) return [];
    return typeof hub.settings[field] === "boolean" ? ["on", "off"] : (CHOICES[field as keyof typeof CHOICES] ?? []);
  }

  function status(): string {
    const { profile, mode, windowSeconds, graceSeconds, taskTimeoutSeconds, policy, learn, explicitTimeout, wait } =
      hub.settings;
    const onOff = (value: boolean): string => (value ? "on" : "off");
    return [
      `bg-handoff: mode ${mode}, profile ${profile}, policy ${policy}`,
      `window ${windowSeconds}s, grace ${graceSeconds}s, task timeout ${taskTimeoutSeconds ? `${taskTimeoutSeconds}s` : "none"}`,
      `learn ${onOff(learn)}, explicit timeout ${explicitTimeout}, wait ${onOff(wait)}`,
      `config: ${hub.greeting?.configPath}`,
      ...(hub.greeting?.configProblems ?? []).map((problem) => `ignored: ${problem}`),
    ].join("\n");
  }

  async function doctor(): Promise<string> {
    const runtime = process.versions.bun ? `Bun ${process.versions.bun}` : `Node ${process.versions.node}`;
    const report = await promisify(execFile)(findBinary(), ["doctor"], {
      env: { ...process.env, PI_CODING_AGENT_DIR: getAgentDir() },
    }).then(
      ({ stdout }) => stdout,
      // It exits with 1 if a trial fails.
      (error) => error.stdout || messageOf(error),
    );
    return [`Pi ${VERSION} on ${runtime}`, hub.unavailable, report.trimEnd()].filter(Boolean).join("\n");
  }

  registerCommand(hub, "bg-handoff", {
    description: "Show bg-handoff's settings, change one for this session, or check this machine",
    worksWhenOff: (args) => args === "doctor",
    completions: (typed) => {
      const [name = "", value] = typed.split(" ");
      if (value !== undefined) return valuesOf(fieldOf(name)).map((choice) => [`${name} ${choice}`]);
      const names = [...ALIASES.keys(), ...fields().filter((field) => field !== "profile")];
      return ["status", "doctor", ...MODES, ...names.map((word) => `${word} `)].map((word) => [word]);
    },
    run: (args) => {
      if (args === "" || args === "status") return status();
      if (args === "doctor") return doctor();
      if (MODES.includes(args)) return overrideSetting(parts, "mode", args);
      const [name = ""] = args.split(/\s/, 1);
      const [field, value] = [fieldOf(name), args.slice(name.length).trim()];
      if (!field) throw new Error(`${USAGE}: ${fields().join(", ")}.`);
      if (!value) return `${field} is ${shown(hub.settings[field])}.`;
      return overrideSetting(parts, field, valueFrom(value, hub.settings[field]));
    },
  });
}
