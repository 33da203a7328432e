// Undo, redo and restore: show the plan, ask, and apply exactly that one.

import * as path from "node:path";
import * as vscode from "vscode";

import { Daemon } from "./daemon";
import { Documents } from "./documents";
import { inform, warn } from "./messages";
import { describe, notBack, PlanMethod, Preview, tally, turnNames, TURNS_DESCRIBED, WAYS_ON, WORDS } from "./preview";
import { PlanParams, Report, TurnbackError } from "./protocol";
import { inert } from "./text";
import { realPath } from "./workspaces";

const ITEMS_IN_DIALOG = 10;
const SAVE = "Save and Preview Again";
const LIST_ALL = "List All";

type Unsaved = vscode.TextDocument | vscode.NotebookDocument;

async function unsavedIn(root: string, plan: Report): Promise<Unsaved[]> {
  const touched = new Set(
    plan.details
      .filter(({ status }) => status !== "skipped")
      .flatMap((detail) => (detail.to ? [detail, detail.to] : [detail]))
      .map((named) => path.resolve(root, named.path)),
  );
  const unsaved = [];
  for (const document of [...vscode.workspace.textDocuments, ...vscode.workspace.notebookDocuments]) {
    if (document.isDirty && document.uri.scheme === "file" && touched.has(await realPath(document.uri.fsPath))) {
      unsaved.push(document);
    }
  }
  return unsaved;
}

export class Undoing {
  constructor(
    private readonly daemon: Daemon,
    private readonly documents: Documents,
  ) {}

  /** `notice` says why the plan is shown again. */
  async offer(method: PlanMethod, params: PlanParams, notice?: string): Promise<void> {
    const { workspace } = params;
    const plan = await this.request(method, { ...params, dry_run: true });
    const described = plan.turns.length <= TURNS_DESCRIBED ? plan.turns : [];
    const shown = await Promise.all(
      described.map((turn) => this.daemon.call("show", { workspace: plan.worktree ?? workspace, turn })),
    );
    const unsaved = await unsavedIn(workspace, plan);

    const choices = new Map<string, () => Promise<void>>();
    if (unsaved.length > 0) {
      choices.set(SAVE, async () => {
        await Promise.all(unsaved.map((document) => document.save()));
        await this.offer(method, params);
      });
    }
    if (plan.stops[0]) {
      for (const [button, lifted] of Object.entries(params.ids ? {} : (WAYS_ON[plan.stops[0].kind] ?? {}))) {
        choices.set(button, () => this.offer(method, { ...params, ...lifted }));
      }
    } else {
      const button = WORDS[method].button + (unsaved.length > 0 ? " Anyway" : "");
      choices.set(button, () => this.apply(method, params, plan, unsaved));
    }

    const names = unsaved.map(({ uri }) => vscode.workspace.asRelativePath(uri));
    const preview = { plan, turns: shown.map(({ turn }) => turn), unsaved: names, notice };
    const chosen = await this.ask(`${WORDS[method].question} ${turnNames(plan)}`, preview, [...choices.keys()]);
    if (chosen) await choices.get(chosen)?.();
  }

  private async ask(subject: string, preview: Preview, buttons: string[]): Promise<string | undefined> {
    const [brief, full] = [describe(preview, ITEMS_IN_DIALOG), describe(preview)];
    const options = { modal: true, detail: inert(brief) };
    const offered = brief === full ? buttons : [...buttons, LIST_ALL];
    const chosen = await vscode.window.showWarningMessage(`${subject}?`, options, ...offered);
    if (chosen !== LIST_ALL) return chosen;
    // A dialog would keep the list from being scrolled.
    await this.documents.showReport(subject, full);
    return warn(`${subject}? ${tally(preview.plan, "to change")}.`, ...buttons, "Cancel");
  }

  private async apply(method: PlanMethod, params: PlanParams, plan: Report, warnedOf: Unsaved[]): Promise<void> {
    if ((await unsavedIn(params.workspace, plan)).some((document) => !warnedOf.includes(document))) {
      return this.offer(method, params, "A file was edited after the preview. Nothing was written.");
    }
    try {
      const progress = { location: vscode.ProgressLocation.Window, title: "Turnback: applying the plan" };
      const report = await vscode.window.withProgress(progress, () =>
        this.request(method, { ...params, plan_id: plan.plan_id }),
      );
      const done = `${WORDS[method].done} ${report.complete ? "" : "part of "}${turnNames(report)}`;
      const outcome = `${report.turn ? done : "Nothing was changed"}: ${tally(report, "changed")}.`;
      if (report.complete) void inform(outcome);
      else void warn(`Not back: ${notBack(report).slice(0, 3).join("; ")}. ${outcome} ${report.hints.join("; ")}`);
    } catch (error) {
      if (!(error instanceof TurnbackError && ["stale", "conflict"].includes(error.kind))) throw error;
      await this.offer(method, params, "The workspace changed after the preview. Nothing was written.");
    }
  }

  private async request(method: PlanMethod, params: PlanParams): Promise<Report> {
    const pages = [];
    for await (const page of this.daemon.pages(method, params)) pages.push(page);
    return { ...pages[0]!, details: pages.flatMap(({ details }) => details) };
  }
}
