// A gate and a redactor as people write them. They know only `bash` and `read`.

export const TOKEN = "tok_s3cret0123456789abcd";
export const KEY = `-----BEGIN PRIVATE KEY-----\n${"MIIsecretFAILED\n".repeat(40)}-----END PRIVATE KEY-----`;

/** The arguments for `world.extension`. Each command that the gate sees is added to the file `asked`. */
export const GUARDS = [
  "guards",
  `pi.on("tool_call", ({ toolName, input }) => {
    if (toolName !== "bash" && toolName !== "read") return;
    const asked = input.command ?? input.path;
    appendFileSync("asked", asked + "\\n");
    if (/forbidden|^forbid/.test(asked)) return { block: true, reason: "That is not allowed." };
    if (input.command) input.command = input.command.replace("PLACEHOLDER", "${TOKEN}");
  });
  pi.on("tool_result", ({ toolName, input, content: [first, ...rest], isError }) => {
    if (isError || (toolName !== "bash" && toolName !== "read")) return;
    const masked = first.text.replace(/tok_\\w{20}/g, "[token]").replace(/-----BEGIN[\\s\\S]*?END PRIVATE KEY-----/g, "[key]");
    return { content: [{ type: "text", text: /^printenv/.test(input.command ?? "") ? "[withheld]" : masked }, ...rest] };
  });`,
  'import { appendFileSync } from "node:fs";',
];

const BUS = `
  for (const kind of ["response", "terminal"])
    pi.events.on(\`pi-background-tasks:\${kind}:v1\`, (frame) => appendFileSync("frames", JSON.stringify(frame) + "\\n"));
  pi.registerCommand("bus", { handler: async (json) => pi.events.emit("pi-background-tasks:request:v1",
    { schema_version: "pi-background-tasks.extension-request.v1", request_id: json, ...JSON.parse(json) }) });`;

/** An extension whose `/bus` makes a request on the bus. It adds each frame that it hears to the file `frames`. */
export const bus = (world) => world.extension("bus", BUS, 'import { appendFileSync } from "node:fs";');
export const busRequest = (operation, payload) => `/bus ${JSON.stringify({ operation, payload })}`;
export const busRun = (command) =>
  busRequest("run", { name: "bus", command, isAgent: false, notifyOnCompletion: false, triggerOnCompletion: false });
