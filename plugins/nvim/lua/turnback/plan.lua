-- Undo, redo and restore: show the plan, and apply exactly that one.

local buffers = require("turnback.buffers")
local daemon = require("turnback.daemon")
local text = require("turnback.text")
local turns = require("turnback.turns")
local view = require("turnback.view")

local M = {}

local TURNS_DESCRIBED = 5
-- What is about to happen, and what has.
local WORDS = {
  undo = { "Undo %s", "undid %s" },
  redo = { "Take back the undo %s", "took back the undo %s" },
  ["review.undo"] = { "Take back a hunk of %s", "took back a hunk of %s" },
  restore = { "Restore to before %s", "restored to before %s" },
}
-- By kind of stop: the keys that lift it.
local WAYS_ON = {
  conflict = {
    { key = "s", does = "skip those files", params = { conflicts = "skip" } },
    { key = "o", does = "overwrite the later edits", params = { conflicts = "overwrite" } },
  },
  unsure = {
    { key = "s", does = "skip those changes", params = { unsure = "skip" } },
    { key = "i", does = "include them", params = { unsure = "include" } },
  },
  open = { { key = "s", does = "skip the open files", params = { conflicts = "skip" } } },
  damaged = { { key = "s", does = "skip what cannot be read", params = { conflicts = "skip" } } },
  head = { { key = "i", does = "ignore git's HEAD", params = { ignore_head = true } } },
}
local GROUPS = {
  conflict = "DiagnosticError",
  overwrite = "DiagnosticError",
  left = "DiagnosticWarn",
  delete = "Removed",
  recreate = "Added",
}

local SKIPPED = { left = "left", derived = "stays", already = "as it was" }

local function with(params, more)
  return vim.tbl_extend("force", params, more)
end

local function turn_names(report)
  local count = #report.turns
  return count <= TURNS_DESCRIBED and table.concat(report.turns, ", ")
    or ("%d turns from %s to %s"):format(count, report.turns[count], report.turns[1])
end

local function tally(report, verb)
  local parts = { text.plural(report.rewound, "file") .. " " .. verb }
  parts[#parts + 1] = report.not_back > 0 and report.not_back .. " not back" or nil
  parts[#parts + 1] = report.left > 0 and report.left .. " left as you asked" or nil
  parts[#parts + 1] = report.conflicts > 0 and text.plural(report.conflicts, "conflict") or nil
  return table.concat(parts, ", ")
end

local function touched(root, report)
  local named = {}
  for _, detail in ipairs(report.details) do
    if detail.status ~= "skipped" then
      named[#named + 1] = detail
      named[#named + 1] = detail.to
    end
  end
  return buffers.paths_in(root, named)
end

local function is_not_back(detail)
  return detail.outcome == "not_back" and detail.status ~= "conflict"
end

--- Each thing that is not back, with the reason, and then how to go on.
local function not_back(report)
  local lines = {}
  for _, detail in ipairs(vim.list_extend(vim.list_slice(report.details), report.git)) do
    if is_not_back(detail) then
      local name = detail.subject or text.exact(detail, "path")
      lines[#lines + 1] = text.one_line(("Not back: %s: %s"):format(name, detail.message))
    end
  end
  return vim.list_extend(lines, vim.tbl_map(text.one_line, report.hints))
end

--- What matters most comes first, since the list of files may be long.
local function body(plan, unsaved)
  local lines = {}
  local function warn(words, group)
    lines[#lines + 1] = { { text.one_line(words), group or "DiagnosticWarn" } }
  end
  for _, line in ipairs(not_back(plan)) do
    warn(line, "DiagnosticError")
  end
  for _, stop in ipairs(plan.stops) do
    warn("Stopped: " .. stop.message, "DiagnosticError")
    for _, hint in ipairs(stop.hints) do
      -- The keys stand in for the command line's flags.
      if not vim.startswith(hint, "`--") then
        warn("  " .. hint, "Comment")
      end
    end
  end
  for _, buffer in ipairs(unsaved) do
    warn("Unsaved edits: " .. vim.fn.fnamemodify(vim.api.nvim_buf_get_name(buffer), ":~:."))
  end
  for _, effect in ipairs(plan.manual) do
    warn("Files cannot reverse: " .. effect.message .. (effect.command and ": " .. effect.command or ""))
  end
  for _, note in ipairs(plan.notes) do
    warn("Note: " .. note, "DiagnosticInfo")
  end
  vim.list_extend(lines, { "", tally(plan, "to change") .. ":" })
  for _, detail in ipairs(plan.details) do
    local verb = detail.status == "rewound" and detail.action or SKIPPED[detail.outcome] or detail.status
    local renamed_to = detail.to and " -> " .. text.exact(detail.to, "path") or ""
    if not is_not_back(detail) then
      lines[#lines + 1] = {
        { ("  %-10s"):format(verb), GROUPS[verb] or "Changed" },
        { text.one_line(text.exact(detail, "path") .. renamed_to) },
        { detail.message ~= "" and "  " .. text.one_line(detail.message) or "", "Comment" },
      }
    end
  end
  return lines
end

local function apply(method, params, plan, warned_of)
  local root = params.workspace
  if not vim.deep_equal(buffers.unsaved(touched(root, plan)), warned_of) then
    return M.preview(method, params, "Buffers changed after the preview. Nothing was written.")
  end
  local ok, report = pcall(daemon.collect, method, with(params, { plan_id = plan.plan_id }), "details")
  if not ok and (report.kind == "stale" or report.kind == "conflict") then
    return M.preview(method, params, "The workspace changed after the preview. Nothing was written.")
  elseif not ok then
    error(report)
  end
  buffers.reload(touched(root, report))
  local names = (report.complete and "" or "part of ") .. turn_names(report)
  local outcome = report.turn and WORDS[method][2]:format(names) or "nothing was changed"
  local lines = vim.list_extend(not_back(report), { ("turnback: %s: %s"):format(outcome, tally(report, "changed")) })
  vim.notify(table.concat(lines, "\n"), report.complete and vim.log.levels.INFO or vim.log.levels.WARN)
end

---@param method "undo"|"redo"|"restore"|"review.undo"
---@param notice string? Why the plan is shown again.
function M.preview(method, params, notice)
  local root = daemon.call("log", { workspace = params.workspace, limit = 1 }).workspace
  params = with(params, { workspace = root })
  local plan = daemon.collect(method, with(params, { dry_run = true }), "details")
  local described = {}
  for index, turn in ipairs(#plan.turns <= TURNS_DESCRIBED and plan.turns or {}) do
    described[index] = turns.line(daemon.call("show", { workspace = plan.worktree or root, turn = turn }).turn)
  end

  local unsaved = buffers.unsaved(touched(root, plan))
  local buffer = view.open("plan", root, "turnback")
  local keys = {}
  local function offer(key, does, act)
    local function run()
      view.close(buffer)
      daemon.spawn(function()
        daemon.ensure_running()
        act()
      end)
    end
    keys[#keys + 1] = { key = key, does = does, run = run }
  end
  if #unsaved > 0 then
    offer("w", "write the buffers and plan again", function()
      vim.iter(unsaved):filter(vim.api.nvim_buf_is_loaded):each(buffers.write)
      M.preview(method, params)
    end)
  end
  if plan.stops[1] then
    for _, way in ipairs(not params.ids and WAYS_ON[plan.stops[1].kind] or {}) do
      offer(way.key, way.does, function()
        M.preview(method, with(params, way.params))
      end)
    end
  else
    -- A window that opens by itself must not take a letter that was typed for another as consent.
    offer(#unsaved > 0 and "gA" or "ga", #unsaved > 0 and "apply anyway" or "apply", function()
      apply(method, params, plan, unsaved)
    end)
  end

  local lines = { { { WORDS[method][1]:format(turn_names(plan)), "Title" } }, view.bind(buffer, keys), "" }
  lines[#lines + 1] = notice and { { notice, "DiagnosticWarn" } }
  view.fill(buffer, vim.list_extend(vim.list_extend(lines, described), body(plan, unsaved)))
end

return M
