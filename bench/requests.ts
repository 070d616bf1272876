// What scripted pieces of work cost in requests and bytes. Each side does the work in the fewest messages that its
// tools allow, so this shows what is possible, not what a real model chooses.
import { bash, call } from "../tests/support/model.ts";
import { fakeTool, until } from "../tests/support/world.ts";
import { inWorld, row } from "./measure.ts";

const FILES = {
  "suite.sh":
    "sleep 3; echo 'FAIL cart.test.js'; echo 'Error: expected 3, got 4'; seq -f 'ok %g' 300; echo 'Tests: 1 failed, 300 passed'; exit 1",
  "ask.sh": 'read -p "Name: " name; read -p "Licence: " licence; echo "made $name under $licence"',
};
const SERVER = call("write", {
  path: "server.js",
  content: `require("http").createServer((_, answer) => answer.end("ok")).listen(0, "127.0.0.1", function () { require("fs").writeFileSync("port", "" + this.address().port); })`,
});
const CHECK = `node -e 'fetch("http://127.0.0.1:" + require("fs").readFileSync("port")).then((r) => r.text()).then(console.log)'`;
const type = (text: string): object => call("bg_input", { taskId: "ask", text });

/** The model's messages, without its final answer. */
const WORK: Record<string, { ours: unknown[]; plain: unknown[] }> = {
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

async function cost(steps: unknown[], options: object): Promise<string> {
  let result = "";
  await inWorld({}, async (world) => {
    for (const [name, content] of Object.entries(FILES)) world.write(name, content);
    fakeTool(world, "pytest", "bash suite.sh");
    const pi = await world.pi(options);
    await pi.turn(...steps, "Done.");
    await until(async () => (await world.jobs()).every((job) => job.status !== "running"));
    await pi.idle();
    const { requests } = world.model;
    result = `${requests.length} requests, ${(requests.reduce((sum, { bytes }) => sum + bytes, 0) / 1000).toFixed(0)} KB`;
  });
  return result;
}

export async function requests(): Promise<void> {
  for (const [work, { ours, plain }] of Object.entries(WORK)) {
    row(work, await cost(ours, {}), `plain Pi: ${await cost(plain, { extension: null })}`);
  }
}
