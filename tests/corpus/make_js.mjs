// Runs small LangGraph.js graphs against a SqliteSaver, one thread per scenario, and records what is true of each.
//
//   node make_js.mjs OUT_DIR NAME      writes OUT_DIR/NAME.sqlite and OUT_DIR/NAME.expected.json
//
// Packages are loaded from the current directory, so one script serves every version. Install there
// @langchain/langgraph, @langchain/langgraph-checkpoint-sqlite, @langchain/core, zod and (1.x only) langchain.
// The "writer" field of an expected file names the versions that made it. No model or network is used.
// The keys of an expected file are described in README.md.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";

const [outDir, name, childScenario] = process.argv.slice(2);
if (!outDir || !name) {
  console.error(`usage: node ${path.basename(process.argv[1])} OUT_DIR NAME`);
  process.exit(2);
}
process.env.LANGSMITH_TRACING = process.env.LANGCHAIN_TRACING_V2 = "false";

const load = createRequire(path.join(process.cwd(), "package.json"));
const versionOf = (pkg) => {
  const manifest = path.join("node_modules", pkg, "package.json");
  return fs.existsSync(manifest) ? JSON.parse(fs.readFileSync(manifest, "utf8")).version : undefined;
};
const lg = load("@langchain/langgraph");
const { Annotation, Command, END, MessagesAnnotation, START, Send, StateGraph } = lg;
const { SqliteSaver } = load("@langchain/langgraph-checkpoint-sqlite");
const msg = load("@langchain/core/messages");
const isModern = !versionOf("@langchain/langgraph").startsWith("0.");

const dbPath = path.join(outDir, `${name}.sqlite`);
if (!childScenario) {
  fs.mkdirSync(outDir, { recursive: true });
  for (const suffix of ["", "-wal", "-shm"]) fs.rmSync(dbPath + suffix, { force: true });
}
const checkpointer = SqliteSaver.fromConnString(dbPath);

// ---- building blocks ----

/** Interrupts raised by the current run. Noted at the source, since 0.2 streams only one of several. */
let raisedNow = [];
function interrupt(value) {
  try {
    return lg.interrupt(value);
  } catch (signal) {
    raisedNow.push(...signal.interrupts);
    throw signal;
  }
}

const appendOnly = () => Annotation({ reducer: (a, b) => a.concat(b), default: () => [] });
const Log = Annotation.Root({ log: appendOnly() });
const note = (text) => () => ({ log: [text] });
const ask = (question) => () => ({ log: [`answer: ${interrupt(question)}`] });
const fail = (error) => () => {
  throw error;
};
const later =
  (fn) =>
  async (...args) => {
    await sleep(60);
    return fn(...args);
  };
const resume = (value) => new Command({ resume: value });

/** An uncompiled graph that runs the nodes one after another. */
function line(state, nodes) {
  const builder = new StateGraph(state);
  let previous = START;
  for (const [node, fn] of Object.entries(nodes)) {
    builder.addNode(node, fn).addEdge(previous, node);
    previous = node;
  }
  return builder.addEdge(previous, END);
}

/** An uncompiled graph that runs all the nodes in one step. */
function abreast(state, nodes) {
  const builder = new StateGraph(state);
  for (const [node, fn] of Object.entries(nodes)) builder.addNode(node, fn).addEdge(START, node).addEdge(node, END);
  return builder;
}

const saved = (builder, options = {}) => builder.compile({ checkpointer, ...options });

/** Plain JSON for a state value. Messages are flattened, and other rich types become their contents. */
function render(value) {
  if (value === undefined || value === null) return null;
  if (typeof value !== "object") return value;
  if (typeof value.toDict === "function") {
    const { type, data } = value.toDict();
    return render({ ...data, type });
  }
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (value instanceof Error) return { error: value.name, message: value.message };
  if (value instanceof RegExp) return value.source;
  if (Array.isArray(value) || value instanceof Set) return [...value].map(render);
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  return Object.fromEntries(entries.filter(([, v]) => v !== undefined).map(([k, v]) => [k, render(v)]));
}

/** Drives one thread and remembers how its last run ended. */
class Thread {
  constructor(id, graph) {
    this.graph = graph;
    this.config = { configurable: { thread_id: id } };
    this.raised = [];
    this.thrown = null;
  }

  async run(input, options = {}) {
    this.raised = raisedNow = [];
    this.thrown = null;
    try {
      const chunks = await this.graph.stream(input, { ...this.config, ...options, streamMode: "updates" });
      for await (const chunk of chunks) this.raised.push(...(chunk?.__interrupt__ ?? []));
    } catch (error) {
      this.thrown = error;
    }
  }

  async history() {
    const snapshots = [];
    const root = { configurable: { ...this.config.configurable, checkpoint_ns: "" } };
    for await (const snapshot of this.graph.getStateHistory(root)) snapshots.push(snapshot);
    return snapshots;
  }

  /** getState also lists answered interrupts, so only those that the last run raised are kept. */
  pending(state) {
    const key = (i) => JSON.stringify([i.id, i.ns, render(i.value)]);
    const raised = new Set(this.raised.map(key));
    const listed = new Map(state.tasks.flatMap((task) => task.interrupts).map((i) => [key(i), i]));
    assert.ok(
      [...raised].every((k) => listed.has(k)),
      "getState misses a raised interrupt",
    );
    return [...listed].filter(([k]) => raised.has(k)).map(([, i]) => i);
  }

  async expected({ about, status, doubt }) {
    const state = await this.graph.getState(this.config);
    const history = await this.history();
    const { checkpoint, pendingWrites } = await checkpointer.getTuple(this.config);
    const pending = this.pending(state);

    // state.next drops a task that holds an answer (0.2.74 on) or keeps a finished one (0.2.57).
    const marks = ["__interrupt__", "__resume__", "__error__"];
    const finished = new Set(pendingWrites.filter(([, channel]) => !marks.includes(channel)).map(([task]) => task));
    const next = state.tasks.filter((task) => !finished.has(task.id)).map((task) => task.name);

    assert.equal(this.thrown !== null, status === "error", `${about} ${this.thrown?.stack ?? "Nothing was thrown."}`);
    assert.equal(next.length === 0, status === "idle", about);

    const doubts = doubt ? [doubt] : [];
    const named = [
      ...Object.keys(checkpoint.channel_values)
        .filter((c) => c.includes(":"))
        .map((c) => c.split(":").at(-1)),
      ...(checkpoint.channel_values.__pregel_tasks ?? checkpoint.pending_sends ?? []).flat().map((send) => send.node),
      ...pending.map((i) => i.ns?.[0].split(":")[0]),
    ];
    if (next.some((node) => !named.includes(node))) {
      doubts.push(pending.length > 0 || this.thrown ? UNNAMED : LOOKS_FINISHED);
    }
    const [values, stored] = [render(state.values), render(history[0].values)];
    const folded = !isDeepStrictEqual(values, stored);
    if (folded) doubts.push(FOLDED);
    const fileStatus = doubts.findLast((d) => d.fileStatus)?.fileStatus ?? status;

    return {
      about,
      status,
      ...(doubts.length > 0 && {
        ambiguous: doubts.map((d) => d.why).join("; "),
        ambiguous_fields: [...new Set(doubts.flatMap((d) => d.fields))].sort(),
      }),
      ...(fileStatus !== status && { file_status: fileStatus }),
      checkpoint_id: state.config.configurable.checkpoint_id,
      values,
      ...(folded && { checkpoint_values: stored }),
      next,
      ...(!isDeepStrictEqual(next, state.next) && { get_state_next: state.next }),
      interrupts: pending.map((i) => ({ id: i.id ?? null, value: render(i.value) })),
      error: this.thrown?.message ?? null,
      history: history.map((s) => s.config.configurable.checkpoint_id),
    };
  }
}

/** A node that ends its own process once earlier writes have reached the file. */
async function die() {
  await sleep(300);
  process.kill(process.pid, "SIGKILL");
}

const once = (input) => (t) => t.run(input);

// Reasons why the file alone cannot give a field. fileStatus is what a reader of the file would conclude.
const NO_END_MARK = {
  why: "a breakpoint, a live run and a dead process leave the same rows",
  fields: ["status"],
  fileStatus: "busy",
};
const LOOKS_FINISHED = {
  why: "this version stores no target for a plain edge, so the thread looks finished",
  fields: ["status", "next"],
  fileStatus: "idle",
};
const UNNAMED = { why: "the waiting node's name is not stored", fields: ["next"] };
const FOLDED = { why: "getState folds finished tasks' writes in with the reducers", fields: ["values"] };

// ---- scenarios ----

const { z } = load("zod");
const { tool } = load("@langchain/core/tools");
const { BaseChatModel } = load("@langchain/core/language_models/chat_models");
const { ToolNode, toolsCondition } = load("@langchain/langgraph/prebuilt");

/** Calls one tool after each human message, then reports the tool's result. */
class ScriptedModel extends BaseChatModel {
  constructor(call) {
    super({});
    this.toolCall = call;
  }
  _llmType() {
    return "scripted";
  }
  bindTools() {
    return this;
  }
  async _generate(messages) {
    const n = messages.length;
    const last = messages.at(-1);
    const fields = msg.isToolMessage(last)
      ? { content: `Done: ${last.content}` }
      : { content: "", tool_calls: [{ ...this.toolCall, id: `call_${n}`, type: "tool_call" }] };
    const message = new msg.AIMessage({
      ...fields,
      id: `ai-${n}`,
      response_metadata: { model_name: "scripted" },
      usage_metadata: { input_tokens: 10 * n, output_tokens: 5, total_tokens: 10 * n + 5 },
    });
    return { generations: [{ text: fields.content, message }] };
  }
}

const weather = tool(({ city }) => `12 degrees in ${city}`, {
  name: "weather",
  description: "Current weather",
  schema: z.object({ city: z.string() }),
});
const refund = tool(({ order }) => `refunded ${order}`, {
  name: "refund",
  description: "Refund an order",
  schema: z.object({ order: z.string() }),
});
const says = (content) => ({ messages: [{ role: "user", content }] });

function chat() {
  const model = new ScriptedModel({ name: "weather", args: { city: "Tromsø" } });
  return new StateGraph(MessagesAnnotation)
    .addNode("agent", async (s) => ({ messages: [await model.invoke(s.messages)] }))
    .addNode("tools", new ToolNode([weather]))
    .addEdge(START, "agent")
    .addConditionalEdges("agent", toolsCondition, ["tools", END])
    .addEdge("tools", "agent");
}

function refundAgent() {
  const { createAgent, humanInTheLoopMiddleware } = load("langchain");
  return createAgent({
    model: new ScriptedModel({ name: "refund", args: { order: "A-17" } }),
    tools: [refund],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true } })],
    checkpointer,
  }).graph;
}

const approval = () =>
  line(Log, {
    draft: note("draft"),
    review: ask({ question: "Publish?", options: ["yes", "no"] }),
    publish: note("publish"),
  });
const twoQuestions = () => line(Log, { form: () => ({ log: [interrupt("Name?"), interrupt("City?")] }) });
const twoReviewers = () => abreast(Log, { legal: ask("Legal ok?"), finance: ask("Finance ok?") });
const threeSteps = () => line(Log, { one: note("one"), two: note("two"), three: note("three") });

const fanOut = (worker) =>
  new StateGraph(Log)
    .addNode("plan", note("plan"))
    .addNode("work", worker)
    .addEdge(START, "plan")
    .addConditionalEdges("plan", () => ["a", "b", "c"].map((item) => new Send("work", { item })), ["work"])
    .addEdge("work", END);

/** "merge" waits for both "short" and "long_2". */
const joined = (long2) =>
  new StateGraph(Log)
    .addNode("short", note("short"))
    .addNode("long_1", note("long_1"))
    .addNode("long_2", long2)
    .addNode("merge", note("merge"))
    .addEdge(START, "short")
    .addEdge(START, "long_1")
    .addEdge("long_1", "long_2")
    .addEdge(["short", "long_2"], "merge")
    .addEdge("merge", END);

function workflow() {
  const write = lg.task("write", async (topic) => `essay on ${topic}`);
  return lg.entrypoint({ name: "workflow", checkpointer }, async ({ topic }) => {
    const essay = await write(topic);
    return { essay, approved: interrupt({ essay }) };
  });
}

function deltaChat(last) {
  const state = new lg.StateSchema({ messages: lg.MessagesDeltaValue });
  const echo = (s) => ({ messages: [new msg.AIMessage(`echo: ${s.messages.at(-1).content}`)] });
  return saved(line(state, { echo, ...last }));
}

function flaky() {
  let calls = 0;
  const fetchData = () => {
    calls += 1;
    if (calls === 1) throw new Error("upstream timed out");
    return { log: ["fetched"] };
  };
  return line(Log, { prepare: note("prepare"), fetch: fetchData });
}

const steps =
  (...inputs) =>
  async (t) => {
    for (const input of inputs) await t.run(input);
  };
const begin = { log: ["start"] };
const Moded = Annotation.Root({ mode: Annotation(), log: appendOnly() });

const scenarios = {
  chat_finished: {
    about: "Two finished chat turns, each with a tool call.",
    status: "idle",
    graph: () => saved(chat()),
    play: steps(
      { messages: [new msg.SystemMessage("Be brief."), new msg.HumanMessage("Weather?")] },
      says("And now? 🌧"),
    ),
  },
  interrupt_single: {
    about: "One node waits on interrupt().",
    status: "interrupted",
    graph: () => saved(approval()),
  },
  interrupt_resumed: {
    about: "An interrupt was answered and the run finished.",
    status: "idle",
    graph: () => saved(approval()),
    play: steps(begin, resume("yes")),
  },
  interrupt_sequence: {
    about: "A node asks twice; the first is answered, the second waits.",
    status: "interrupted",
    graph: () => saved(twoQuestions()),
    play: steps(begin, resume("Ada")),
  },
  interrupt_parallel: {
    about: "Two nodes of one step both wait.",
    status: "interrupted",
    graph: () => saved(twoReviewers()),
  },
  interrupt_parallel_one_answered: {
    about: "Two nodes waited; legal was answered by id and finished, finance still waits.",
    status: "interrupted",
    when: isModern,
    graph: () => saved(twoReviewers()),
    async play(t) {
      await t.run(begin);
      await t.run(resume({ [t.raised.find((i) => i.value === "Legal ok?").id]: "fine" }));
    },
  },
  interrupt_beside_finished_node: {
    about: "One node waits; its sibling finished, so its result is only in the writes table.",
    status: "interrupted",
    graph: () => saved(abreast(Log, { quick: note("quick"), slow: later(ask("Go on?")) })),
  },
  interrupt_subgraph: {
    about: "A node inside a subgraph waits.",
    status: "interrupted",
    graph: () => saved(line(Log, { intake: note("intake"), child: approval().compile() })),
  },
  breakpoint_before: {
    about: "Stopped by interruptBefore.",
    status: "interrupted",
    doubt: NO_END_MARK,
    graph: () => saved(threeSteps(), { interruptBefore: ["two"] }),
  },
  breakpoint_after: {
    about: "Stopped by interruptAfter.",
    status: "interrupted",
    doubt: NO_END_MARK,
    graph: () => saved(threeSteps(), { interruptAfter: ["two"] }),
  },
  error_in_node: {
    about: "A node threw.",
    status: "error",
    graph: () => saved(line(Log, { prepare: note("prepare"), charge: fail(new TypeError("card number is missing")) })),
  },
  error_then_retry: {
    about: "A node threw, then a run with null input finished.",
    status: "idle",
    graph: () => saved(flaky()),
    play: steps(begin, null),
  },
  killed_mid_node: {
    about: "The process got SIGKILL inside the second node.",
    status: "busy",
    doubt: NO_END_MARK,
    dies: true,
    graph: () => saved(line(Log, { one: note("one"), two: die })),
  },
  send_pending: {
    about: "Three Send tasks are queued behind interruptBefore.",
    status: "interrupted",
    doubt: NO_END_MARK,
    graph: () =>
      saved(
        fanOut(({ item }) => ({ log: [item] })),
        { interruptBefore: ["work"] },
      ),
  },
  send_killed: {
    about: "Two of three Send tasks finished before the process got SIGKILL.",
    status: "busy",
    doubt: NO_END_MARK,
    dies: true,
    graph: () => saved(fanOut(({ item }) => (item === "b" ? die() : { log: [item] }))),
  },
  join_half_filled: {
    about: "A join has one of its two inputs; the other branch waits on interrupt().",
    status: "interrupted",
    graph: () => saved(joined(ask("Finish the long branch?"))),
  },
  join_ready: {
    about: "A join has both inputs and its node is held by interruptBefore.",
    status: "interrupted",
    doubt: NO_END_MARK,
    graph: () => saved(joined(note("long_2")), { interruptBefore: ["merge"] }),
  },
  join_finished: {
    about: "A graph with a join ran to the end.",
    status: "idle",
    graph: () => saved(joined(note("long_2"))),
  },
  functional_interrupted: {
    about: "An entrypoint waits after one finished task.",
    status: "interrupted",
    graph: workflow,
    play: once({ topic: "tides" }),
  },
  functional_finished: {
    about: "An entrypoint was resumed and returned.",
    status: "idle",
    graph: workflow,
    play: steps({ topic: "tides" }, resume(true)),
  },
  update_state: {
    about: "updateState edited a finished thread as its last node.",
    status: "idle",
    graph: () => saved(threeSteps()),
    async play(t) {
      await t.run(begin);
      await t.graph.updateState(t.config, { log: ["edited"] }, "three");
    },
  },
  fork_not_run: {
    about: "updateState branched from an earlier checkpoint; the branch has not been run.",
    status: "interrupted",
    doubt: { ...NO_END_MARK, why: "work remains and only metadata.source hints that nothing is running" },
    graph: () => saved(threeSteps()),
    async play(t) {
      await t.run(begin);
      const earlier = (await t.history()).find((s) => s.next[0] === "two");
      await t.graph.updateState(earlier.config, { log: ["forked"] }, "one");
    },
  },
  fork_finished: {
    about: "A branch from an earlier checkpoint ran to the end; history holds both branches.",
    status: "idle",
    graph: () => saved(threeSteps()),
    async play(t) {
      await t.run(begin);
      const earlier = (await t.history()).find((s) => s.next[0] === "two");
      await t.run(null, await t.graph.updateState(earlier.config, { log: ["forked"] }, "one"));
    },
  },
  agent_approval_pending: {
    about: "createAgent with humanInTheLoopMiddleware waits for a decision on a tool call.",
    status: "interrupted",
    when: isModern && Boolean(versionOf("langchain")),
    graph: refundAgent,
    play: once(says("Refund order A-17")),
  },
  agent_approval_given: {
    about: "The same agent after the tool call was approved.",
    status: "idle",
    when: isModern && Boolean(versionOf("langchain")),
    graph: refundAgent,
    play: steps(says("Refund order A-17"), resume({ decisions: [{ type: "approve" }] })),
  },
  delta_messages: {
    about: "Three turns on a delta channel: the messages are only in the writes table.",
    status: "idle",
    when: Boolean(lg.MessagesDeltaValue),
    graph: () => deltaChat(),
    play: steps(says("one"), says("two"), says("three")),
  },
  delta_snapshot: {
    about: "A list on a delta channel: a snapshot every third update, then later writes.",
    status: "idle",
    doubt: { why: "the reducer is code and is not stored; this one appends", fields: ["values"] },
    when: Boolean(lg.DeltaValue),
    graph() {
      const reducer = (list, writes) => list.concat(...writes);
      const log = new lg.DeltaValue(
        z.array(z.string()).default(() => []),
        { reducer, snapshotFrequency: 3 },
      );
      return saved(line(new lg.StateSchema({ log }), { a: note("a"), b: note("b"), c: note("c"), d: note("d") }));
    },
  },
  mode_plan: {
    about: "State has a key named mode; the thread waits while it is plan.",
    status: "interrupted",
    graph: () => saved(line(Moded, { propose: note("propose"), confirm: ask("Apply the plan?") })),
    play: once({ mode: "plan" }),
  },
  mode_act: {
    about: "State has a key named mode; a node changed it from plan to act.",
    status: "idle",
    graph: () => saved(line(Moded, { apply: () => ({ mode: "act", log: ["apply"] }) })),
    play: once({ mode: "plan" }),
  },
  rich_values: {
    about: "Values that JSON has no type for.",
    status: "idle",
    graph() {
      const values = {
        set: new Set(["a", 2]),
        map: new Map([
          ["k", { deep: new Set([1]) }],
          [7, "seven"],
        ]),
        date: new Date("2025-03-04T05:06:07.089Z"),
        bytes: new Uint8Array([0, 255, 128, 10]),
        holes: { missing: undefined, list: [1, undefined, null] },
        failure: new RangeError("out of range"),
        pattern: /^a+b$/gi,
        numbers: [NaN, Infinity, 0.1, 1e21, Number.MAX_SAFE_INTEGER],
      };
      const state = Annotation.Root(Object.fromEntries(Object.keys(values).map((k) => [k, Annotation()])));
      return saved(line(state, { fill: () => values }));
    },
    play: once({ date: null }),
  },
  run_metadata: {
    about: "The run had metadata, tags and extra configurable keys; none of them reaches the file.",
    status: "idle",
    graph: () => saved(line(Log, { one: note("one") })),
    play: (t) =>
      t.run(begin, {
        metadata: { user_id: "u-42", graph_id: "support" },
        tags: ["nightly"],
        configurable: { ...t.config.configurable, tenant: "acme" },
      }),
  },
};

// ---- run ----

const play = (scenario, thread) => (scenario.play ?? once({ log: ["start"] }))(thread);

if (childScenario) {
  const scenario = scenarios[childScenario];
  await play(scenario, new Thread(childScenario, scenario.graph()));
  process.exit(1); // the scenario should have ended this process
}

const threads = {};
for (const [id, scenario] of Object.entries(scenarios)) {
  if (scenario.when === false) {
    console.log(`skipped on this version: ${id}`);
    continue;
  }
  const thread = new Thread(id, scenario.graph());
  if (scenario.dies) {
    const child = spawnSync(process.execPath, [fileURLToPath(import.meta.url), outDir, name, id], { stdio: "inherit" });
    assert.equal(child.signal, "SIGKILL", `${id}: the run was not killed`);
  } else {
    await play(scenario, thread);
  }
  await sleep(150); // let tasks that outlive a failed run finish writing
  threads[id] = await thread.expected(scenario);
}

checkpointer.db.exec("VACUUM");
checkpointer.db.pragma("wal_checkpoint(TRUNCATE)");
checkpointer.db.close();

const packages = ["langgraph", "langgraph-checkpoint", "langgraph-checkpoint-sqlite", "core"].map(
  (p) => `@langchain/${p}`,
);
const writer = Object.fromEntries([...packages, "langchain"].map((p) => [p, versionOf(p)]));
fs.writeFileSync(path.join(outDir, `${name}.expected.json`), `${JSON.stringify({ writer, threads }, null, 1)}\n`);
console.log(`${name}: ${Object.keys(threads).length} threads, ${fs.statSync(dbPath).size} bytes`);
