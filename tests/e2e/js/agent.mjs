// The JavaScript test agent's process. ../driver.py describes its interface.

import path from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { HumanMessage } from "@langchain/core/messages";
import { Command } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { makeGraphs } from "./graphs.mjs";
import { makeNestedGraphs } from "./nested_graphs.mjs";

process.env.LANGSMITH_TRACING = process.env.LANGCHAIN_TRACING_V2 = "false";

const [file, mode] = process.argv.slice(2);
const saver = SqliteSaver.fromConnString(file);
const { graphOf, record } = makeGraphs(saver, path.dirname(file));
const nested = makeNestedGraphs(saver, record);

async function invoke(given, config) {
  const threadId = config.configurable.thread_id;
  const graph = nested[threadId.split("-")[0]]?.() ?? graphOf(threadId);
  const state = await graph.invoke(given, config);
  return (state.__interrupt__ ?? []).map(({ id, value }) => ({ id, value }));
}

/** Each gives the interrupts that the order led to, if it ran a graph. */
const operations = {
  run: ({ text, config, interrupt_before }) =>
    invoke(text === null ? null : { messages: [new HumanMessage(text)] }, {
      ...config,
      interruptBefore: interrupt_before ?? undefined,
    }),
  resume: ({ resume, config }) => invoke(new Command({ resume }), config),
  delete_thread: ({ thread_id }) => saver.deleteThread(thread_id),
  open: () => saver.setup(),
};

async function answer(order) {
  const reply = { number: order.number, interrupts: [], error: null };
  try {
    reply.interrupts = (await operations[order.op](order)) ?? [];
  } catch (error) {
    reply.error = error.message;
  }
  console.log(JSON.stringify(reply));
}

const modes = {
  async orders() {
    const runs = []; // not awaited in turn: a run that waits at a gate must not hold up the others
    for await (const line of createInterface({ input: process.stdin })) runs.push(answer(JSON.parse(line)));
    await Promise.all(runs);
  },
  async resume() {
    const body = await json(process.stdin);
    record("handover", body, body.thread_id);
    await operations.resume(body);
  },
};

try {
  await modes[mode]();
} finally {
  saver.db.close();
}
