// Written by `turnback hooks install`, and removed by `turnback hooks uninstall`. Edits will be lost.
import { spawn } from "node:child_process";

const HOOK_PROGRAM = "@HOOK_PROGRAM@";

/** Turnback's reply to one event. The hook keeps the deadline. Never rejects: that would block the tool. */
function send(agent, payload) {
  return new Promise((resolve) => {
    const input = JSON.stringify(payload);
    const hook = spawn(HOOK_PROGRAM, [agent], { cwd: "/", stdio: ["pipe", "pipe", "ignore"] });
    const chunks = [];
    hook.on("error", () => resolve(""));
    hook.on("close", () => resolve(Buffer.concat(chunks).toString()));
    hook.stdout.on("data", (chunk) => chunks.push(chunk));
    hook.stdin.on("error", () => {});
    hook.stdin.end(input);
  })
    .then((text) => JSON.parse(text) ?? {})
    .catch(() => ({}));
}

/** Whether the daemon should be asked if this is one of its commands. */
const mayBeCommand = (text) => /^\W*turnback\s/i.test(text);

/** `handler`, with any fault of ours kept from the agent. */
function harmless(handler) {
  return async (...args) => {
    try {
      return await handler(...args);
    } catch {
      return undefined;
    }
  };
}
