import { GUARDS, KEY, TOKEN } from "./guards.ts";
import { World } from "./world.ts";

/** Pi beside another extension, in a project whose file `secrets` holds a token and a key. */
export async function start(t, { more = () => [], guards = GUARDS } = {}) {
  const world = await World.for(t, { config: { graceSeconds: 0.3 } });
  world.write("secrets", `error: token ${TOKEN} refused\n${KEY}\nerror: the real cause\n`);
  const pi = await world.pi({ args: [...world.extension(...guards), ...more(world)] });
  const sent = () => JSON.stringify(world.model.requests.map((request) => request.body));
  return { world, pi, sent, asked: () => world.read("asked").split("\n").slice(0, -1) };
}
