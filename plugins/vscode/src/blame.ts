// A hover that says which turn wrote a line.

import * as vscode from "vscode";

import { Daemon } from "./daemon";
import { TurnbackError } from "./protocol";
import { joined, oneLine } from "./text";
import { realPath, Workspaces } from "./workspaces";

export function showBlameOnHover(daemon: Daemon, workspaces: Workspaces): vscode.Disposable {
  async function provideHover(document: vscode.TextDocument, { line }: vscode.Position) {
    const path = await realPath(document.uri.fsPath);
    const workspace = workspaces.rootOf(path);
    // The daemon counts the lines of the file on disk.
    if (!workspace || document.isDirty) return undefined;
    try {
      const { lines, turns } = await daemon.call("blame", { workspace, path });
      const turn = turns.find(({ id }) => id === lines[line]?.turn);
      if (!turn) return undefined;
      const heading = joined([`Turnback ${turn.id}`, turn.by, new Date(turn.began_at).toLocaleString()]);
      // Outside a code block, an address in a prompt would become a link, escaped or not.
      const text = joined([oneLine(heading), turn.label && `Prompt: ${oneLine(turn.label)}`], "\n");
      return new vscode.Hover(new vscode.MarkdownString().appendCodeblock(text, "plaintext"));
    } catch (error) {
      // Nobody asked for this hover, so a file without blame is no cause for a message.
      if (error instanceof TurnbackError) return undefined;
      throw error;
    }
  }
  return vscode.languages.registerHoverProvider({ scheme: "file" }, { provideHover });
}
