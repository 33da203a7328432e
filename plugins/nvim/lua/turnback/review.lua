-- Marks the hunks that wait for review, and keeps or takes back the one under the cursor.

local daemon = require("turnback.daemon")
local text = require("turnback.text")

local M = {}

local namespace = vim.api.nvim_create_namespace("turnback.review")
-- By buffer: the hunks that are marked in it.
local marked = {}

local function last_line(hunk)
  return hunk.line + math.max(hunk.additions - 1, 0)
end

--- Adds the workspace's hunks to `by_path`.
function M.collect(root, by_path)
  for _, hunk in ipairs(daemon.collect("review", { workspace = root }, "hunks").hunks) do
    local path = text.absolute(root, text.exact(hunk, "path"))
    by_path[path] = by_path[path] or {}
    table.insert(by_path[path], hunk)
  end
end

local function mark(buffer, hunk)
  local count = vim.api.nvim_buf_line_count(buffer)
  local what = hunk.kind == "edited" and ("+%d -%d"):format(hunk.additions, hunk.deletions) or hunk.kind
  vim.api.nvim_buf_set_extmark(buffer, namespace, math.min(hunk.line, count) - 1, 0, {
    end_row = math.min(last_line(hunk), count) - 1,
    sign_text = hunk.additions > 0 and "▎" or "▔",
    sign_hl_group = hunk.additions > 0 and "Changed" or "Removed",
    virt_text = { { ("to review: %s, %s"):format(what, table.concat(hunk.turns, " ")), "Comment" } },
  })
end

--- The daemon counts the lines of the file on disk, so the marks of an edited buffer move along instead.
function M.show(files, by_path)
  for buffer, path in pairs(files) do
    if not vim.bo[buffer].modified then
      vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
      marked[buffer] = by_path[path]
      for _, hunk in ipairs(by_path[path] or {}) do
        mark(buffer, hunk)
      end
    end
  end
end

--- The id of the hunk that is marked at a line. Its lines come before a rename or a change of mode.
function M.id_at(buffer, line)
  local last, found = vim.api.nvim_buf_line_count(buffer), nil
  for _, hunk in ipairs(marked[buffer] or {}) do
    if math.min(hunk.line, last) <= line and line <= last_line(hunk) then
      found = hunk.id
    end
  end
  return found or error({ message = "no hunk is marked at this line", hint = "`:Turnback review` lists them" })
end

--- Fills the quickfix list.
function M.list(place)
  local review, items = daemon.collect("review", { workspace = place }, "hunks"), {}
  for index, hunk in ipairs(review.hunks) do
    items[index] = {
      filename = text.absolute(review.workspace, text.exact(hunk, "path")),
      lnum = hunk.line,
      text = ("%s +%d -%d %s"):format(hunk.kind, hunk.additions, hunk.deletions, table.concat(hunk.turns, " ")),
    }
  end
  vim.fn.setqflist({}, " ", { title = "Turnback review", items = items })
  vim.notify(("turnback: %s to review"):format(text.plural(#items, "hunk")))
  vim.cmd("cwindow")
end

return M
