// The JavaScript graphs that ask from below a plain node: in subgraphs, Sends, tasks, tools and loops.

import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { MessagesAnnotation, START, Send, StateGraph, entrypoint, interrupt, task } from "@langchain/langgraph";
import { createAgent, tool } from "langchain";
import { z } from "zod";

const QUESTION = { question: "Ship it?" };
const REVIEWS = ["Legal ok?", "Finance ok?"];

/** Meets a human message with one call of `consult` for each review. */
class ConsultingModel extends BaseChatModel {
  _llmType() {
    return "consulting";
  }

  bindTools() {
    return this;
  }

  async _generate(messages) {
    const tool_calls = REVIEWS.map((question) => ({ name: "consult", args: { question }, id: question }));
    const message = new AIMessage(messages.at(-1).type === "human" ? { content: "", tool_calls } : "Done.");
    return { generations: [{ message, text: message.text }] };
  }
}

function abreast(nodes) {
  const builder = new StateGraph(MessagesAnnotation).addNode(nodes);
  return Object.keys(nodes).reduce((graph, name) => graph.addEdge(START, name), builder);
}

export function makeNestedGraphs(checkpointer, record) {
  function act(answer) {
    record("tool", { name: "act", args: { answer } });
    return { messages: [new AIMessage(`Answer: ${JSON.stringify(answer)}`)] };
  }

  function askUntilYes() {
    while (interrupt(QUESTION) !== "yes");
    return act("yes");
  }

  const ask = (question) => act(interrupt(question));
  const review = task("review", async (question) => ask(question).messages[0].text);
  const consult = tool(({ question }) => ask(question).messages[0].text, {
    name: "consult",
    description: "Ask a person.",
    schema: z.object({ question: z.string() }),
  });
  const workflow = (replies) =>
    entrypoint({ name: "reviews", checkpointer }, async () => ({ replies: await replies() }));
  const inSubgraph = (nodes) => abreast({ inner: abreast(nodes).compile() }).compile({ checkpointer });

  return {
    subparallel: () => inSubgraph({ legal: () => ask(REVIEWS[0]), finance: () => ask(REVIEWS[1]) }),
    subtwice: () => inSubgraph({ ask: () => act([interrupt("First?"), interrupt("Second?")]) }),
    fanout: () =>
      new StateGraph(MessagesAnnotation)
        .addNode("review", ({ question }) => ask(question))
        .addConditionalEdges(START, () => REVIEWS.map((question) => new Send("review", { question })))
        .compile({ checkpointer }),
    insist: () => abreast({ ask: askUntilYes }).compile({ checkpointer }),
    tools: () => createAgent({ model: new ConsultingModel({}), tools: [consult], checkpointer }),
    tasks: () => workflow(() => Promise.all(REVIEWS.map((question) => review(question)))),
    tasksinturn: () => workflow(async () => [await review(REVIEWS[0]), await review(REVIEWS[1])]),
  };
}
