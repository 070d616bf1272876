// Real Pi, or with the argument `opencode` real OpenCode, and a real slow command. Only the model is scripted, so no key
// is needed.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { bash, textOf } from "../tests/support/model.ts";
import { configure, OPENCODE, shell } from "../tests/support/opencode.ts";
import { PI_CLI, ROOT, World } from "../tests/support/world.ts";
import { PROMPT, repliesFor, writeProject } from "./project.ts";

const [host = "pi"] = process.argv.slice(2);
if (host !== "pi" && host !== "opencode") throw new Error("Usage: npm run demo [-- opencode]");
const command = host === "pi" ? bash : shell;
const world = await World.create({ env: { TERM: process.env.TERM, COLORTERM: process.env.COLORTERM } });
const isTerminal = process.stdin.isTTY && process.stdout.isTTY;
writeProject(world);
world.model.script.push(...repliesFor(command, isTerminal ? " Press Alt+J to see the job, and Ctrl+D to leave." : ""));
world.model.fallback = () => "This model only follows a script. Try /jobs, or leave with Ctrl+D.";

try {
  const options = { cwd: world.cwd, env: world.env, stdio: "inherit" } as const;
  if (host === "opencode") {
    configure(world);
    // A new session asks for its title, with no tools.
    world.model.child = () => "The failing test";
    const args = isTerminal ? ["--standalone", "--prompt", PROMPT] : ["run", "--standalone", PROMPT];
    await once(
      spawn(OPENCODE, args, { ...options, stdio: [isTerminal ? "inherit" : "ignore", "inherit", "inherit"] }),
      "close",
    );
  } else if (isTerminal) {
    await once(spawn(process.execPath, [PI_CLI, "-e", ROOT, PROMPT], options), "close");
  } else {
    const pi = await world.pi();
    await pi.send({ type: "prompt", message: PROMPT });
    await pi.told();
    const { messages } = await pi.send({ type: "get_messages" });
    const speakers = { user: "user", assistant: "model", toolResult: "result", custom: "bg-handoff" };
    for (const { role, content, timestamp } of messages.filter((message) => message.role in speakers)) {
      const calls = role === "assistant" ? content.flatMap((block) => block.arguments?.command ?? []) : [];
      const lines = [...textOf(content).trimEnd().split("\n"), ...calls.map((command) => `$ ${command}`)];
      const seconds = ((timestamp - messages.find((first) => first.role === "user").timestamp) / 1000).toFixed(1);
      console.log(`${speakers[role]}, at ${seconds}s\n${lines.map((line) => `  ${line}`).join("\n")}\n`);
    }
  }
} finally {
  await world.close();
}
