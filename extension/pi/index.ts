import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Waits } from "../conversation/waits.ts";
import { controlsOf } from "../person/controls.ts";
import { registerBus } from "./bus.ts";
import { registerJobCommands } from "./commands/jobs.ts";
import { registerSettingsCommand } from "./commands/settings.ts";
import { registerWaitCommand } from "./commands/wait.ts";
import { followCalls } from "./conversation/calls.ts";
import { registerCourier } from "./conversation/courier.ts";
import { registerGuidance } from "./conversation/guidance.ts";
import { Receipts } from "./conversation/receipts.ts";
import { PiHub } from "./hub/hub.ts";
import { registerStartup } from "./hub/startup.ts";
import { Bash } from "./tools/bash.ts";
import { registerTools } from "./tools/register.ts";
import { registerUserBash } from "./tools/user-bash.ts";
import { announceCrashes, announceProblems, announceQuit } from "./ui/announcements.ts";
import { registerDock } from "./ui/dock.ts";
import { registerFooter } from "./ui/footer.ts";
import { registerNoticeRows } from "./ui/rows.ts";

export default function bgHandoff(pi: ExtensionAPI): void {
  const hub = new PiHub(pi);
  // Handlers run in the order of their registration, so the hub starts first and shuts down last.
  registerStartup(hub);
  hub.onOpen(({ ctx }) => announceProblems(hub, ctx));

  const receipts = new Receipts(hub);
  const order = followCalls(hub);
  const parts = { hub, receipts, order, bash: new Bash(hub, receipts, order), waits: new Waits(hub) };
  const controls = controlsOf(hub, parts.bash);
  registerTools(parts, async () =>
    hub.greeting?.features.length ? (await import("./agents/index.ts")).switchOn(parts, hub.greeting.features) : [],
  );
  registerUserBash(parts);
  registerGuidance(hub, () => !parts.bash.refusal());
  registerCourier(hub, parts.waits);
  registerJobCommands(parts, controls);
  registerSettingsCommand(parts);
  registerWaitCommand(parts);
  registerFooter(hub, parts.waits, controls);
  registerDock(hub);
  registerNoticeRows(pi);
  announceCrashes(hub);
  registerBus(parts);

  pi.on("session_shutdown", ({ reason }, ctx) => {
    if (reason === "quit") announceQuit(hub, ctx);
    return hub.shutDown(reason, ctx);
  });
}
