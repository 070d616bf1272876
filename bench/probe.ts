// Loaded into each measured Pi. It times tool calls from inside, and the log view's frames.
import { appendFileSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function probe(pi: ExtensionAPI): void {
  const report = (value: object): void => appendFileSync("probe.jsonl", `${JSON.stringify(value)}\n`);
  const started = new Map<string, number>();
  const times: number[] = [];
  pi.on("tool_call", ({ toolCallId }) => void started.set(toolCallId, performance.now()));
  // A `tool_result` hook would count as a redactor.
  pi.on("tool_execution_end", ({ toolCallId }) => {
    times.push(performance.now() - (started.get(toolCallId) ?? Number.NaN));
  });
  pi.registerCommand("times", { handler: async (_args, ctx) => ctx.ui.notify(JSON.stringify(times.splice(0))) });

  pi.registerCommand("frames", {
    handler: async (id, ctx) => {
      const [{ PiHub }, { Popup }, { LogView }] = await Promise.all([
        import("../extension/pi/hub/hub.ts"),
        import("../extension/pi/ui/popup.ts"),
        import("../extension/pi/ui/log-view.ts"),
      ]);
      const hub = new PiHub(pi);
      hub.enter({ reason: "startup" }, ctx);
      await hub.ready();
      await ctx.ui.custom<void>(async (tui, theme, _keys, done) => {
        const [opens, frames] = [[] as number[], [] as number[]];
        for (let round = 0; round < 30; round++) {
          const opened = performance.now();
          const offscreen = { terminal: tui.terminal, requestRender() {} } as typeof tui;
          const popup = new Popup({ hub }, offscreen, theme, () => {});
          popup.open(new LogView(popup, [hub.jobs.get(id)]));
          const fetched = (): Promise<void> =>
            new Promise((resolve) => {
              offscreen.requestRender = () => resolve();
              popup.render(200);
            });
          await fetched();
          popup.render(200);
          opens.push(performance.now() - opened);
          // A page that has not been drawn before, so that no cache helps.
          popup.handleInput("g");
          for (let page = 0; page <= round; page++) popup.handleInput(" ");
          await fetched();
          const drawn = performance.now();
          popup.render(200);
          frames.push(performance.now() - drawn);
          popup.dispose();
        }

        report({ id, opens, frames });
        setImmediate(done);
        return { render: () => [], invalidate() {} };
      });
      await hub.shutDown("quit");
    },
  });
}
