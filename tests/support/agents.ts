import { call } from "./model.ts";
import { NAVIGATION } from "./pi.ts";
import { standalonePi, World } from "./world.ts";

export const MODELS = ["ant", "bee", "cat/v2", "judge", "editor"];
const moreModels = [...MODELS.map((id) => ({ id, contextWindow: 1_000_000 })), { id: "tiny", contextWindow: 1000 }];
export const never = () => new Promise(() => {});
export const toolsOf = (request) => (request.body.tools ?? []).map((tool) => tool.function.name).sort();
export const delegate = (rest) => call("bg_delegate", { name: "scout", prompt: "Find the bug.", ...rest });
export const inquiry = { objective: "Why is it slow?", background: [], deliverable: "A cause" };

export async function start(
  t,
  child,
  { features = "delegate,fusion,attested", standalone, config, args = () => [] } = {},
) {
  const world = await World.for(t, { env: { PI_BG_FEATURES: features }, moreModels, config });
  world.model.child = child;
  const program = standalone ? await standalonePi(world) : undefined;
  return [world, await world.pi({ program, args: [...world.extension("navigation", NAVIGATION), ...args(world)] })];
}
