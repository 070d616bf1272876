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
