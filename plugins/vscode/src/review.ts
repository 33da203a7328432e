// Marks the hunks that wait for review, each with a lens to keep it or take it back.

import * as vscode from "vscode";

import { Daemon } from "./daemon";
import { ReviewHunk, TurnbackError } from "./protocol";
import { joined } from "./text";
import { realPath, Workspaces } from "./workspaces";

export interface ChosenHunks {
  workspace: string;
  ids: string[];
}

function lensesOf(workspace: string, hunk: ReviewHunk, document: vscode.TextDocument): vscode.CodeLens[] {
  const { range } = document.lineAt(Math.min(hunk.line, document.lineCount) - 1);
  const what = hunk.kind === "edited" ? `+${hunk.additions} −${hunk.deletions}` : hunk.kind;
  const chosen: ChosenHunks = { workspace, ids: [hunk.id] };
  return [
    { title: "Keep", command: "turnback.keep", arguments: [chosen] },
    { title: "Take Back…", command: "turnback.takeBack", arguments: [chosen] },
    { title: joined([what, hunk.turns.join(", ")]), command: "" },
  ].map((command) => new vscode.CodeLens(range, command));
}

export class Review implements vscode.CodeLensProvider, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.changed.event;
  private readonly marks = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("diffEditor.insertedLineBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.addedForeground"),
  });
  private readonly provider = vscode.languages.registerCodeLensProvider({ scheme: "file" }, this);

  constructor(
    private readonly daemon: Daemon,
    private readonly workspaces: Workspaces,
  ) {}

  async refresh(): Promise<void> {
    this.changed.fire();
    for (const editor of vscode.window.visibleTextEditors.filter(({ document }) => !document.isDirty)) {
      const added = (await this.hunksIn(editor.document)).hunks.filter(({ additions }) => additions > 0);
      const ranges = added.map(({ line, additions }) => new vscode.Range(line - 1, 0, line + additions - 2, 0));
      editor.setDecorations(this.marks, ranges);
    }
  }

  async provideCodeLenses(document: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    const { workspace, hunks } = await this.hunksIn(document);
    return hunks.flatMap((hunk) => lensesOf(workspace, hunk, document));
  }

  dispose(): void {
    for (const each of [this.changed, this.marks, this.provider]) each.dispose();
  }

  private async hunksIn(document: vscode.TextDocument): Promise<{ workspace: string; hunks: ReviewHunk[] }> {
    const none = { workspace: "", hunks: [] };
    // The daemon counts the lines of the file on disk.
    if (document.isDirty || document.uri.scheme !== "file") return none;
    const path = await realPath(document.uri.fsPath);
    const workspace = this.workspaces.rootOf(path);
    try {
      return workspace ? await this.daemon.call("review", { workspace, paths: [path] }) : none;
    } catch (error) {
      // Nobody asked for these marks, so the daemon's refusal is no cause for a message.
      if (error instanceof TurnbackError) return none;
      throw error;
    }
  }
}
