// `/bg-handoff` and `/bg-wait`.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { getAgentDir, VERSION } from "@earendil-works/pi-coding-agent";
import { MAX_TIMER_SECONDS, MAX_UNATTENDED_WAITS } from "../conversation/waits.ts";
import { findBinary } from "../engine/binary.js";
import { CHOICES } from "../engine/constants.ts";
import type { JsonValue, Settings } from "../engine/protocol.ts";
import { OVERRIDE, type Override } from "../session/ledger.ts";
import { FORMAT } from "../session/results.ts";
import { clock, messageOf } from "../text.ts";
import { inRange, type Services } from "../tools/operations.ts";
import { registerCommand } from "./shared.ts";

const MODES = CHOICES.mode;
const SWITCH = ["on", "off"];
/** No choices means a number of seconds. */
const SUBCOMMANDS = new Map<string, { field: keyof Settings; choices?: string[] }>([
  ["timeout", { field: "windowSeconds" }],
  ["task-timeout", { field: "taskTimeoutSeconds" }],
  ["policy", { field: "policy", choices: CHOICES.policy }],
  ["learn", { field: "learn", choices: SWITCH }],
  ["explicit-timeout", { field: "explicitTimeout", choices: CHOICES.explicitTimeout }],
  ["wait", { field: "wait", choices: SWITCH }],
]);
const FORMS = [...SUBCOMMANDS].map(([name, { choices }]) => `${name} ${choices?.join("|") ?? "<seconds>"}`);
const USAGE = `Usage: /bg-handoff status, doctor, ${MODES.join("|")}, ${FORMS.join(", ")}`;

export function registerSettingsCommands({ hub, waits }: Services): void {
  async function override(field: keyof Settings, value: JsonValue): Promise<string> {
    if (field === "wait" && value && !hub.greeting?.waitTools) {
      throw new Error("PI_BG_HANDOFF_WAIT has switched waiting off for this Pi.");
    }
    const settings = await hub.request("configure", { field, value });
    if (hub.greeting) hub.greeting.settings = settings;
    hub.pi.appendEntry<Override>(OVERRIDE, { format: FORMAT, field, value });
    if (!settings.wait) waits.cancel(hub.ledger.waits);
    hub.changed();
    return `${field} is ${value} for this session.`;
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

  function waitStatus(): string {
    const armed = hub.ledger.waits.map((wait) => {
      const { job, until, reason } = wait;
      const what = job ? `${job.id}${until ? ` until ${until}` : ""}` : `timer${reason ? ` (${reason})` : ""}`;
      return `${what}: ${clock(waits.remainingMs(wait))} left`;
    });
    const remaining = Math.max(0, MAX_UNATTENDED_WAITS - hub.ledger.ranOut);
    const state = `Waiting is ${hub.settings.wait ? "on" : "off"}; ${remaining} of ${MAX_UNATTENDED_WAITS} unattended waits remain.`;
    return [state, ...(armed.length > 0 ? armed : ["No wait is armed."])].join("\n");
  }

  registerCommand(hub, "bg-handoff", {
    description: "Show bg-handoff's settings, change one for this session, or check this machine",
    worksWhenOff: (args) => args === "doctor",
    completions: (typed) => {
      const [name = "", value] = typed.split(" ");
      if (value !== undefined) return SUBCOMMANDS.get(name)?.choices?.map((choice) => [`${name} ${choice}`]) ?? [];
      return ["status", "doctor", ...MODES, ...[...SUBCOMMANDS.keys()].map((subcommand) => `${subcommand} `)].map(
        (word) => [word],
      );
    },
    run: (args) => {
      if (args === "" || args === "status") return status();
      if (args === "doctor") return doctor();
      if (MODES.includes(args)) return override("mode", args);
      const [name = "", value, extra] = args.split(/\s+/);
      const { field, choices } = SUBCOMMANDS.get(name) ?? {};
      if (!field || !value || extra || (choices && !choices.includes(value))) throw new Error(USAGE);
      if (choices) return override(field, choices === SWITCH ? value === "on" : value);
      return override(field, Number.isFinite(Number(value)) ? Number(value) : value);
    },
  });

  registerCommand(hub, "bg-wait", {
    description: "Wake the agent in N seconds, show armed waits, or switch waiting on or off",
    completions: () => ["status", ...SWITCH].map((word) => [word]),
    run: (args) => {
      if (args === "" || args === "status") return waitStatus();
      if (SWITCH.includes(args)) return override("wait", args === "on");
      const [, number, reason] = /^(\d+(?:\.\d+)?)s?(?:\s+(.*))?$/s.exec(args) ?? [];
      if (!number) throw new Error("Usage: /bg-wait <seconds> [reason], or /bg-wait status|on|off");
      if (!hub.settings.wait) throw new Error("Waiting is off. /bg-wait on switches it on.");
      const seconds = inRange("seconds", Number(number), 1, MAX_TIMER_SECONDS);
      waits.arm({ seconds, reason });
      return `The agent will be woken in ${clock(seconds * 1000)}.`;
    },
  });
}
