// `/bg-wait`.
import { MAX_TIMER_SECONDS, MAX_UNATTENDED_WAITS } from "../../conversation/waits.ts";
import type { Wait } from "../../session/ledger.ts";
import { clock } from "../../text.ts";
import { inRange } from "../../tools/operations.ts";
import type { Parts } from "../tools/parts.ts";
import { overrideSetting } from "./settings.ts";
import { findJob, registerCommand } from "./shared.ts";

const USAGE = "Usage: /bg-wait <seconds> [reason], /bg-wait cancel [job|timer|all], or /bg-wait status|on|off";

export function registerWaitCommand(parts: Parts): void {
  const { hub, waits } = parts;

  /** Its job's id, or `timer`, `timer2` and so on. */
  function nameOf(wait: Wait): string {
    const place = hub.ledger.waits.filter((other) => !other.job).indexOf(wait);
    return wait.job?.id ?? `timer${place > 0 ? place + 1 : ""}`;
  }

  function status(): string {
    const armed = hub.ledger.waits.map((wait) => {
      const about = wait.job ? wait.until && ` until ${wait.until}` : wait.reason && ` (${wait.reason})`;
      return `${nameOf(wait)}${about ?? ""}: ${clock(waits.remainingMs(wait))} left`;
    });
    const remaining = Math.max(0, MAX_UNATTENDED_WAITS - hub.ledger.ranOut);
    const state = `Waiting is ${hub.settings.wait ? "on" : "off"}; ${remaining} of ${MAX_UNATTENDED_WAITS} unattended waits remain.`;
    return [state, ...(armed.length > 0 ? armed : ["No wait is armed."])].join("\n");
  }

  async function cancel(asked: string): Promise<string> {
    const armed = hub.ledger.waits;
    if (armed.length === 0) return "No wait is armed.";
    const isAll = asked === "all" || (!asked && armed.length === 1);
    const name = isAll || !asked || asked.startsWith("timer") ? asked : (await findJob(hub, asked, USAGE)).id;
    const chosen = armed.filter((wait) => isAll || nameOf(wait) === name);
    if (chosen.length === 0) throw new Error(`Say which wait to cancel: ${armed.map(nameOf).join(", ")} or all.`);
    const names = chosen.map(nameOf).join(", ");
    waits.cancel(chosen);
    return `Cancelled the wait for ${names}.`;
  }

  registerCommand(hub, "bg-wait", {
    description: "Wake the agent in N seconds, show or cancel armed waits, or switch waiting on or off",
    completions: (typed) => {
      const cancels = [...hub.ledger.waits.map(nameOf), "all"].map((name) => `cancel ${name}`);
      return (typed.startsWith("cancel ") ? cancels : ["status", "cancel", "on", "off"]).map((words) => [words]);
    },
    run: (args) => {
      if (args === "" || args === "status") return status();
      if (args === "on" || args === "off") return overrideSetting(parts, "wait", args === "on");
      if (/^cancel(\s|$)/.test(args)) return cancel(args.slice("cancel".length).trim());
      const [, number, reason] = /^(\d+(?:\.\d+)?)s?(?:\s+(.*))?$/s.exec(args) ?? [];
      if (!number) throw new Error(USAGE);
      if (!hub.settings.wait) throw new Error("Waiting is off. /bg-wait on switches it on.");
      const seconds = inRange("seconds", Number(number), 1, MAX_TIMER_SECONDS);
      waits.arm({ seconds, reason });
      return `The agent will be woken in ${clock(seconds * 1000)}.`;
    },
  });
}
