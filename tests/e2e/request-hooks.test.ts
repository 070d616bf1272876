// In Pi, beside an extension that masks secrets in each request, and puts them back into calls where the model names them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { start } from "../support/guarded-pi.ts";
import { KEY, TOKEN } from "../support/guards.ts";
import { call } from "../support/model.ts";
import { fakeTool, until } from "../support/world.ts";

const run = (command, rest) => call("bg_run", { command, ...rest });

/** It masks a value only in the one result of the call into which it has put that. */
const INSERTS = `const calls = new Set();
  pi.on("tool_call", ({ toolCallId, input }) => {
    for (const [name, value] of Object.entries(input)) {
      if (typeof value !== "string" || !value.includes("{{login}}")) continue;
      input[name] = value.replaceAll("{{login}}", "s3cret-horse");
      calls.add(toolCallId);
    }
  });
  pi.on("tool_result", ({ toolCallId, content }) => {
    if (!calls.delete(toolCallId)) return;
    return { content: content.map((part) => ({ ...part, text: part.text.replaceAll("s3cret-horse", "[login]") })) };
  });`;

const MASKS_REQUESTS = `const masked = (text) => text
    .replace(/tok_\\w{20}/g, "[token]")
    .replace(/-----BEGIN[\\s\\S]*?END PRIVATE KEY-----/g, "[key]")
    .replace(/(password:\\s*)\\S{8,}/g, "$1[password]");
  pi.on("context", ({ messages }) => ({
    messages: JSON.parse(JSON.stringify(messages), (_, value) => (typeof value === "string" ? masked(value) : value)),
  }));`;

test("a value that a gate puts in a reference's place shows in no later output, and in no command", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["inserts", INSERTS] });
  const gate = world.gate();
  fakeTool(world, "make", `${gate.passed}; echo "$1" >>given; echo "error: $1 is refused"; exit 1`);
  await pi.turn(call("bash", { command: "make {{login}}" }), run("make AS={{login}}"));
  gate.open();
  await pi.tool("bg_wait_for_task", { taskId: "j1" });
  await pi.tool("bg_wait_for_task", { taskId: "j2" });
  assert.match((await pi.tool("bg_status", {})).text, /`make AS=\{\{login\}\}`/);
  assert.match((await pi.tool("bg_logs", { taskId: "j1", offset: 1 })).text, /error: \[REDACTED\] is refused/);
  assert.match((await pi.tool("bg_logs", { taskId: "j2", offset: 1 })).text, /error: AS=\[REDACTED\] is refused/);
  assert.deepEqual(world.read("given").split("\n").sort(), ["", "AS=s3cret-horse", "s3cret-horse"]);
  assert.doesNotMatch(sent(), /s3cret/);
});

test("nothing is typed or watched for that a gate has changed in the call of a job tool", async (t) => {
  const { pi, sent } = await start(t, { guards: ["inserts", INSERTS] });
  await pi.turn(run("sh", { tty: true }));
  assert.match((await pi.tool("bg_input", { taskId: "j1", text: "echo {{login}}" })).text, /Nothing was typed/);
  assert.match((await pi.tool("bg_run", { command: "true", watch: "{{login}}" })).text, /changes the watch argument/);
  assert.match((await pi.tool("bg_input", { taskId: "j1", text: "echo $((6 * 7))\n" })).text, /42/);
  assert.doesNotMatch(sent(), /s3cret/);
});

test("a hook on requests gets no key, token or password in parts", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["masks", MASKS_REQUESTS] });
  const long = Array.from({ length: 400 }, () => TOKEN).join(" ");
  world.write("lines", `password:\n  s3cret-horse\n${long}\n${KEY}\n`);
  fakeTool(world, "make", "cat lines; tail -f /dev/null");
  await pi.bash("make");
  await pi.tool("bg_wait_for_task", { taskId: "j1", until: "END PRIVATE" });
  await pi.tool("bg_logs", { taskId: "j1", offset: 1 });
  assert.match(world.model.requests.at(-1).fresh, /^\[token\] /m);
  await pi.tool("bg_logs", { taskId: "j1", tail: 4 });
  await pi.turn(
    run(`printf '\\033[?1049h'; seq -s '' 59 | tr '\\n' ' '; grep -o 'tok_.*d' secrets | cut -c-24; cat`, {
      tty: true,
    }),
  );
  await pi.tool("bg_input", { taskId: "j2", keys: "Enter" });
  assert.match(world.model.requests.at(-1).fresh, /59 \[token\]/);
  assert.doesNotMatch(sent(), /s3c|MIIsecret|789abcd/);
});

test("a service is saved with its reference, and not with the value that a gate has put in", async (t) => {
  const { world, pi } = await start(t, { guards: ["inserts", INSERTS] });
  fakeTool(world, "vite", `exec node -e 'http.createServer().listen(0, "127.0.0.1")'`);
  await pi.turn(run("vite -p{{login}}", { name: "web" }));
  await pi.command("/bg save");
  assert.deepEqual(JSON.parse(world.read(".pi/pi-bg-handoff.json")).services, { web: "vite -p{{login}}" });
});

test("a hook on requests gets no end of a long command without the label before it", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["masks", MASKS_REQUESTS] });
  const names = Array.from({ length: 12 }, (_, number) => `s${number}`);
  const line = (name, number) => `${name}: true ${"word ".repeat(40)}password: s3cret-horse ${"a ".repeat(number * 2)}`;
  world.write("Procfile", names.map(line).join("\n"));
  await pi.command("/bg up");
  assert.match((await pi.tool("bg_status", {})).text, /`true word word.* …`/);
  assert.doesNotMatch(sent(), /s3cret/);
});

test("the start of a long command does not end within a password", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["masks", MASKS_REQUESTS] });
  const line = (_, number) => `s${number}: true ${"a ".repeat(number * 4)}pg://app:s3cret.horse!x9Zq7Lm2`;
  const lines = Array.from({ length: 12 }, line).map((start) => `${start}${"x".repeat(200)}@db/app`);
  world.write("Procfile", lines.join("\n"));
  await pi.command("/bg up");
  assert.match((await pi.tool("bg_status", {})).text, /`true a a.* …`/);
  assert.doesNotMatch(sent(), /s3cret/);
});

test("a hook on requests gets a value right below its label, in a read and in a notice", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["masks", MASKS_REQUESTS] });
  // It has no digit and no quotes, so only the hook knows it.
  await pi.turn(run("printf 'password:\\ns''ecret-horse is new\\n[line 9]\\n'"));
  await until(() => world.model.timesSent("j1 completed") > 0);
  const notice = /Indented lines are job output.*\n\[line 1\]\n {2}password:\n {2}\[password\] is new\n {2}\[line 9\]/s;
  assert.match(world.model.requests.map(({ fresh }) => fresh).join("\n"), notice);
  await pi.tool("bg_logs", { taskId: "j1", offset: 1 });
  assert.match(world.model.requests.at(-1).fresh, /\n\[line 1\]\npassword:\n\[password\] is new/);
  assert.doesNotMatch(sent(), /secret-horse/);
});

test("a hook on requests gets no rest of a token that other text has overwritten", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["masks", MASKS_REQUESTS] });
  world.write("lines", `GET ${TOKEN}\rFinished\nGET ${TOKEN}\n\x1b[1AAll done\n`);
  await pi.turn(run("cat lines"), run("cat lines; cat", { tty: true }));
  await pi.turn(run("printf '\\033[?1049h'; head -1 lines; cat", { tty: true }));
  for (const taskId of ["j1", "j2"]) {
    await until(async () => /All done/.test((await pi.tool("bg_logs", { taskId, offset: 1 })).text));
  }
  await until(async () => /Finished/.test((await pi.tool("bg_logs", { taskId: "j3" })).text));
  assert.ok(!sent().includes(TOKEN.slice(-12)));
});

test("the summary of a branch gets no notice, even if an earlier extension reads the branch first", async (t) => {
  const summarises = `pi.registerCommand("sum-up", { handler: (id, ctx) => ctx.navigateTree(id, { summarize: true }) });
    pi.on("session_before_tree", ({ preparation }) => writeFileSync("entries", JSON.stringify(preparation)));`;
  const more = (world) => world.extension("summarises", summarises, 'import { writeFileSync } from "node:fs";');
  const { world, pi, sent } = await start(t, { guards: ["masks", MASKS_REQUESTS], more });
  await pi.turn("ok");
  const before = (await pi.entries()).at(-1).id;
  await pi.turn(run("head -1 secrets"));
  await until(() => world.model.timesSent("token [token] refused") > 0);
  await pi.turn("ok");
  await pi.command(`/sum-up ${before}`);
  await until(() => sent().includes("<conversation>"));
  assert.match(world.read("entries"), /head -1 secrets/);
  assert.doesNotMatch(sent() + world.read("entries"), /s3cret/);
});

test("a hook on requests gets a digest's blank lines, and each line's carriage return", async (t) => {
  const masks = MASKS_REQUESTS.replace("text\n", 'text.replaceAll("exact-s3cret\\r", "[exact]")\n');
  const { world, pi, sent } = await start(t, { guards: ["masks", masks] });
  world.write("lines", "password:\n\n  secret-horse\nA=exact-s3cret\r\n");
  await pi.turn(run("cat lines"));
  await until(() => world.model.timesSent("j1 completed") > 0);
  assert.match(world.model.requests.at(-1).fresh, /\[password\]\n {2}A=\[exact\]/);
  await pi.tool("bg_logs", { taskId: "j1", offset: 1 });
  await pi.tool("bg_logs", { taskId: "j1", grep: "A=" });
  assert.doesNotMatch(sent(), /secret-horse|s3cret/);
});

test("a hook on requests gets a watch's matches whole and together, and a wait finds the others", async (t) => {
  const { world, pi, sent } = await start(t, { guards: ["masks", MASKS_REQUESTS] });
  const refusals = Array.from({ length: 80 }, (_, number) => `401 for ${TOKEN} at ${number}\nfine`);
  world.write("lines", `401 bad password:\n  secret-horse 401\n${refusals.join("\n")}\n`);
  const gate = world.gate();
  await pi.turn(run(`${gate.passed}; cat lines; sleep 600`, { watch: "401" }));
  gate.open();
  await until(() => world.model.timesSent("[password] 401") > 0);
  await pi.turn("ok");
  assert.doesNotMatch(sent(), /secret-horse|s3c|789abcd|bytes cut/);
  assert.match((await pi.tool("bg_wait_for_task", { taskId: "j1", until: "at 60$" })).text, /in line 123/);
});

test("no cut of a long line parts a value from its label, or from its closing quote", async (t) => {
  const masks = MASKS_REQUESTS.replace("text\n", `text.replace(/(Bearer )\\S+|(pass=)"[^"\\n]*"/g, "$1$2[x]")\n`);
  const { world, pi, sent } = await start(t, { guards: ["masks", masks] });
  const secrets = 'Bearer s3cret pass="s3cret s3cret s3cret" '.repeat(30);
  const line = (_, shift) => `error ${"x".repeat(shift)} ${secrets}WARN ${secrets}${"y".repeat(2 * shift)}`;
  const gate = world.gate();
  world.write("lines", `${Array.from({ length: 42 }, line).join("\n")}\n`);
  await pi.turn(run(`${gate.passed}; cat lines; sleep 600`, { watch: "WARN" }));
  gate.open();
  await until(() => world.model.timesSent("…[cut]") > 0);
  await pi.turn(run("cat lines; exit 1"), "ok");
  await pi.tool("bg_logs", { taskId: "j1", grep: "WARN" });
  assert.match(world.model.requests.at(-1).fresh, /pass=\[x\] WARN Bearer \[x\]/);
  await pi.tool("bg_logs", { taskId: "j1", offset: 20 });
  assert.doesNotMatch(sent(), /s3cret/);
});
