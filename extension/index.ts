import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerBus } from "./bus.ts";
import { controlsOf } from "./commands/controls.ts";
import { registerJobCommands } from "./commands/jobs.ts";
import { registerSettingsCommand } from "./commands/settings.ts";
import { registerWaitCommand } from "./commands/wait.ts";
import { registerCourier } from "./conversation/courier.ts";
import { registerEdits } from "./conversation/edits.ts";
import { registerGuidance } from "./conversation/guidance.ts";
import { Receipts } from "./conversation/receipts.ts";
import { Waits } from "./conversation/waits.ts";
import { Hub } from "./hub/hub.ts";
import { registerStartup } from "./hub/startup.ts";
import { Bash } from "./tools/bash.ts";
import { Order } from "./tools/order.ts";
import { registerTools } from "./tools/register.ts";
import { registerUserBash } from "./tools/user-bash.ts";
import { announceCrashes, announceProblems, announceQuit } from "./ui/announcements.ts";
import { registerDock } from "./ui/dock.ts";
import { registerFooter } from "./ui/footer.ts";
import { registerNoticeRows } from "./ui/rows.ts";

export default function bgHandoff(pi: ExtensionAPI): void {
  const hub = new Hub(pi);
  // Handlers run in the order of their registration, so the hub starts first and shuts down last.
  registerStartup(hub);
  hub.onOpen(({ ctx }) => announceProblems(hub, ctx));

  const receipts = new Receipts(hub);
  // The engine must know of an edit before the calls that follow it get their turn.
  registerEdits(hub);
  const order = new Order(hub);
  const services = { hub, receipts, order, bash: new Bash(hub, receipts, order), waits: new Waits(hub) };
  const controls = controlsOf(services);
  registerTools(services, async () =>
    hub.greeting?.features.length ? (await import("./agents/index.ts")).switchOn(services, hub.greeting.features) : [],
  );
  registerUserBash(services);
  registerGuidance(hub, () => !services.bash.refusal());
  registerCourier(hub, services.waits);
  registerJobCommands(services, controls);
  registerSettingsCommand(services);
  registerWaitCommand(services);
  registerFooter(hub, services.waits, controls);
  registerDock(hub);
  registerNoticeRows(pi);
  announceCrashes(hub);
  registerBus(services);

  pi.on("session_shutdown", ({ reason }, ctx) => {
    if (reason === "quit") announceQuit(hub, ctx);
    return hub.shutDown(reason, ctx);
  });
}
