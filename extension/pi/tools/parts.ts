// What the parts of the Pi adapter are given.
import type { ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import type { Waits } from "../../conversation/waits.ts";
import type { Call } from "../../tools/operations.ts";
import type { Order } from "../../tools/order.ts";
import type { Receipts } from "../conversation/receipts.ts";
import type { PiHub } from "../hub/hub.ts";
import type { Bash } from "./bash.ts";

export interface Parts {
  hub: PiHub;
  bash: Bash;
  waits: Waits;
  receipts: Receipts;
  order: Order;
}

export type PiCall = Omit<Call, "hub"> & Parts & { ctx: ExtensionToolContext };
