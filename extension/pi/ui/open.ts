// Opens the popup. This file and those that it imports load only then.
import type { JobView } from "../../engine/protocol.ts";
import type { PiHub } from "../hub/hub.ts";
import { LogView } from "./log-view.ts";
import { Manager } from "./manager.ts";
import { Popup } from "./popup.ts";

const open = new WeakSet<PiHub>();

export async function openPopup(desk: Pick<Popup, "hub" | "ctx" | "controls">, logs?: JobView[]): Promise<void> {
  if (open.has(desk.hub)) return;
  open.add(desk.hub);
  const first = (popup: Popup): Popup => popup.open(logs ? new LogView(popup, logs) : new Manager(popup));
  const options = { overlay: true, overlayOptions: { width: "100%", anchor: "bottom-center" } } as const;
  await desk.ctx.ui
    .custom<void>((tui, theme, _keys, done) => first(new Popup(desk, tui, theme, done)), options)
    .finally(() => open.delete(desk.hub));
}
