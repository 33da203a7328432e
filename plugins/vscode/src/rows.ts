// The rows of both views. Labels and tooltips are plain strings, never Markdown.

import * as path from "node:path";
import * as vscode from "vscode";

import { FileInTurn } from "./documents";
import { explanation } from "./messages";
import { Change, Turn } from "./protocol";
import { author, exactPath, inert, joined, lineCounts, oneLine, plural, title } from "./text";

const { Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
const KIND_ICONS: Record<string, string> = {
  agent: "sparkle",
  run: "terminal",
  outside: "person",
  undo: "discard",
  apply: "git-merge",
  check: "beaker",
};
const STATUS_COLOURS = { added: "charts.green", modified: "charts.blue", deleted: "charts.red" };
const STATUS_ICONS = { added: "diff-added", modified: "diff-modified", deleted: "diff-removed" };

export class Row extends vscode.TreeItem {
  children?: () => Promise<Row[]>;
  turn?: { workspace: string; turn: string };
  file?: FileInTurn;
}

function icon(name: string, colour?: string | false): vscode.ThemeIcon {
  return new vscode.ThemeIcon(name, colour ? new vscode.ThemeColor(colour) : undefined);
}

function showing(file: FileInTurn): vscode.Command {
  return { command: "turnback.showChange", title: "Show Change", arguments: [file] };
}

function when(at: string): string {
  const date = new Date(at);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString(vscode.env.language, { timeStyle: "short" })
    : date.toLocaleDateString(vscode.env.language, { dateStyle: "medium" });
}

function describedTurn(workspace: string, turn: Turn): Row {
  const state = turn.undone ? "undone" : turn.partly_undone ? "partly undone" : !turn.ended_at && "open";
  // The state comes first, since a narrow view cuts the rest.
  const row = new Row(`${turn.id}${state ? ` (${state})` : ""}  ${title(turn)}`);
  const size = joined([plural(turn.files, "file"), lineCounts(turn)], " ");
  const findings = turn.findings && plural(turn.findings, "finding");
  row.id = JSON.stringify([workspace, turn.id]);
  row.description = joined([turn.lost, author(turn), size, findings, when(turn.began_at)]);
  row.tooltip = inert(`${turn.id}: ${title(turn)}\n${row.description}`);
  row.iconPath = icon(
    KIND_ICONS[turn.kind] ?? "circle",
    turn.undone ? "disabledForeground" : turn.lost ? "list.errorForeground" : turn.findings > 0 && "list.warningForeground",
  );
  return row;
}

export function turnRow(workspace: string, turn: Turn, changes: () => Promise<Row[]>): Row {
  const row = describedTurn(workspace, turn);
  if (turn.files > 0) {
    row.collapsibleState = Collapsed;
    row.children = changes;
    row.contextValue = turn.undone ? undefined : "turnback.turn";
    row.turn = { workspace, turn: turn.id };
  }
  return row;
}

/** A turn, in the history of one file. */
export function versionRow(workspace: string, turn: Turn, file: string): Row {
  const row = describedTurn(workspace, turn);
  row.description = joined([author(turn), when(turn.began_at)]);
  row.contextValue = "turnback.version";
  row.file = { workspace, turn: turn.id, path: file };
  row.command = showing(row.file);
  return row;
}

export function changeRow(workspace: string, turn: string, change: Change): Row {
  const file = { workspace, turn, path: exactPath(change) };
  const folder = path.dirname(file.path);
  const remarks = joined([
    lineCounts(change),
    change.note && oneLine(change.note),
    change.attribution === "unsure" && "unsure who changed it",
    change.undone && "undone",
  ]);
  const row = new Row(oneLine(path.basename(file.path) || ".") + (change.kind === "dir" ? "/" : ""));
  row.id = JSON.stringify(file);
  row.description = joined([folder !== "." && oneLine(folder), remarks]);
  row.tooltip = inert(joined([oneLine(file.path), change.status, remarks]));
  row.iconPath = icon(STATUS_ICONS[change.status], change.undone ? "disabledForeground" : STATUS_COLOURS[change.status]);
  row.contextValue = change.undone ? "turnback.change.undone" : "turnback.change";
  row.file = file;
  row.command = change.kind === "dir" ? undefined : showing(file);
  return row;
}

export function workspaceRow(root: string, turns: () => Promise<Row[]>): Row {
  const row = new Row(oneLine(path.basename(root)), Expanded);
  row.id = root;
  row.description = oneLine(path.dirname(root));
  row.iconPath = icon("root-folder");
  row.children = turns;
  return row;
}

export function moreRow(showMore: () => void): Row {
  const row = new Row("Show more");
  row.iconPath = icon("ellipsis");
  row.command = { command: "turnback.showMore", title: "Show More", arguments: [showMore] };
  return row;
}

export function errorRow(error: unknown): Row {
  const row = new Row(oneLine(explanation(error)));
  row.iconPath = icon("warning");
  return row;
}
