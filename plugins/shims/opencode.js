// The plugin for opencode 1.x. It is installed with send.js in front of it.

export const Turnback = async ({ client, directory }) => {
  const parents = new Map();
  const lastMessages = new Map();
  const contexts = new Map();
  // The sessions whose next message is the text of a command's file.
  const expanded = new Set();
  // opencode does not wait for `event`, so a session's events could overtake one another without these.
  const queues = new Map();
  let startScript;

  async function tell(session, name, fields) {
    const payload = { hook_event_name: name, directory, parentID: parents.get(session), ...fields };
    const sent = Promise.resolve(queues.get(session)).then(() => send("opencode", payload));
    queues.set(session, sent);
    const reply = await sent;
    if (queues.get(session) === sent) queues.delete(session);
    if (reply.message) void harmless(toast)(reply.message);
    return reply;
  }

  const toast = (message, variant = "warning") => client.tui.showToast({ body: { title: "Turnback", message, variant } });

  /** Turnback's answer, if this is one of its commands. It is put in the chat, hidden from the model. */
  const answerTo = harmless(async (text, { sessionID: id, agent, model }) => {
    if (!mayBeCommand(text)) return;
    // A subagent's prompt is the model's text. One that is resumed may not have been announced.
    const { parentID } = (await client.session.get({ path: { id } })).data;
    const { instead } = await tell(id, "typed", { input: { sessionID: id }, text, parentID });
    const body = { agent, model, noReply: true, parts: [{ type: "text", text: instead, ignored: true }] };
    if (instead) await harmless(() => client.session.prompt({ path: { id }, body }))();
    return instead;
  });

  // Only an exception keeps a message from the model. The screen reports it in a toast, which ours replaces.
  function holdBack(answer) {
    if (!answer) return;
    if (process.argv[2] === "run") console.error(answer);
    setTimeout(harmless(toast), 200, "This did not go to the model.", "info").unref?.();
    throw new Error("Turnback has answered this message");
  }

  const tellPrompt = harmless(async (input, parts) => {
    const texts = parts.map(({ text, synthetic }) => ({ text, synthetic }));
    const { context } = await tell(input.sessionID, "chat.message", { input, output: { parts: texts } });
    const missing = missingNotice();
    if (missing) void harmless(toast)(missing);
    contexts.set(input.sessionID, context ?? missing);
    lastMessages.delete(input.sessionID);
  });

  return {
    config: harmless((config) => {
      const description = "take back what the agent did to your files: undo [TURN], redo, yes";
      config.command = { ...config.command, turnback: { description, template: "turnback $ARGUMENTS" } };
    }),

    "command.execute.before": async ({ command, sessionID, arguments: words }) => {
      if (command === "turnback") holdBack(await answerTo(`turnback ${words.trim() || "undo"}`, { sessionID }));
      expanded.add(sessionID);
    },

    "chat.message": async (input, { parts }) => {
      if (parts.length > 0 && parts.every((part) => part.ignored)) return;
      const typed = expanded.delete(input.sessionID) ? [] : parts.filter((part) => !part.synthetic);
      if (typed.length === 1) holdBack(await answerTo(typed[0].text ?? "", input));
      await tellPrompt(input, parts);
    },

    "experimental.chat.system.transform": harmless(({ sessionID }, { system }) => {
      if (contexts.get(sessionID)) system.push(contexts.get(sessionID));
    }),

    "experimental.text.complete": harmless(({ sessionID }, { text }) => void lastMessages.set(sessionID, text)),

    "tool.execute.before": async (input, output) => {
      const reply = await harmless(() => tell(input.sessionID, "tool.execute.before", { input, output }))();
      if (reply?.block) throw new Error(reply.reason);
      startScript = reply?.start_script ?? startScript;
    },

    // Bash reads this file first, if it is there. A BASH_ENV of the user's own stays, and then nothing is observed.
    "shell.env": harmless((_, { env }) => {
      if (startScript && !process.env.BASH_ENV) env.BASH_ENV ??= startScript;
    }),

    "tool.execute.after": harmless(async (input, output) => {
      const { context } = await tell(input.sessionID, "tool.execute.after", { input, output });
      if (context && typeof output.output === "string") output.output += `\n\n${context}`;
    }),

    event: harmless(async ({ event }) => {
      const { info, part, sessionID = info?.id ?? part?.sessionID } = event.properties;
      if (/^session\.(created|updated)$/.test(event.type) && info.parentID) parents.set(info.id, info.parentID);
      if (/^session\.(created|idle|error|deleted)$/.test(event.type) || part?.state?.status === "error") {
        await tell(sessionID, `event:${event.type}`, { event, lastMessage: lastMessages.get(sessionID) });
      }
    }),
  };
};
