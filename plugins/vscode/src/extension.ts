// Wires the parts together. All behaviour is the daemon's.

import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";

import { showBlameOnHover } from "./blame";
import { Checks } from "./checks";
import { Daemon } from "./daemon";
import { Documents, FileInTurn } from "./documents";
import { Findings } from "./findings";
import { report } from "./messages";
import { ChosenHunks, Review } from "./review";
import { Row } from "./rows";
import { announceSaves } from "./saving";
import { Undoing } from "./undoing";
import { HistoryView, TurnsView } from "./views";
import { Workspaces } from "./workspaces";

const GATHER_MS = 300;

/** However often the result is called, `work` runs once at a time, and once after the last call. */
function gathered(work: () => Promise<void>): () => Promise<void> {
  let [isRunning, isDue] = [false, false];
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue) {
      await sleep(GATHER_MS);
      isDue = false;
      await work().catch(report);
    }
    isRunning = false;
  };
}

export function activate(context: vscode.ExtensionContext): void {
  const daemon = new Daemon(() => vscode.workspace.getConfiguration("turnback").get("program", "turnback"));
  const workspaces = new Workspaces(daemon);
  const documents = new Documents(daemon);
  const undoing = new Undoing(daemon, documents);
  const turns = new TurnsView("turnback.turns", daemon, workspaces);
  const history = new HistoryView("turnback.history", daemon, workspaces);
  const findings = new Findings(daemon, workspaces);
  const review = new Review(daemon, workspaces);
  const checks = new Checks(daemon, workspaces, documents);

  // Findings wait for the audit's scans, and the views must not wait for them.
  const refreshFindings = gathered(() => findings.refresh());
  const refreshReview = gathered(() => review.refresh());
  const refresh = gathered(async () => {
    await workspaces.refresh();
    turns.refresh();
    history.refresh();
    void refreshFindings();
    void refreshReview();
    await checks.refresh();
  });

  const inWorkspace = (act: (workspace: string) => Promise<void>) => async () => {
    const workspace = await workspaces.choose();
    if (workspace) await act(workspace);
  };
  const onFile = (act: (file: FileInTurn) => unknown) => (row: Row) => row.file && act(row.file);

  const commands: Record<string, (argument: never) => unknown> = {
    start: refresh,
    refresh,
    watch: async () => {
      const folders = vscode.workspace.workspaceFolders;
      const folder = folders?.length === 1 ? folders[0] : await vscode.window.showWorkspaceFolderPick();
      if (!folder) return;
      const progress = { location: vscode.ProgressLocation.Notification, title: "Taking the first snapshot" };
      await vscode.window.withProgress(progress, () => daemon.call("watch", { workspace: folder.uri.fsPath }));
      await refresh();
    },
    undo: inWorkspace((workspace) => undoing.offer("undo", { workspace })),
    redo: inWorkspace((workspace) => undoing.offer("redo", { workspace })),
    keep: (chosen: ChosenHunks) => daemon.call("review.keep", chosen),
    takeBack: (chosen: ChosenHunks) => undoing.offer("review.undo", chosen),
    runChecks: inWorkspace((workspace) => checks.run(workspace)),
    showHistory: () => vscode.commands.executeCommand("turnback.history.focus"),
    undoTurn: ({ turn }: Row) => turn && undoing.offer("undo", { workspace: turn.workspace, turns: [turn.turn] }),
    undoChange: onFile(({ workspace, turn, path }) => undoing.offer("undo", { workspace, turns: [turn], paths: [path] })),
    restore: onFile(({ workspace, turn, path }) => undoing.offer("restore", { workspace, before: turn, paths: [path] })),
    openFile: onFile(({ workspace, path }) =>
      vscode.commands.executeCommand("vscode.open", workspaces.uriOf(workspace, path)),
    ),
    showChange: (file: FileInTurn) => documents.showChange(file),
    showMore: (showMore: () => void) => showMore(),
  };
  for (const [name, run] of Object.entries(commands)) {
    const guarded = (argument: never) => daemon.ensureRunning().then(() => run(argument)).catch(report);
    context.subscriptions.push(vscode.commands.registerCommand(`turnback.${name}`, guarded));
  }

  const following = new AbortController();
  context.subscriptions.push(
    documents,
    turns,
    history,
    findings,
    review,
    checks,
    announceSaves(daemon),
    showBlameOnHover(daemon, workspaces),
    vscode.window.onDidChangeActiveTextEditor((editor) => history.follow(editor)),
    vscode.window.onDidChangeVisibleTextEditors(refreshReview),
    // A reload from the disk shifts the marks.
    vscode.workspace.onDidChangeTextDocument(({ document }) => document.isDirty || refreshReview()),
    // A change inside an open turn is no event, yet it can make a check stale.
    vscode.workspace.onDidSaveTextDocument(refresh),
    vscode.window.onDidChangeWindowState(({ focused }) => focused && refresh()),
    vscode.workspace.onDidChangeWorkspaceFolders(refresh),
    { dispose: () => following.abort() },
  );
  history.follow(vscode.window.activeTextEditor);
  void refresh();
  daemon.follow(refresh, following.signal).catch(report);
}
