-- `:Turnback SUBCOMMAND …`

local buffers = require("turnback.buffers")
local daemon = require("turnback.daemon")
local text = require("turnback.text")

local M = {}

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
      if here.is_modified then
        error({ message = "this buffer has unsaved edits, so its lines are not the file's", hint = "write it first" })
      end
      require("turnback.blame").hover(here.locate("%"), here.line)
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
