// Calls each thread route through the official client, and prints what came back for test_clients.py.

import { Client } from "@langchain/langgraph-sdk";

const [apiUrl, apiKey, oddId] = process.argv.slice(2);
const { threads } = new Client({ apiUrl, apiKey });
const steps = (states) => states.map((state) => state.metadata.step);

const history = await threads.getHistory("chat-1");
const { checkpoint } = history[2];
const before = { configurable: { checkpoint_id: checkpoint.checkpoint_id } };
const nested = await threads.getState("subgraph-1", undefined, { subgraphs: true });
const found = await threads.search({ metadata: { customer_id: "c-42" }, sortBy: "created_at" });
const created = await threads.create({ metadata: { team: "red" } });

console.log(
  JSON.stringify({
    got: (await threads.get(oddId)).thread_id,
    missing: await threads.get("nobody").catch((error) => error.status),
    found: found.map((thread) => thread.thread_id),
    failed: await threads.count({ status: "error" }),
    nestedQuestion: nested.tasks[0].state.tasks[0].interrupts[0].value,
    steps: steps(history),
    stepsBefore: steps(await threads.getHistory("chat-1", { before })),
    stepsFetched: steps([
      await threads.getState("chat-1", checkpoint),
      await threads.getState("chat-1", checkpoint.checkpoint_id),
    ]),
    team: (await threads.update(created.thread_id, { metadata: { team: "blue" } })).metadata.team,
  }),
);
