// Lets any model work through the tasks of `tasks.ts` in real Pi, and counts what that costs.
//
// `node bench/relay.ts ours|plain <port>` listens on loopback. Each POST is the model's next message, as
// `{"text": "…", "calls": [{"name": "…", "args": {…}}]}`, and is answered with the next request. The first may be empty.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { text as readText } from "node:stream/consumers";
import { textOf } from "../tests/support/model.ts";
import { ROOT, signal, until, World } from "../tests/support/world.ts";
import { row } from "./measure.ts";
import { TASKS, type Task } from "./tasks.ts";

const [side, port] = [process.argv[2], Number(process.argv[3])];
if (!["ours", "plain"].includes(side ?? "") || !port) throw new Error("Usage: node bench/relay.ts ours|plain <port>");

const server = createServer().listen(port, "127.0.0.1");
let waiting: ServerResponse = (await once(server, "request"))[1];

/** Shows the model a request, and resolves to its message. */
async function ask(shown: string): Promise<unknown[]> {
  waiting.end(`${shown}\n`);
  const [request, response] = await once(server, "request");
  waiting = response;
  try {
    const { text = "", calls = [] } = JSON.parse(await readText(request));
    return [text, ...calls];
  } catch (error) {
    return ask(`That was not sent: ${error}`);
  }
}

async function work(name: string, task: Task, isFirst: boolean): Promise<void> {
  const world = await World.create({ env: { PORT: `${port + 1}` } });
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  for (const [path, content] of Object.entries(task.files)) world.write(path, content);
  const pi = await world.pi(side === "plain" ? { extension: null } : {});
  if (task.running && side === "ours") await pi.command(`/bg ${task.running}`);
  else if (task.running) spawn("sh", ["-c", task.running], { cwd: world.cwd, env: world.env, stdio: "ignore" });
  // Plain Pi leaves running what a command has started.
  world.cleanups.unshift(() => world.processes().map(({ pid }) => signal(pid, "SIGKILL")));
  await until(async () => (await world.run("sh", ["-c", task.isUp ?? "true"])).code === 0);
  const { requests } = world.model;
  world.model.fallback = ({ body, fresh }) => {
    const tools = JSON.stringify(body.tools.map((tool) => tool.function));
    const frame = isFirst
      ? `SYSTEM\n${textOf(body.messages[0].content)}\n\nTOOLS\n${tools}`
      : "Same system prompt and tools.";
    return ask(requests.length > 1 ? fresh : `=== NEW CONVERSATION, in ${world.cwd}\n${frame}\n\nUSER\n${fresh}`);
  };
  await pi.send({ type: "prompt", message: task.prompt });
  // A job that is bound to end will wake the model.
  const isOver = async (): Promise<boolean> =>
    requests.length > 0 &&
    (await world.jobs()).every(
      (job) => job.status !== "running" || job.urls.length > 0 || job.command === task.running,
    ) &&
    !(await pi.send({ type: "get_state" })).isStreaming;
  await until(async () => (await isOver()) && isOver(), undefined, 3_600_000);
  const { code } = await world.run("sh", ["-c", task.check]);
  const bytes = requests.reduce((sum, request) => sum + request.bytes, 0);
  row(name, `${requests.length} requests, ${bytes} bytes`, code === 0 ? "done" : "not done");
  if (process.env.TRANSCRIPT) console.error(JSON.stringify(requests.at(-1).body.messages.slice(1)));
  await world.close();
}

for (const [at, [name, task]] of Object.entries(TASKS).entries()) await work(name, task, at === 0);
waiting.end("=== ALL DONE\n");
server.close();
