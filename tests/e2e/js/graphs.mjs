// The JavaScript test agent's graphs. ../driver.py lists them; ../graphs.py is their twin.

import { createHash, randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, START, StateGraph, getConfig, interrupt } from "@langchain/langgraph";
import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";
import { z } from "zod";

const GATE_TIMEOUT_MS = 60_000;
const QUESTION = { question: "Ship it?" };
const CALLS = [
  { name: "refund", args: { order: "A-1001", amount: 980 } },
  { name: "send_email", args: { to: "billing@example.com" } },
];
const REVIEWED = {
  refund: { allowedDecisions: ["approve", "edit", "reject"] },
  send_email: { allowedDecisions: ["approve", "reject"] },
};
const State = Annotation.Root({ ...MessagesAnnotation.spec, mode: Annotation() });
const Credit = z.object({ amount: z.number().int(), reason: z.string() });

/** Meets a human message with its tool calls, and their results with "Done." */
class ScriptedModel extends BaseChatModel {
  _llmType() {
    return "scripted";
  }

  bindTools() {
    return this;
  }

  async _generate(messages) {
    const tool_calls = CALLS.map((call) => ({ ...call, id: randomUUID() }));
    const message = new AIMessage(messages.at(-1).type === "human" ? { content: "", tool_calls } : "Done.");
    return { generations: [{ message, text: message.text }] };
  }
}

const line = (nodes) => new StateGraph(State).addSequence(nodes).addEdge(START, Object.keys(nodes)[0]);

function abreast(nodes) {
  const builder = new StateGraph(State);
  for (const [name, node] of Object.entries(nodes)) builder.addNode(name, node).addEdge(START, name);
  return builder;
}

const echo = ({ messages }) => ({ messages: [new AIMessage(`You said: ${messages.at(-1).text}`)] });
const prepare = () => ({ mode: "review" });
const runningThread = () => getConfig().configurable.thread_id;

function charge() {
  throw new Error("boom");
}

/** Graphs that save with `checkpointer`, and keep their ledger and gates in `folder`. */
export function makeGraphs(checkpointer, folder) {
  function record(kind, data, thread_id = runningThread()) {
    fs.appendFileSync(path.join(folder, "ledger.jsonl"), `${JSON.stringify({ kind, thread_id, data })}\n`);
  }

  async function passGate(gate) {
    record("gate", gate);
    const names = ["all", createHash("sha256").update(`${runningThread()}/${gate}`).digest("hex")];
    const deadline = AbortSignal.timeout(GATE_TIMEOUT_MS);
    while (!names.some((name) => fs.existsSync(path.join(folder, "gates", name)))) {
      await sleep(20, null, { signal: deadline });
    }
  }

  function act(answer) {
    record("tool", { name: "act", args: { answer } });
    return { messages: [new AIMessage(`Answer: ${JSON.stringify(answer)}`)] };
  }

  function recordedTool(name, description, fields, result) {
    const run = (args) => {
      record("tool", { name, args });
      return result(args);
    };
    return tool(run, { name, description, schema: z.object(fields) });
  }

  const tools = [
    recordedTool(
      "refund",
      "Pay money back.",
      { order: z.string(), amount: z.number().int() },
      ({ order, amount }) => `Refunded ${amount} for ${order}`,
    ),
    recordedTool("send_email", "Write to a customer.", { to: z.string() }, ({ to }) => `Wrote to ${to}`),
  ];

  const asks = (question, options) => () => act(interrupt(question, options));
  const ask = asks(QUESTION);
  const blocks = (gate) => () => passGate(gate).then(prepare);

  async function askAndBlock() {
    const answer = interrupt(QUESTION);
    await passGate("after");
    return act(answer);
  }

  function approval(interruptMode) {
    const middleware = [humanInTheLoopMiddleware({ interruptOn: REVIEWED, interruptMode })];
    return createAgent({ model: new ScriptedModel({}), tools, middleware, checkpointer });
  }

  const saved = (builder) => builder.compile({ checkpointer });
  const graphs = {
    chat: () => saved(line({ reply: echo })),
    ask: () => saved(line({ prepare, ask })),
    twice: () => saved(line({ ask: () => act([interrupt("First?"), interrupt("Second?")]) })),
    parallel: () => saved(abreast({ legal: asks("Legal ok?"), finance: asks("Finance ok?") })),
    subgraph: () => saved(line({ prepare, inner: line({ ask }).compile() })),
    schema: () => saved(line({ ask: asks("How much?", { responseSchema: Credit }) })),
    fail: () => saved(line({ prepare, charge })),
    slow: () => saved(line({ prepare: blocks("before"), reply: echo })),
    gated: () => saved(line({ prepare: blocks("before"), ask, finish: blocks("after") })),
    held: () => saved(line({ prepare, ask: askAndBlock })),
    batch: () => approval("batched"),
    percall: () => approval("per_call"),
  };

  function graphOf(threadId) {
    const [name] = threadId.split("-");
    if (!graphs[name]) throw new Error(`no graph is called ${name}`);
    return graphs[name]();
  }

  return { graphOf, record };
}
