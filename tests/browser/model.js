// A Chat Completions server that answers from scripts.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** @typedef {{tool: string, args: object}} Call */
/** @typedef {string | Call | Call[] | {refusal: string}} Reply An answer, tool calls or a 400. */
/**
 * `turn` counts the model's replies so far, `heard` is the last message to it, and `system` the first.
 * @typedef {(turn: number, heard: string, system: string) => Reply | Promise<Reply>} Script
 */

export async function startModel() {
  /** By the task that they answer. Any other task is answered at once. @type {Map<string, Script>} */
  const scripts = new Map();

  const server = createServer(async (request, response) => {
    const body = await text(request);
    /** @type {{role: string, content: string | null}[]} */
    const messages = JSON.parse(body).messages;
    const asked = messages.find(({ role }) => role === "user")?.content ?? "";
    const turn = messages.filter(({ role }) => role === "assistant").length;
    const script = [...scripts].find(([task]) => asked.includes(task))?.[1];
    const reply = await script?.(turn, messages.at(-1)?.content ?? "", messages[0].content ?? "");
    const [status, answer] = onTheWire(reply ?? "Done.", turn, body.length);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(answer));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());

  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${port}/v1`, scripts, stop };
}

/** @param {Reply} reply @param {number} turn @param {number} bytesRead @returns {[number, object]} */
function onTheWire(reply, turn, bytesRead) {
  const usage = {
    prompt_tokens: Math.ceil(bytesRead / 4),
    completion_tokens: Math.ceil(JSON.stringify(reply).length / 4),
  };
  if (typeof reply === "string") {
    return [
      200,
      { choices: [{ message: { role: "assistant", content: reply }, finish_reason: "stop" }], usage },
    ];
  }
  if ("refusal" in reply) return [400, { error: { type: "invalid_request_error", message: reply.refusal } }];
  const calls = [reply].flat().map(({ tool, args }, index) => ({
    id: `call-${turn}-${index}`,
    type: "function",
    function: { name: tool, arguments: JSON.stringify(args) },
  }));
  const message = { role: "assistant", content: null, tool_calls: calls };
  return [200, { choices: [{ message, finish_reason: "tool_calls" }], usage }];
}
