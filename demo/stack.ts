import type { World } from "../tests/support/world.ts";

export const API = "node api.cjs";
export const MIGRATE = "python3 migrate.py";

/** A page for Vite, a small server, and a script that asks for a password. */
export function writeStack(world: World): void {
  world.write("index.html", '<script type="module" src="/main.js"></script>\n');
  world.write("main.js", "document.title = 'shop';\n");
  world.write(
    "api.cjs",
    `const server = require("node:http").createServer((_request, response) => response.end("[]"));
server.listen(0, "127.0.0.1", () => console.log("api listening on port", server.address().port));
`,
  );
  world.write("migrate.py", 'import getpass\nprint("migrated with", len(getpass.getpass()), "letters")\n');
}
