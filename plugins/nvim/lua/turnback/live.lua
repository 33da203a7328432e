-- Follows the daemon's events. It never starts the daemon, so that `turnback stop` holds.

local buffers = require("turnback.buffers")
local daemon = require("turnback.daemon")
local findings = require("turnback.findings")
local review = require("turnback.review")
local socket = require("turnback.socket")
local text = require("turnback.text")

local M = {}

local RETRY_MS = 1000
local GATHER_MS = 300

local is_connected = false
---@type table<string, string> By workspace.
local checks = {}
---@type table<integer, fun()> By buffer.
local redraws = {}
local is_refreshing, is_outdated = false, false

local function summary_of(verified)
  if verified.manifest_state == "absent" then
    return ""
  elseif verified.manifest_state ~= "trusted" then
    return "checks: not trusted"
  end
  local counts, parts = {}, {}
  for _, check in ipairs(verified.checks) do
    counts[check.state] = (counts[check.state] or 0) + 1
  end
  for _, state in ipairs({ "failed", "stale", "missing", "passed" }) do
    parts[#parts + 1] = counts[state] and counts[state] .. " " .. (state == "missing" and "not run" or state)
  end
  return #parts > 0 and "checks: " .. table.concat(parts, ", ") or ""
end

local function workspaces_in_use()
  local places = vim.list_extend(vim.tbl_values(buffers.files()), { vim.fn.getcwd() })
  local roots = {}
  for _, workspace in ipairs(daemon.call("status", {}).workspaces) do
    local is_in_use = vim.iter(places):any(function(place)
      return text.is_within(place, workspace.root)
    end)
    roots[#roots + 1] = is_in_use and workspace.state == "watching" and workspace.root or nil
  end
  return roots
end

local function refresh()
  for buffer, redraw in pairs(vim.tbl_extend("error", redraws, {})) do
    if not vim.api.nvim_buf_is_valid(buffer) then
      redraws[buffer] = nil
    else
      -- Its workspace may have been unwatched, which must not hold up the others.
      pcall(redraw)
    end
  end
  local summaries, by_path, hunks = {}, {}, {}
  for _, root in ipairs(workspaces_in_use()) do
    local failure, verified = daemon.try("verify", { workspace = root, status = true })
    summaries[root] = failure and "checks: unknown" or summary_of(verified)
    findings.collect(root, by_path)
    review.collect(root, hunks)
  end
  checks = summaries
  findings.show(buffers.files(), by_path)
  review.show(buffers.files(), hunks)
  vim.cmd("redrawstatus!")
end

--- However often it is called, one refresh runs at a time, and one begins after the last call.
function M.refresh_soon()
  is_outdated = true
  if is_refreshing or not is_connected then
    return
  end
  is_refreshing = true
  vim.defer_fn(function()
    daemon.spawn(function()
      is_outdated = false
      local ok, failure = pcall(refresh)
      is_refreshing = false
      if is_outdated then
        M.refresh_soon()
      end
      -- Nobody asked for this, so the daemon's refusals are left to `:checkhealth`.
      assert(ok or type(failure) == "table", failure)
    end)
  end, GATHER_MS)
end

function M.keep_current(buffer, redraw)
  redraws[buffer] = redraw
end

function M.checks_summary(place)
  local innermost = ""
  for root in pairs(checks) do
    innermost = text.is_within(place, root) and #root > #innermost and root or innermost
  end
  return checks[innermost] or ""
end

--- For an undo from anywhere, such as a terminal.
local function reload_after(takeback)
  daemon.spawn(function()
    local shown = daemon.collect("show", { workspace = takeback.workspace, turn = takeback.turn }, "changes")
    buffers.reload(buffers.paths_in(shown.workspace, shown.changes))
  end)
end

local function on_message(message)
  is_connected = true
  if message.method == "event" and message.params.type == "takeback" and message.params.turn then
    reload_after(message.params)
  end
  M.refresh_soon()
end

local function on_lost()
  if is_connected then
    is_connected, checks = false, {}
    vim.cmd("redrawstatus!")
  end
  vim.defer_fn(M.start, RETRY_MS)
end

function M.start()
  socket.open("subscribe", {}, vim.schedule_wrap(on_message), vim.schedule_wrap(on_lost))
end

return M
