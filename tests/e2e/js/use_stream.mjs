// Mounts React's useStream on a thread, as a refreshed page does, and prints what it restored.

import { useStream } from "@langchain/langgraph-sdk/react";
import { JSDOM } from "jsdom";
import { createElement, useEffect } from "react";

const [apiUrl, apiKey, threadId, source] = process.argv.slice(2);
const { window } = new JSDOM("<main></main>");
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator; // Node 20 has none
const { createRoot } = await import("react-dom/client"); // it looks for the DOM as it loads

function Chat({ onRestored, onError }) {
  const fetchStateHistory = source === "history";
  const stream = useStream({ apiUrl, apiKey, threadId, assistantId: "agent", fetchStateHistory, onError });
  const { messages, interrupt } = stream;
  useEffect(() => {
    if (!messages.length) return;
    onRestored({ messages: messages.map((message) => message.content), question: interrupt?.value });
  });
  return null;
}

const root = createRoot(document.querySelector("main"));
const restored = await new Promise((onRestored, onError) => {
  root.render(createElement(Chat, { onRestored, onError }));
});
root.unmount();
console.log(JSON.stringify(restored));
