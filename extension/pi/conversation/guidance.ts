// Puts the guidance, and the reminder after a compaction, into Pi's context.
import { Guidance } from "../../conversation/guidance.ts";
import { GUIDANCE, REMINDER } from "../../session/ledger.ts";
import type { PiHub } from "../hub/hub.ts";

export function registerGuidance(hub: PiHub, ownsBash: () => boolean): void {
  const { pi } = hub;
  const guidance = new Guidance(hub);

  pi.on("input", () => guidance.forget());
  pi.on("before_agent_start", async (_event, ctx) => {
    if (!hub.ctx || !ownsBash() || !pi.getActiveTools().includes("bash")) return undefined;
    const content = await guidance.text().catch(() => null);
    const present = ctx.sessionManager
      .buildContextEntries()
      .findLast((entry) => entry.type === "custom_message" && entry.customType === GUIDANCE);
    if (!content || (present?.type === "custom_message" && present.content === content)) return undefined;
    return { message: { customType: GUIDANCE, content, display: false } };
  });

  pi.on("session_compact", () => hub.safely(() => guidance.remind()));

  pi.on("context", ({ messages }) => {
    const at = messages.findLastIndex((message) => message.role === "compactionSummary");
    const content = at >= 0 && hub.ctx ? hub.ledger.reminder : undefined;
    if (!content) return undefined;
    const timestamp = messages[at]?.timestamp ?? 0;
    const reminder = { role: "custom" as const, customType: REMINDER, content, display: false, timestamp };
    return { messages: messages.toSpliced(at + 1, 0, reminder) };
  });
}
