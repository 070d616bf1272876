// What scripted pieces of work cost in requests and bytes. Each side does the work in the fewest messages that its
// tools allow, so this shows what is possible, not what a real model chooses.
import { bash, call } from "../tests/support/model.ts";
import { fakeTool, ROOT, until } from "../tests/support/world.ts";
import { inWorld, row } from "./measure.ts";

const FILES = {
  "suite.sh":
    "sleep 3; echo 'FAIL cart.test.js'; echo 'Error: expected 3, got 4'; seq -f 'ok %g' 300; echo 'Tests: 1 failed, 300 passed'; exit 1",
  "long.sh": `[ -z "$FAIL" ] || printf '%s\\n' '    cart_test.go:9: expected 3, got 4' '--- FAIL: TestCart (0.00s)'; seq -f '--- PASS: TestPrice/case_%g (0.00s)' 2000; [ -z "$FAIL" ] && echo 'ok  shop 0.2s'`,
  "tsconfig.json": "{}",
  "a.ts": "export {};",
  "ask.sh": 'read -p "Name: " name; read -p "Licence: " licence; echo "made $name under $licence"',
};
const SERVER = call("write", {
  path: "server.js",
  content: `require("http").createServer((_, answer) => answer.end("ok")).listen(0, "127.0.0.1", function () { require("fs").writeFileSync("port", "" + this.address().port); })`,
});
const CHECK = `node -e 'fetch("http://127.0.0.1:" + require("fs").readFileSync("port")).then((r) => r.text()).then(console.log)'`;
const typed = (value: string): object => call("write", { path: "a.ts", content: `export const a: number = ${value};` });
const type = (text: string): object => call("bg_input", { taskId: "ask", text });

/** The model's messages, without its final answer. */
const WORK: Record<string, { first?: string; ours: unknown[]; plain: unknown[] }> = {
  "A slow suite, with `wait`": { ours: [bash("pytest", { wait: true })], plain: [bash("pytest")] },
  "The same without `wait`, with nothing else to do": { ours: [bash("pytest"), "Waiting."], plain: [bash("pytest")] },
  "The same without `wait`, reading a file meanwhile": {
    ours: [bash("pytest"), [bash("cat ask.sh"), call("bg_wait_for_task", { taskId: "j1" })]],
    plain: [bash("pytest"), bash("cat ask.sh")],
  },
  "A failure that `\\| tail` drops": {
    ours: [bash("pytest 2>&1 | tail -60", { wait: true })],
    plain: [bash("pytest 2>&1 | tail -60"), bash("pytest 2>&1 | grep -A3 FAIL")],
  },
  "A long suite that passes": { ours: [bash("go test", { wait: true })], plain: [bash("go test")] },
  "A long suite that fails early on": {
    ours: [bash("FAIL=1 go test", { wait: true })],
    plain: [bash("FAIL=1 go test"), bash("FAIL=1 go test | grep -B3 -A3 FAIL")],
  },
  "An edit that breaks the types and its fix, under your `tsc --watch`": {
    first: "/bg tsc --watch --noEmit",
    ours: [typed('"one"'), typed("1")],
    plain: [typed('"one"'), bash("tsc --noEmit"), typed("1"), bash("tsc --noEmit")],
  },
  "Write, start, check and stop a server": {
    ours: [
      [
        SERVER,
        call("bg_run", { command: "node server.js", name: "api" }),
        bash(CHECK),
        call("bg_kill", { taskId: "api" }),
      ],
    ],
    plain: [SERVER, bash(`node server.js & sleep 1; ${CHECK}; kill $!`)],
  },
  "Answer two questions, which plain Pi must guess and pipe in": {
    ours: [call("bg_run", { command: "bash ask.sh", tty: true, name: "ask" }), type("shop\n"), type("MIT\n")],
    plain: [bash("printf 'shop\\nMIT\\n' | bash ask.sh")],
  },
};

async function cost(steps: unknown[], options: object, first?: string): Promise<string> {
  let result = "";
  await inWorld({}, async (world) => {
    for (const [name, content] of Object.entries(FILES)) world.write(name, content);
    fakeTool(world, "pytest", "bash suite.sh");
    fakeTool(world, "go", "bash long.sh");
    world.env.PATH += `:${ROOT}/node_modules/.bin`;
    const pi = await world.pi(options);
    if (first) await pi.command(first).then(() => until(async () => (await world.jobs())[0].state === "ready"));
    await pi.turn(...steps, "Done.");
    await until(async () => (await world.jobs()).every((job) => first || job.status !== "running"));
    await pi.idle();
    const { requests } = world.model;
    result = `${requests.length} requests, ${(requests.reduce((sum, { bytes }) => sum + bytes, 0) / 1000).toFixed(0)} KB`;
  });
  return result;
}

export async function requests(): Promise<void> {
  for (const [work, { first, ours, plain }] of Object.entries(WORK)) {
    row(work, await cost(ours, {}, first), `plain Pi: ${await cost(plain, { extension: null })}`);
  }
}
