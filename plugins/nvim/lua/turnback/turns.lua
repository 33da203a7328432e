-- How a turn is shown on one line.

local text = require("turnback.text")

local M = {}

function M.age(at)
  local seconds = os.time() - vim.fn.strptime("%Y-%m-%dT%H:%M:%S%z", at:sub(1, 19) .. "+0000")
  for _, unit in ipairs({ { 86400, "d" }, { 3600, "h" }, { 60, "m" } }) do
    if seconds >= unit[1] then
      return math.floor(seconds / unit[1]) .. unit[2] .. " ago"
    end
  end
  return "now"
end

local function count(sign, lines)
  return (lines or 0) > 0 and sign .. lines or ""
end

---@return turnback.Line
function M.line(turn)
  local line = {
    { ("%-5s "):format(turn.id), "Identifier" },
    { ("%7s  "):format(M.age(turn.began_at)), "Comment" },
    { ("%-8s "):format(text.one_line(turn.kind == "agent" and turn.agent or turn.kind)), "Type" },
    { ("%-9s "):format(text.plural(turn.files, "file")) },
    { ("%5s "):format(count("+", turn.additions)), "Added" },
    { ("%-5s "):format(count("-", turn.deletions)), "Removed" },
    { text.one_line(turn.label), turn.undone and "Comment" or nil },
  }
  local function tag(holds, words, group)
    line[#line + 1] = holds and { (" (%s)"):format(words), group } or nil
  end
  tag(not turn.ended_at, "open", "DiagnosticOk")
  tag(turn.findings > 0, text.plural(turn.findings, "finding"), "DiagnosticWarn")
  tag((turn.lost or "") ~= "", text.one_line(turn.lost or ""), "DiagnosticError")
  tag(turn.undone, "undone", "DiagnosticInfo")
  tag(turn.partly_undone and not turn.undone, "partly undone", "DiagnosticInfo")
  return line
end

return M
