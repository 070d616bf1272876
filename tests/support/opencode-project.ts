// OpenCode in a project with a test run that waits for a gate, and with a server.
import { call } from "./model.ts";
import { OpenCode } from "./opencode.ts";
import { fakeTool, LISTENER, ROOT, World } from "./world.ts";

export const run = (command, rest) => call("bg_run", { command, ...rest });

export async function start(t, host = () => ({}), config = { graceSeconds: 0.3 }) {
  const world = await World.for(t, { config });
  world.env.PATH = `${world.agentDir}/bin:${world.env.PATH}:${ROOT}/node_modules/.bin`;
  const gate = world.gate();
  fakeTool(
    world,
    "pytest",
    `echo "run $$" >>runs; echo collecting; ${gate.passed}; echo 'E   assert 3 == 4'; echo '1 failed'; exit 1`,
  );
  fakeTool(world, "uvicorn", `echo serving; exec ${LISTENER}`);
  const server = await OpenCode.serve(world, host(world));
  return { world, server, gate, session: await server.session() };
}
