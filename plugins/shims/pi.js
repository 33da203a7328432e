// The extension for pi. It is installed with send.js in front of it.

export default function turnback(pi) {
  let lastMessage = "";
  const on = (name, handler) => pi.on(name, harmless(handler));
  const forModel = (content) => ({ customType: "turnback", content, display: true });

  async function tell(name, event, ctx) {
    const session_id = ctx.sessionManager.getSessionId();
    const reply = await send("pi", { hook_event_name: name, event, session_id, cwd: ctx.cwd, hasUI: ctx.hasUI });
    if (reply.message && ctx.hasUI) ctx.ui.notify(reply.message, "warning");
    return reply;
  }

  for (const name of ["session_start", "agent_settled", "session_shutdown"]) {
    on(name, async (event, ctx) => void (await tell(name, event, ctx)));
  }

  /** Returns whether it was a command. A plan is confirmed in a dialog, where there is a screen for one. */
  async function obey(text, source, ctx) {
    const say = (text) => tell("input", { text, source, hasDialog: ctx.hasUI }, ctx);
    let reply = await say(text);
    if (!reply.instead) return false;
    while (reply.ask) reply = await say((await ctx.ui.confirm("Turnback", reply.instead)) ? "turnback yes" : "turnback no");
    const answer = reply.instead ?? "Turnback did not answer. See `turnback log` in a terminal.";
    if (ctx.hasUI) ctx.ui.notify(answer, "info");
    else console.error(answer);
    return true;
  }

  // This comes before skills and templates are expanded, and says whether an extension wrote the text.
  on("input", async ({ text, source }, ctx) => {
    if (mayBeCommand(text) && (await obey(text, source, ctx))) return { action: "handled" };
  });

  // An extension can call a command too, so here only the dialog confirms.
  pi.registerCommand("turnback", {
    description: "Take back what the agent did to your files: undo [TURN], or redo",
    getArgumentCompletions: (start) =>
      ["undo", "redo"].filter((verb) => verb.startsWith(start) && verb !== start).map((value) => ({ value, label: value })),
    handler: harmless(async (words, ctx) => {
      if (!ctx.hasUI) return console.error("With no screen, leave out the slash: turnback undo");
      const isObeyed = await obey(`turnback ${words.trim() || "undo"}`, "interactive", ctx);
      if (!isObeyed) ctx.ui.notify("This takes `undo [TURN]` or `redo`, and needs Turnback's daemon.", "warning");
    }),
  });

  on("before_agent_start", async ({ prompt }, ctx) => {
    lastMessage = "";
    const { context = missingNotice() } = await tell("before_agent_start", { prompt }, ctx);
    if (context) return { message: forModel(context) };
  });

  // A call that is blocked, by anyone, has no result. Its end is reported from `tool_execution_end`.
  const unfinished = new Set();

  on("tool_call", async (event, ctx) => {
    unfinished.add(event.toolCallId);
    const { block, ask, reason, start_script } = await tell("tool_call", event, ctx);
    // Bash reads this file first, if it is there. A BASH_ENV of the user's own stays, and then nothing is observed.
    if (start_script) process.env.BASH_ENV ??= start_script;
    if (block && !(ask && ctx.hasUI && (await ctx.ui.confirm("Turnback", reason)))) return { block, reason };
  });

  on("tool_result", async (event, ctx) => {
    unfinished.delete(event.toolCallId);
    const { context } = await tell("tool_result", event, ctx);
    if (context) return { content: [...event.content, { type: "text", text: context }] };
  });

  on("tool_execution_end", async (event, ctx) => {
    if (unfinished.delete(event.toolCallId)) await tell("tool_execution_end", event, ctx);
  });

  on("message_end", ({ message }) => {
    if (message.role === "assistant") lastMessage = message.content.map((part) => part.text ?? "").join("");
  });

  on("agent_before_settle", async ({ outcome, entries }, ctx) => {
    const { send_back } = await tell("agent_before_settle", { outcome, lastMessage }, ctx);
    if (send_back) return { entries: [...entries, { type: "custom_message", ...forModel(send_back) }], continue: true };
  });
}
