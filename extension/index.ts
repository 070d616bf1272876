import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerJobCommands } from "./commands/jobs.ts";
import { registerSettingsCommands } from "./commands/settings.ts";
import { registerCourier } from "./conversation/courier.ts";
import { registerGuidance } from "./conversation/guidance.ts";
import { Receipts } from "./conversation/receipts.ts";
import { Waits } from "./conversation/waits.ts";
import { Hub, say } from "./hub/hub.ts";
import { isLive } from "./text.ts";
import { Bash } from "./tools/bash.ts";
import { Order } from "./tools/order.ts";
import { registerTools } from "./tools/register.ts";
import { registerFooter } from "./ui/footer.ts";
import { registerNoticeRows } from "./ui/rows.ts";

export default function bgHandoff(pi: ExtensionAPI): void {
  const hub = new Hub(pi);
  // Handlers run in the order of their registration, so the hub starts first and shuts down last.
  pi.on("session_start", async (event, ctx) => {
    const isFirst = !hub.greeting;
    await hub.start(event, ctx);
    if (!isFirst || !hub.greeting) return;
    const { configPath, configProblems, storeWarnings, systemWarning } = hub.greeting;
    const warn = (subject: string, problems: string[]): void => {
      const more = problems.length > 20 ? [`and ${problems.length - 20} more`] : [];
      if (problems.length > 0) say(ctx, [subject, ...problems.slice(0, 20), ...more].join("\n  "), "warning");
    };
    warn(`bg-handoff ignores these settings (${configPath}):`, configProblems);
    warn("bg-handoff cannot read some stored jobs:", storeWarnings);
    if (systemWarning) say(ctx, systemWarning, "warning");
  });

  const receipts = new Receipts(hub);
  const order = new Order(hub);
  const services = { hub, receipts, order, bash: new Bash(hub, receipts, order), waits: new Waits(hub) };
  registerTools(services);
  registerCourier(hub, services.waits);
  registerGuidance(hub, () => !services.bash.refusal());
  registerJobCommands(services);
  registerSettingsCommands(services);
  registerFooter(hub, services.waits);
  registerNoticeRows(pi);

  pi.on("session_shutdown", ({ reason }, ctx) => {
    const cutShort = hub.jobList().filter((job) => isLive(job) && job.ours && !job.detached);
    if (hub.unattended && !hub.isSubAgent && reason === "quit") {
      for (const job of cutShort) say(ctx, `bg-handoff: stopping ${job.id} with Pi: ${job.label}`);
    }
    return hub.shutDown(reason, ctx);
  });
}
