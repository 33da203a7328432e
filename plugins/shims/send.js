// Written by `turnback hooks install`, and removed by `turnback hooks uninstall`. Edits will be lost.
import { spawn } from "node:child_process";

const HOOK_PROGRAM = "@HOOK_PROGRAM@";
const MISSING = "@MISSING@";
let isMissing = false;
let hasSaidMissing = false;

/** Turnback's reply to one event. The hook keeps the deadline. Never rejects: that would block the tool. */
function send(agent, payload) {
  return new Promise((resolve) => {
    const input = JSON.stringify(payload);
    const hook = spawn(HOOK_PROGRAM, [agent], { cwd: "/", stdio: ["pipe", "pipe", "ignore"] });
    const chunks = [];
    hook.on("spawn", () => (isMissing = false));
    hook.on("error", ({ code }) => {
      isMissing = code === "ENOENT";
      resolve("");
    });
    hook.on("close", () => resolve(Buffer.concat(chunks).toString()));
    hook.stdout.on("data", (chunk) => chunks.push(chunk));
    hook.stdin.on("error", () => {});
    hook.stdin.end(input);
  })
    .then((text) => JSON.parse(text) ?? {})
    .catch(() => ({}));
}

/** For a prompt that was just sent: that Turnback is not installed, if that has not been said yet. */
function missingNotice() {
  if (!isMissing || hasSaidMissing) return undefined;
  hasSaidMissing = true;
  return MISSING;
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
