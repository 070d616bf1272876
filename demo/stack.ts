import type { World } from "../tests/support/world.ts";

const API = "node api.cjs";
export const MIGRATE = "python3 migrate.py";

export const SERVICES = {
  seed: "node seed.cjs",
  api: { command: API, after: "seed", restart: true },
  worker: { command: "python3 worker.py", after: "seed", ready: "waiting for orders" },
  web: { command: "vite --host 127.0.0.1 --port 0", after: ["api", "worker"] },
};

/** A page for Vite, a small server, a step, a worker with no port, and a script that asks for a password. */
export function writeStack(world: World): void {
  world.write("index.html", '<script type="module" src="/main.js"></script>\n');
  world.write("main.js", "document.title = 'shop';\n");
  world.write(
    "api.cjs",
    `const server = require("node:http").createServer((request, response) => {
  if (request.url === "/crash") throw new TypeError("the cart is undefined");
  response.end("[]");
});
server.listen(0, "127.0.0.1", () => console.log("api listening on port", server.address().port));
`,
  );
  world.write("seed.cjs", 'require("node:fs").writeFileSync("orders.txt", "");\nconsole.log("seeded");\n');
  world.write(
    "worker.py",
    `import time, traceback
print("waiting for orders")
with open("orders.txt") as orders:
    while True:
        order = orders.readline()
        try:
            print("packed", int(order)) if order else time.sleep(0.1)
        except ValueError:
            traceback.print_exc()
`,
  );
  world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services: SERVICES }, null, 2));
  world.write("migrate.py", 'import getpass\nprint("migrated with", len(getpass.getpass()), "letters")\n');
}
