// The plugin for DSH, which speaks to Turnback as Claude Code would. It is installed with send.js in front of it.

export const name = "turnback";

const textOf = (blocks) => blocks.map((block) => block.text ?? "").join("");
const contextIn = (reply) => reply?.hookSpecificOutput?.additionalContext;
const forModel = (text) => ({
  id: crypto.randomUUID(),
  role: "user",
  content: [{ type: "text", text }],
  source: { kind: "plugin", plugin: name },
});

export function apply(ctx) {
  // DSH does not wait for the listeners of every event, so these could overtake one another without a queue.
  const queues = new WeakMap();
  const unfinished = new WeakSet();

  const tell = harmless((session, hook_event_name, fields = () => ({})) => {
    const { id, cwd = process.cwd(), origin, parentSession } = session.header;
    const parent_session_id = origin === "subagent" ? parentSession : undefined;
    const payload = { hook_event_name, session_id: id, parent_session_id, cwd, ...fields() };
    queues.set(session, Promise.resolve(queues.get(session)).then(() => send("dsh", payload)));
    return queues.get(session);
  });

  const callOf = (exec) => ({ tool_name: exec.name, tool_input: exec.arguments, tool_use_id: exec.callId });

  const tellEnd = (exec, result) =>
    tell(exec.agent?.session, result.isError ? "PostToolUseFailure" : "PostToolUse", () => ({
      ...callOf(exec),
      [result.isError ? "error" : "tool_response"]: textOf(result.content),
      is_interrupt: exec.signal?.aborted,
    }));

  // Only people can run DSH's commands. A setup with no screen lacks the service, and so the command.
  ctx.inject(
    ["commands"],
    harmless(({ commands }) => {
      commands.register({
        name,
        description: "Take back what the agent did to your files",
        input: { hint: "undo [TURN] | redo | yes" },
        async handler({ agent, rawInput }) {
          const reply = await tell(agent.session, "Typed", () => ({ text: `turnback ${rawInput.trim() || "undo"}` }));
          if (reply?.reason) return { kind: "success", text: reply.reason };
          return { kind: "error", text: "This takes `undo [TURN]`, `redo` or `yes`, and needs Turnback's daemon." };
        },
      });
    }),
  );

  ctx.on("agent/session-start", ({ agent }) => void tell(agent.session, "SessionStart"));
  ctx.on("agent/disposed", ({ agent }) => void tell(agent.session, "SessionEnd"));

  ctx.on("agent/pre-step", async ({ agent, messages }, next) => {
    // Plugins, this one included, also put messages before the model. Those are not prompts.
    const typed = messages.filter((message) => message.source?.kind === "user");
    const prompt = () => ({ prompt: typed.map((message) => textOf(message.content)).join("\n") });
    const context = typed.length > 0 && contextIn(await tell(agent.session, "UserPromptSubmit", prompt));
    const notices = messages.filter(({ source }) => source?.plugin === "tool-jobs" || source?.senderSessionId);
    if (notices.length > 0) {
      await tell(agent.session, "Woken", () => ({
        notices: notices.map((message) => textOf(message.content)).join("\n"),
        senders: notices.map((message) => message.source.senderSessionId),
      }));
    }
    const step = await next();
    return context && step.kind === "enter" ? { ...step, messages: [...step.messages, forModel(context)] } : step;
  });

  ctx.on("tools/pre-execute", async (exec, next) => {
    unfinished.add(exec);
    const verdict = (await tell(exec.agent?.session, "PreToolUse", () => callOf(exec)))?.hookSpecificOutput;
    if (verdict?.permissionDecision === "deny") return { kind: "deny", reason: verdict.permissionDecisionReason };
    const others = await next();
    const asks = verdict?.permissionDecision === "ask" && others.kind !== "deny";
    return asks ? { kind: "ask", reason: verdict.permissionDecisionReason } : others;
  });

  ctx.on("tools/post-execute", async (exec, result, next) => {
    unfinished.delete(exec);
    const context = contextIn(await tellEnd(exec, result));
    const others = await next();
    return context ? { ...others, additionalContexts: [forModel(context), ...(others.additionalContexts ?? [])] } : others;
  });

  ctx.on("tools/result", (exec, result) => {
    if (unfinished.delete(exec)) void tellEnd(exec, result);
  });

  ctx.on(
    "agent/turn-stopping",
    harmless(async ({ agent }) => {
      const reply = await tell(agent.session, "Stop");
      if (reply?.decision === "block") agent.steer(forModel(reply.reason));
    }),
  );

  ctx.on("session/event", (session, { type, data }) => {
    const reason = type === "turn/end" ? data.reason?.kind : "completed";
    if (reason !== "completed") void tell(session, reason === "aborted" ? "Interrupt" : "StopFailure");
  });
}
