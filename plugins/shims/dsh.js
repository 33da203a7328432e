// The plugin for DSH, which speaks to Turnback as Claude Code would. It is installed with send.js in front of it.

export const name = "turnback";

const textOf = (blocks) => blocks.map((block) => block.text ?? "").join("");
const isSaid = (block) => block.type === "text"; // As opposed to the model's reasoning.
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
  // Each call that has not ended, with our question about it and what became of its approval.
  const openCalls = new Map();
  const lastAnswers = new WeakMap();

  const tell = harmless((session, hook_event_name, fields = () => ({})) => {
    const { id, cwd = process.cwd(), origin, parentSession } = session.header;
    const parent_session_id = origin === "subagent" ? parentSession : undefined;
    const payload = { hook_event_name, session_id: id, parent_session_id, cwd, ...fields() };
    queues.set(session, Promise.resolve(queues.get(session)).then(() => send("dsh", payload)));
    return queues.get(session);
  });

  const callOf = (exec) => ({ tool_name: exec.name, tool_input: exec.arguments, tool_use_id: exec.callId });

  function tellEnd(exec, result) {
    const { isRefused, approvedAt } = openCalls.get(exec) ?? {};
    openCalls.delete(exec);
    const event = isRefused ? "PermissionDenied" : result.isError ? "PostToolUseFailure" : "PostToolUse";
    return tell(exec.agent?.session, event, () => ({
      ...callOf(exec),
      [result.isError ? "error" : "tool_response"]: textOf(result.content),
      exit_code: result.value?.timedOut ? undefined : result.value?.exitCode,
      is_interrupt: exec.signal?.aborted,
      duration_ms: approvedAt && Date.now() - approvedAt,
    }));
  }

  /** What the user edits while DSH waits for their approval is not the call's doing. */
  function followApproval(session, type, { id, callId, outcome }) {
    for (const [exec, call] of openCalls) {
      if (type === "approval/asked" && exec.agent?.session === session && exec.callId === callId) {
        call.approval = id;
        void tell(session, "PermissionRequest", () => callOf(exec));
      } else if (type === "approval/decided" && call.approval === id) {
        Object.assign(call, outcome === "allowed-once" ? { approvedAt: Date.now() } : { isRefused: true });
      }
    }
  }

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
    const context = typed.length > 0 && (contextIn(await tell(agent.session, "UserPromptSubmit", prompt)) ?? missingNotice());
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
    const call = {};
    openCalls.set(exec, call);
    const verdict = (await tell(exec.agent?.session, "PreToolUse", () => callOf(exec)))?.hookSpecificOutput;
    if (verdict?.permissionDecision === "deny") return { kind: "deny", reason: verdict.permissionDecisionReason };
    const others = await next();
    if (verdict?.permissionDecision !== "ask" || others.kind === "deny") return others;
    call.question = verdict.permissionDecisionReason;
    return { kind: "ask", reason: call.question };
  });

  ctx.on("tools/post-execute", async (exec, result, next) => {
    const { isRefused, question } = openCalls.get(exec) ?? {};
    const reply = await tellEnd(exec, result);
    // DSH tells the model only that the user rejected the call, even where its policy asks nobody.
    const context = isRefused ? question : contextIn(reply);
    const others = await next();
    return context ? { ...others, additionalContexts: [forModel(context), ...(others.additionalContexts ?? [])] } : others;
  });

  ctx.on("tools/result", (exec, result) => {
    if (openCalls.has(exec)) void tellEnd(exec, result);
  });

  ctx.on(
    "agent/turn-stopping",
    harmless(async ({ agent }) => {
      const last_assistant_message = lastAnswers.get(agent.session);
      const reply = await tell(agent.session, "Stop", () => ({ last_assistant_message }));
      if (reply?.decision === "block") agent.steer(forModel(reply.reason));
    }),
  );

  ctx.on(
    "session/event",
    harmless((session, { type, data }) => {
      if (type.startsWith("approval/")) followApproval(session, type, data);
      if (type === "assistant/message") lastAnswers.set(session, textOf(data.message.content.filter(isSaid)));
      const reason = type === "turn/end" ? data.reason?.kind : "completed";
      if (reason !== "completed") void tell(session, reason === "aborted" ? "Interrupt" : "StopFailure");
    }),
  );
}
