-- `:Turnback SUBCOMMAND …`

local buffers = require("turnback.buffers")
local daemon = require("turnback.daemon")
local text = require("turnback.text")

local M = {}

local function saved_line(here)
  if here.is_modified then
    error({ message = "this buffer has unsaved edits, so its lines are not the file's", hint = "write it first" })
  end
  return here.line
end

local function hunk_under_cursor(here)
  return { workspace = here.place, ids = { require("turnback.review").id_at(here.buffer, saved_line(here)) } }
end

---@type table<string, { usage: string, most: integer, run: fun(here: table, words: string[]) }>
local SUBCOMMANDS = {
  log = {
    usage = "log [%|FILE]",
    most = 1,
    run = function(here, words)
      local path = words[1] and here.locate(words[1])
      require("turnback.log").open(path or here.place, path)
    end,
  },
  diff = {
    usage = "diff [T[..T]]",
    most = 1,
    run = function(here, words)
      require("turnback.diff").open(here.place, words[1])
    end,
  },
  blame = {
    usage = "blame",
    most = 0,
    run = function(here)
      require("turnback.blame").hover(here.locate("%"), saved_line(here))
    end,
  },
  review = {
    usage = "review",
    most = 0,
    run = function(here)
      require("turnback.review").list(here.place)
    end,
  },
  keep = {
    usage = "keep",
    most = 0,
    run = function(here)
      local left = daemon.call("review.keep", hunk_under_cursor(here)).left
      vim.notify(("turnback: kept; %s left to review"):format(text.plural(left, "hunk")))
    end,
  },
  takeback = {
    usage = "takeback",
    most = 0,
    run = function(here)
      require("turnback.plan").preview("review.undo", hunk_under_cursor(here))
    end,
  },
  undo = {
    usage = "undo [T…]",
    most = math.huge,
    run = function(here, words)
      require("turnback.plan").preview("undo", { workspace = here.place, turns = words })
    end,
  },
  redo = {
    usage = "redo",
    most = 0,
    run = function(here)
      require("turnback.plan").preview("redo", { workspace = here.place })
    end,
  },
  watch = {
    usage = "watch",
    most = 0,
    run = function(here)
      local watched = daemon.call("watch", { workspace = here.directory })
      local files = text.plural(watched.files, "file")
      vim.notify(("turnback: watching %s (%s)"):format(text.one_line(watched.workspace), files))
      require("turnback.live").refresh_soon()
    end,
  },
}

local function names()
  local sorted = vim.tbl_keys(SUBCOMMANDS)
  table.sort(sorted)
  return sorted
end

--- Taken at once, since the user may move on while the daemon starts.
local function surroundings()
  local file, directory = buffers.path_of(0), vim.fn.getcwd()
  local function locate(word)
    if word == "%" then
      return file or error({ message = "this buffer is not a file" })
    end
    return text.absolute(directory, vim.fs.normalize(word, { expand_env = false }))
  end
  return {
    place = buffers.current_place(),
    directory = directory,
    locate = locate,
    buffer = vim.api.nvim_get_current_buf(),
    line = vim.fn.line("."),
    is_modified = vim.bo.modified,
  }
end

function M.run(words)
  local name = table.remove(words, 1) or "log"
  local subcommand, here = SUBCOMMANDS[name], surroundings()
  if not subcommand then
    return daemon.report({ message = "no such command: " .. name, hint = "use " .. table.concat(names(), ", ") })
  elseif #words > subcommand.most then
    return daemon.report({ message = "too many arguments", hint = ":Turnback " .. subcommand.usage })
  end
  daemon.spawn(function()
    daemon.ensure_running()
    subcommand.run(here, words)
  end)
end

function M.complete(typed, line)
  local candidates = line:match("^%s*%S+%s+%S*$") and names() or {}
  return vim.tbl_filter(function(name)
    return vim.startswith(name, typed)
  end, candidates)
end

return M
