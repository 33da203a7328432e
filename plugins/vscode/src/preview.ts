// A plan in words, and the choices that it leaves. Pure.

import { Detail, PlanParams, Report, Turn } from "./protocol";
import { author, exactPath, joined, oneLine, plural, title } from "./text";

export type PlanMethod = "undo" | "redo" | "restore" | "review.undo";

export const TURNS_DESCRIBED = 3;
export const WORDS = {
  undo: { button: "Undo", question: "Undo", done: "Undid" },
  redo: { button: "Redo", question: "Take back the undo", done: "Took back the undo" },
  "review.undo": { button: "Take Back", question: "Take back a hunk of", done: "Took back a hunk of" },
  restore: { button: "Restore", question: "Restore to before", done: "Restored to before" },
};
/** By kind of stop: the buttons that lift it. */
export const WAYS_ON: Record<string, Record<string, Partial<PlanParams>>> = {
  conflict: { "Skip Those Files": { conflicts: "skip" }, "Overwrite Later Edits": { conflicts: "overwrite" } },
  unsure: { "Skip Those Changes": { unsure: "skip" }, "Include Them": { unsure: "include" } },
  open: { "Skip the Open Files": { conflicts: "skip" } },
  damaged: { "Skip What Cannot Be Read": { conflicts: "skip" } },
  head: { "Go Ahead Anyway": { ignore_head: true } },
};

const SKIPPED: Record<string, string> = { left: "left", derived: "stays", already: "as it was" };

export interface Preview {
  plan: Report;
  turns: Turn[];
  /** The names of the files that the plan touches and that have unsaved edits. */
  unsaved: string[];
  /** Why the plan is shown again. */
  notice?: string;
}

export function turnNames({ turns }: Report): string {
  return turns.length <= TURNS_DESCRIBED
    ? turns.join(", ")
    : `${turns.length} turns from ${turns.at(-1)} to ${turns[0]}`;
}

export function tally(report: Report, verb: string): string {
  return joined(
    [
      `${plural(report.rewound, "file")} ${verb}`,
      report.not_back && `${report.not_back} not back`,
      report.left && `${report.left} left as you asked`,
      report.conflicts && plural(report.conflicts, "conflict"),
    ],
    ", ",
  );
}

function detailLine(detail: Detail): string {
  const verb = { rewound: detail.action, conflict: "conflict", skipped: SKIPPED[detail.outcome] }[detail.status];
  return joined([`${verb} ${exactPath(detail)}${detail.to ? ` -> ${exactPath(detail.to)}` : ""}`, detail.message], ": ");
}

function isNotBack({ outcome, status }: Pick<Detail, "outcome" | "status">): boolean {
  return outcome === "not_back" && status !== "conflict";
}

/** Each thing that is not back, with the reason. */
export function notBack({ details, git }: Report): string[] {
  return [
    ...details.filter(isNotBack).map((detail) => `${exactPath(detail)}: ${detail.message}`),
    ...git.filter(isNotBack).map(({ subject, message }) => `${subject}: ${message}`),
  ];
}

/** Each list is cut to `limit` items. */
export function describe({ plan, turns, unsaved, notice }: Preview, limit = Infinity): string {
  function list(heading: string, items: string[]): string | false {
    const more = items.length > limit && `… and ${(items.length - limit).toLocaleString("en")} more`;
    const shown = items.slice(0, limit).map((item) => `• ${oneLine(item)}`);
    return items.length > 0 && joined([heading, ...shown, more], "\n");
  }

  // Whatever loses work must not be what is cut.
  const isRoutine = ({ status, action }: Detail) => status === "rewound" && action !== "overwrite";
  const details = plan.details.filter((detail) => !isNotBack(detail)).sort((a, b) => Number(isRoutine(a)) - Number(isRoutine(b)));
  // The buttons stand in for the hints that name flags of the command line.
  const stops = plan.stops.map(({ message, hints }) =>
    joined([`Stopped: ${message}`, ...hints.filter((hint) => !hint.startsWith("`--"))].map(oneLine), "; "),
  );
  const manual = plan.manual.map(({ message, command }) => joined([message, command], ": "));
  return joined(
    [
      notice,
      turns.map((turn) => `${turn.id} · ${author(turn)} · ${title(turn)}`).join("\n"),
      list("This will not come back:", notBack(plan)),
      plan.hints.map(oneLine).join("\n"),
      ...stops,
      list("Unsaved edits, which this plan does not know of:", unsaved),
      list(`${tally(plan, "to change")}:`, details.map(detailLine)) || "No file would change.",
      list("Files cannot reverse these:", manual),
      list("Notes:", plan.notes),
    ],
    "\n\n",
  );
}
