// Follows the calls of the model's messages.
import { Edits } from "../../conversation/edits.ts";
import { Order } from "../../tools/order.ts";
import type { PiHub } from "../hub/hub.ts";

export function followCalls(hub: PiHub): Order {
  const [{ pi }, edits, order] = [hub, new Edits(hub), new Order(hub)];
  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant") order.begin(message.content.filter((block) => block.type === "toolCall"));
  });
  pi.on("tool_execution_start", ({ toolCallId, toolName, args }, { cwd }) =>
    edits.before(toolCallId, toolName, args, cwd),
  );
  pi.on("tool_execution_end", async ({ toolCallId, isError }) => {
    // The engine must know of an edit before the calls that follow it get their turn.
    await edits.after(toolCallId, isError);
    order.batch.finish(toolCallId);
  });
  return order;
}
