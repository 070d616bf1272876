// Five ordinary tasks for `relay.ts`. `running` is what the user has started beforehand, and `check` passes once it is done.
export interface Task {
  prompt: string;
  files: Record<string, string>;
  running?: string;
  /** Passes once that is up. */
  isUp?: string;
  check: string;
}

const times = <T>(count: number, make: (at: number) => T): T[] => Array.from({ length: count }, (_, at) => make(at));
const scripts = (all: object): string => JSON.stringify({ name: "shop", scripts: all }, null, 2);

const API = `const http = require("node:http");
const { items } = require("./store.js");

http
  .createServer((request, response) => {
    const send = (status, body) => response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (request.url === "/items") return send(200, items);
    send(404, { error: "not found" });
  })
  .listen(Number(process.env.PORT), "127.0.0.1", () => console.log(\`listening on http://127.0.0.1:\${process.env.PORT}\`));
`;
const STORE = 'exports.items = [{ id: 1, name: "pen", cents: 150 }, { id: 2, name: "ink", cents: 420 }];\n';

export const TASKS: Record<string, Task> = {
  tests: {
    prompt: "The test suite is red. Find out why, fix it, and make sure that it passes.",
    files: {
      "package.json": scripts({ test: "node --test --test-reporter=spec" }),
      "src/price.js": "exports.discount = (cents, percent) => Math.floor((cents * (100 - percent)) / 100);\n",
      "src/text.js": "exports.slug = (text) => text.toLowerCase().replaceAll(' ', '-');\n",
      "test/discount.test.js": `const { test } = require("node:test"), assert = require("node:assert"), { discount } = require("../src/price.js");
test("a discount is rounded to the nearest cent", () => assert.equal(discount(1999, 25), 1499));
test("half a cent is rounded up", () => assert.equal(discount(999, 50), 500));\n`,
      "test/text.test.js": `const { test } = require("node:test"), assert = require("node:assert"), { slug } = require("../src/text.js");
for (let n = 0; n < 400; n++)
  test(\`the slug of product \${n} has no spaces\`, async () => { await new Promise((done) => setTimeout(done, 10)); assert.equal(slug(\`Item \${n}\`), \`item-\${n}\`); });\n`,
    },
    check: "npm test",
  },
  types: {
    prompt: "Make User.email optional (src/user.ts), and adapt whatever depends on it. It must type-check.",
    running: "tsc --watch",
    files: {
      "package.json": scripts({ check: "tsc" }),
      "tsconfig.json": '{ "compilerOptions": { "strict": true, "noEmit": true, "types": [] } }',
      "src/user.ts": "export interface User {\n  name: string;\n  email: string;\n}\n",
      "src/mail.ts":
        'import type { User } from "./user";\n\nexport const domainOf = (user: User): string => user.email.split("@")[1];\n',
      "src/list.ts":
        'import type { User } from "./user";\n\nexport const addresses = (users: User[]): string[] => users.map(({ email }) => email);\n',
    },
    check: "grep -q 'email?' src/user.ts && tsc",
  },
  endpoint: {
    prompt: "Add GET /items/:id to the server, with a 404 for an unknown id, and try it for real. PORT is set.",
    files: { "package.json": scripts({ start: "node server.js" }), "server.js": API, "store.js": STORE },
    check: "grep -q 'items/\\|items.find' server.js",
  },
  build: {
    prompt: "make fails. Fix the build.",
    files: {
      Makefile:
        "CFLAGS = -Wall -Wextra -Werror=implicit-function-declaration -O2\nshop: $(patsubst %.c,%.o,$(wildcard src/*.c))\n\t$(CC) -o $@ $^\n",
      "src/main.c": "int main(void) { return 0; }\n",
      ...Object.fromEntries(
        times(60, (at) => [`src/part${at}.c`, `int part${at}(int count, int unused) { return count + ${at}; }\n`]),
      ),
      "src/part47.c": "int part47(const char *name) { return (int)strlen(name); }\n",
    },
    check: "make",
  },
  reload: {
    prompt:
      "My dev server is running on $PORT. Add GET /total, which gives the sum of all items' cents, and check that it works.",
    running: "npm run dev",
    isUp: "curl -s http://127.0.0.1:$PORT/items",
    files: { "package.json": scripts({ dev: "node --watch server.js" }), "server.js": API, "store.js": STORE },
    check: "curl -s http://127.0.0.1:$PORT/total | grep -q 570",
  },
};
