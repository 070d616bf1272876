// `/bg up`, `/bg down` and `/bg save`.
import type { PiHub } from "../hub/hub.ts";
import type { Controls } from "../ui/screen.ts";
import type { Command } from "./shared.ts";

const namesIn = (args: string): string[] => args.split(/[\s,]+/).filter(Boolean);

export function serviceVerbs(hub: PiHub, controls: Controls): Record<string, Command> {
  /** The names typed so far, each time with one more. */
  async function completions(typed: string): Promise<[string][]> {
    const [given, names] = [typed.replace(/\S*$/, ""), await hub.request("services", {}).catch(() => [])];
    return names.filter((name) => !namesIn(given).includes(name)).map((name) => [given + name]);
  }

  return {
    up: {
      description: "Start the project's services, or these",
      completions,
      run: async (args, ctx) => {
        await controls.startServices(namesIn(args), false, ctx);
        const reply = await hub.request("awaitUp", { names: namesIn(args) }, { forPerson: true });
        if (reply.isNews) throw new Error(`${reply.summary}\n${reply.telling.text}`);
        return reply.telling.text;
      },
    },
    down: {
      description: "Stop the project's services, or these",
      completions,
      run: (args) => hub.request("down", { names: namesIn(args) }, { forPerson: true }),
    },
    save: {
      description: "Write the running services into the project's file",
      run: () => hub.request("save", {}, { forPerson: true }),
    },
  };
}
