// What bg-handoff costs in OpenCode.
import { OpenCode, plugin, shell } from "../tests/support/opencode.ts";
import { PACKAGE, World } from "../tests/support/world.ts";
import { compare, median, race, row } from "./measure.ts";

const CALLS = 20;
/** Loaded last, it times a call from the hook before it to the hook after it, and so with ours after it. */
const PROBE = `const { appendFileSync } = await import("node:fs");
let began;
await ctx.tool.hook("execute.before", () => void (began = performance.now()));
await ctx.tool.hook("execute.after", () => appendFileSync("times", performance.now() - began + "\\n"));`;

export async function opencode(): Promise<void> {
  const worlds = [await World.create(), await World.create()];
  try {
    const timers = async (world: World, plugins: string[]): Promise<(() => Promise<number>)[]> => {
      const server = await OpenCode.serve(world, { plugins: [...plugins, plugin(world, "probe", PROBE)] });
      const turn = async (): Promise<number> => {
        const session = await server.session();
        world.write("times", "");
        await session.begin(...Array.from({ length: CALLS }, () => shell("true")), "Done.");
        await session.idle();
        const times = world.model.requests.slice(-CALLS).map(({ at }) => at);
        return median(times.slice(1).map((at, index) => at - times[index]));
      };
      return [turn, async () => median(world.read("times").trim().split("\n").map(Number))];
    };
    const [[ourTurn, ourCall], [turn, call]] = [await timers(worlds[0], [PACKAGE]), await timers(worlds[1], [])];
    const times = await race(15, { ourTurn, ourCall, turn, call });
    compare("`true` in OpenCode, from one request to the next", { ours: times.ourTurn, "its own": times.turn });
    compare("Of that, the call alone", { ours: times.ourCall, "its own": times.call });
    const [ours, alone] = worlds.map((world) => world.model.requests[0].bytes);
    row("Bytes added to each request in OpenCode", `${ours - alone}`);
  } finally {
    for (const world of worlds) await world.close();
  }
}
