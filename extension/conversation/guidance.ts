// What the model is told without being asked: how handoffs work, and after a compaction, which jobs run.
import type { Hub } from "../hub/hub.ts";
import { GUIDANCE, REMINDER } from "../session/ledger.ts";
import { FORMAT } from "../session/results.ts";

export function registerGuidance(hub: Hub, ownsBash: () => boolean): void {
  const { pi } = hub;
  let known: { basis: string; text: string | null } | undefined;

  /** Every wake passes here, so the engine is asked only when its answer could differ. */
  async function guidance(): Promise<string | null> {
    const basis = JSON.stringify([hub.settings, hub.vocabulary()]);
    if (known?.basis !== basis) known = { basis, text: await hub.request("guidance", {}) };
    return known.text;
  }

  // The project may have declared other services since.
  pi.on("input", () => {
    known = undefined;
  });
  pi.on("before_agent_start", async (_event, ctx) => {
    if (!hub.ctx || !ownsBash() || !pi.getActiveTools().includes("bash")) return undefined;
    const content = await guidance().catch(() => null);
    const present = ctx.sessionManager
      .buildContextEntries()
      .findLast((entry) => entry.type === "custom_message" && entry.customType === GUIDANCE);
    if (!content || (present?.type === "custom_message" && present.content === content)) return undefined;
    return { message: { customType: GUIDANCE, content, display: false } };
  });

  // Frozen here, so that later requests keep their cached prefix.
  pi.on("session_compact", () =>
    hub.safely(async () => {
      const jobs = hub.jobList().filter((job) => !job.hidden && hub.ledger.anchors.has(job.anchor ?? ""));
      const text = await hub.request("reminder", { jobs: jobs.map((job) => job.id) });
      if (text) pi.appendEntry(REMINDER, { format: FORMAT, text });
    }),
  );

  pi.on("context", ({ messages }) => {
    const at = messages.findLastIndex((message) => message.role === "compactionSummary");
    const content = at >= 0 && hub.ctx ? hub.ledger.reminder : undefined;
    if (!content) return undefined;
    const timestamp = messages[at]?.timestamp ?? 0;
    const reminder = { role: "custom" as const, customType: REMINDER, content, display: false, timestamp };
    return { messages: messages.toSpliced(at + 1, 0, reminder) };
  });
}
