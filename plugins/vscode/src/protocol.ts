// The part of the daemon's protocol that the extension uses. See docs/methods.md.

export interface Paged {
  next_cursor: string | null;
}

export interface WithPath {
  path: string;
  path_b64?: string;
}

interface LineCounts {
  additions: number | null;
  deletions: number | null;
}

export interface Turn extends LineCounts {
  id: string;
  kind: string;
  agent: string | null;
  label: string;
  began_at: string;
  ended_at: string | null;
  files: number;
  undone: boolean;
  partly_undone: boolean;
  lost: string;
  findings: number;
}

export interface Change extends WithPath, LineCounts {
  status: "added" | "modified" | "deleted";
  kind: "file" | "symlink" | "dir" | "unprotected";
  attribution: string;
  undone: boolean;
  note: string;
}

export interface Detail extends WithPath {
  action: string;
  status: "rewound" | "skipped" | "conflict";
  outcome: "taken_back" | "already" | "left" | "derived" | "not_back";
  /** For a rename: the name that the file gets. */
  to: WithPath | null;
  message: string;
}

export interface Report extends Paged {
  plan_id: string;
  turn: string | null;
  turns: string[];
  rewound: number;
  complete: boolean;
  not_back: number;
  left: number;
  hints: string[];
  /** Set if the turns are those of a linked worktree. */
  worktree: string | null;
  git: { subject: string; outcome: Detail["outcome"]; status: Detail["status"]; message: string }[];
  conflicts: number;
  details: Detail[];
  manual: { message: string; command: string | null }[];
  stops: { kind: string; message: string; hints: string[] }[];
  notes: string[];
}

export interface PlanParams {
  workspace: string;
  turns?: string[];
  /** Of hunks, in a review. */
  ids?: string[];
  before?: string;
  paths?: string[];
  conflicts?: "skip" | "overwrite";
  unsure?: "skip" | "include";
  ignore_head?: boolean;
  dry_run?: boolean;
  plan_id?: string;
}

export interface ReviewHunk {
  id: string;
  line: number;
  turns: string[];
  kind: string;
  additions: number;
  deletions: number;
}

export interface Blame {
  lines: { line: number; turn: string | null }[];
  turns: { id: string; by: string; label: string; began_at: string }[];
}

export interface Finding {
  id: string;
  rule: string;
  severity: string;
  message: string;
  advice: string;
  turn: string | null;
  path: string | null;
  line: number | null;
  decision: string | null;
}

export interface Check {
  id: string;
  state: "passed" | "failed" | "stale" | "missing";
  last_run: { output: string } | null;
}

export interface Verified {
  manifest_state: "absent" | "invalid" | "untrusted" | "changed" | "trusted";
  checks: Check[];
}

export interface Status {
  daemon: { socket: string };
  workspace: { root: string; state: string } | null;
  workspaces: { root: string; state: string }[];
}

type In<Params> = Params & { workspace: string };

/** Each method's params and result. */
export interface Methods {
  hello: [object, object];
  status: [{ workspace?: string }, Status];
  watch: [In<object>, object];
  log: [In<{ limit: number; path?: string }>, Paged & { turns: Turn[] }];
  show: [In<{ turn: string }>, Paged & { turn: Turn; changes: Change[] }];
  "diff.file": [In<{ turn: string; path: string }>, { before_b64: string; after_b64: string }];
  blame: [In<{ path: string }>, Blame];
  undo: [PlanParams, Report];
  redo: [PlanParams, Report];
  restore: [PlanParams, Report];
  review: [In<{ paths: string[] }>, { workspace: string; hunks: ReviewHunk[] }];
  "review.keep": [In<{ ids: string[] }>, object];
  "review.undo": [PlanParams, Report];
  audit: [In<{ turns?: string }>, Paged & { findings: Finding[] }];
  verify: [In<{ status?: boolean; checks?: string[] }>, Verified];
  "editor.saving": [{ path: string }, object];
}

export class TurnbackError extends Error {
  constructor(
    readonly kind: string,
    message: string,
    readonly hint = "",
  ) {
    super(message);
  }
}
