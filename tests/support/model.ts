// A scripted model on loopback that speaks the OpenAI chat protocol. It is the only stand-in of the tests.
import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";

export const call = (name, args = {}) => ({ name, args });
export const bash = (command, rest = {}) => call("bash", { command, ...rest });

export const textOf = (content) =>
  typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("");

export class Model {
  /** Each has `body`, `bytes`, `at`, and `fresh`: the text of the messages since the model last spoke. */
  requests = [];
  /** A reply is a text, a tool call, a list of those, or a function from the request to one. */
  script = [];
  fallback = () => "ok";
  onRequest = () => {};
  /** Answers a child Pi, whose requests are kept apart. `{ finish }` among its parts sets the reason for stopping. */
  child = undefined;
  childRequests = [];
  #calls = 0;
  #server = createServer((request, response) => this.#answer(request, response).catch(() => response.destroy()));

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}/v1`;
    return this.url;
  }

  /** How often `text` stands in the latest request. */
  timesSent(text) {
    const said = this.requests.at(-1).body.messages.filter((message) => message.role !== "assistant");
    return (
      said
        .map((message) => textOf(message.content))
        .join("\n")
        .split(text).length - 1
    );
  }

  close() {
    this.#server.closeAllConnections();
    this.#server.close();
  }

  async #answer(incoming, response) {
    const raw = await readText(incoming);
    const [at, body] = [performance.now(), JSON.parse(raw)];
    const fresh = body.messages.slice(body.messages.findLastIndex((message) => message.role === "assistant") + 1);
    const spoken = fresh.filter((message) => message.role !== "system").map((message) => textOf(message.content));
    const request = { body, at, bytes: Buffer.byteLength(raw), fresh: spoken.join("\n") };
    // A child has no tool for jobs.
    const isChild = this.child && !body.tools?.some((tool) => tool.function.name.startsWith("bg_"));
    (isChild ? this.childRequests : this.requests).push(request);
    this.onRequest();
    const step = isChild ? this.child : (this.script.shift() ?? this.fallback);
    const parts = [typeof step === "function" ? await step(request) : step].flat();
    const tool_calls = parts
      .filter((part) => part.name)
      .map(({ name, args }, index) => {
        const id = `call_${++this.#calls}`;
        return { index, id, type: "function", function: { name, arguments: JSON.stringify(args) } };
      });
    const content = parts.filter((part) => typeof part === "string").join("");
    const delta = { role: "assistant", content, ...(tool_calls.length > 0 && { tool_calls }) };
    const finish_reason = parts.find((part) => part.finish)?.finish ?? (tool_calls.length > 0 ? "tool_calls" : "stop");
    const choices = [{ delta }, { delta: {}, finish_reason }];
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const choice of choices) response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\n`);
    if (isChild) response.write(`data: {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}\n\n`);
    response.end("data: [DONE]\n\n");
  }
}
