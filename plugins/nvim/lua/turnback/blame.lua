-- A floating window that says which turn wrote the line under the cursor.

local daemon = require("turnback.daemon")
local text = require("turnback.text")
local turns = require("turnback.turns")

local M = {}

function M.hover(path, line)
  local blame = daemon.call("blame", { workspace = path, path = path })
  local id = blame.lines[line] and blame.lines[line].turn
  local lines = { "This line is older than the history." }
  for _, turn in ipairs(blame.turns) do
    if turn.id == id then
      lines = { ("%s  %s  %s"):format(turn.id, turns.age(turn.began_at), text.one_line(turn.by)) }
      lines[2] = turn.label ~= "" and text.one_line(turn.label) or nil
    end
  end
  vim.lsp.util.open_floating_preview(lines, "", { focus_id = "turnback" })
end

return M
