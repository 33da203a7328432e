import os
import shutil
import signal

import pytest

from tests.support import partial_undo
from tests.support.checks import trusted
from tests.support.neovim import PLUGIN, neovim
from tests.support.sandbox import wait_for
from tests.support.stores import lose_a_change

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

LINES = "one\ntwo\nthree\nfour\nfive\n"


def diagnostics(editor):
    return editor.lua("vim.tbl_map(function(d) return { d.lnum, d.message } end, vim.diagnostic.get(0))")


def test_a_turn_is_listed_shown_undone_and_redone(box, shell_call):
    box.watch({"app.py": "old\n"})
    with shell_call("Rename things"):
        box.write({"app.py": "new\n", "added.py": "added\n"})
    with neovim(box, "--cmd", "set noautoread", "-o", "app.py", "added.py") as editor:
        editor.type(":Turnback log<CR>")
        row = editor.shows("Rename things").splitlines()[3]
        assert row.split()[:7] == ["T1", "now", "codex", "2", "files", "+2", "-1"]
        editor.type("<CR>")
        editor.shows("-old\n+new")
        editor.type("q:Turnback undo<CR>")
        editor.shows("2 files to change")
        assert box.read("app.py") == "new\n"
        editor.type("ga")
        editor.says("undid T1: 2 files changed")
        assert (box.read("app.py"), os.listdir(box.root).count("added.py")) == ("old\n", 0)
        assert (editor.text(1), editor.text(2)) == ("old", "")

        editor.type(":Turnback redo<CR>")
        editor.shows("Take back the undo T2")
        editor.type("ga")
        editor.says("took back the undo T2")
        assert (editor.text(1), editor.text(2)) == ("new", "added")


def test_unreviewed_hunks_are_marked_kept_and_taken_back(box, shell_call):
    box.watch({"a": LINES})
    with shell_call():
        box.write({"a": LINES.replace("one", "1").replace("five", "5")})
    marks = """vim.tbl_map(function(mark) return mark[2] + 1 end,
        vim.api.nvim_buf_get_extmarks(1, vim.api.nvim_create_namespace("turnback.review"), 0, -1, {}))"""
    with neovim(box, "a") as editor:
        wait_for(lambda: editor.lua(marks) == [1, 5])
        editor.type(":Turnback keep<CR>")
        wait_for(lambda: editor.lua(marks) == [5])
        editor.type("G:Turnback takeback<CR>")
        editor.shows("Take back a hunk of T1")
        editor.type("ga")
        editor.says("took back a hunk of T1")
        wait_for(lambda: not editor.lua(marks))
    assert box.read("a") == LINES.replace("one", "1")


def test_blame_names_the_prompt_that_wrote_the_line(box, shell_call):
    box.watch({"a": LINES})
    with shell_call("Spell *it* out"):
        box.write({"a": LINES.replace("two", "2")})
    floating = (
        """table.concat(vim.fn.getbufline(vim.fn.winbufnr(vim.b.lsp_floating_preview or -1), 1, '$'), '|')"""
    )
    with neovim(box, "a") as editor:
        editor.type(":Turnback blame<CR>")
        wait_for(lambda: "older than the history" in editor.lua(floating))
        editor.type("j")
        wait_for(lambda: not editor.lua(floating))
        editor.type(":Turnback blame<CR>")
        wait_for(lambda: editor.lua(floating) == "T1  now  codex|Spell *it* out")
        editor.type("dd:Turnback blame<CR>")
        editor.says("unsaved edits")


@pytest.mark.parametrize("announced", [True, False])
def test_a_save_during_an_agents_shell_call_survives_only_if_announced(box, shell_call, announced):
    box.watch({"app.py": LINES, "notes.md": "notes\n"})
    with neovim(box, "notes.md") as editor:
        write = ":w<CR>" if announced else ":noautocmd w<CR>"
        with shell_call():
            box.write({"app.py": LINES.replace("one", "agent")})
            editor.type(f"omine<Esc>{write}:edit app.py<CR>Gccmine<Esc>{write}")
            wait_for(lambda: editor.lua("vim.fn.bufname() == 'app.py' and not vim.bo.modified"))
            wait_for(lambda: "mine" in box.read("app.py"))
        editor.type(":Turnback undo<CR>")
        editor.shows("to change")
        editor.type("ga")
        editor.says("undid T1")
    kept = (LINES.replace("five", "mine"), "notes\nmine\n")
    assert (box.read("app.py"), box.read("notes.md")) == (kept if announced else (LINES, "notes\n"))


@pytest.mark.parametrize(("key", "left"), [("s", "later\n"), ("o", "old\n")])
def test_a_conflict_offers_its_ways_on(box, shell_call, key, left):
    box.watch({"a": "old\n", "b": "old\n"})
    with shell_call():
        box.write({"a": "new\n", "b": "new\n"})
    box.write({"a": "later\n"})
    with neovim(box) as editor:
        editor.type(":Turnback undo T1<CR>")
        assert "apply" not in editor.shows("Stopped: a was edited afterwards")
        editor.type(key)
        editor.shows("ga apply")
        editor.type("ga")
        editor.says("undid T1")
    assert (box.read("a"), box.read("b")) == (left, "old\n")


def test_a_damaged_journal_offers_its_way_on(box):
    lose_a_change(box)
    with neovim(box) as editor:
        editor.type(":Turnback undo T1<CR>")
        assert "apply" not in editor.shows("the journal is damaged")
        editor.type("s")
        editor.shows("ga apply")
        editor.type("ga")
        editor.says("undid T1")
    assert (box.read("lost"), box.read("kept")) == ("new", "old")


def test_only_the_previewed_plan_is_applied(box, shell_call):
    box.watch({"a": "old\n", "b": "old\n"})
    with shell_call():
        box.write({"a": "new\n"})
    with neovim(box) as editor:
        editor.type(":Turnback undo<CR>")
        editor.shows("Undo T1")
        with shell_call():
            box.write({"b": "new\n"})
        editor.type("ga")
        assert "Undo T2" in editor.shows("changed after the preview")
    assert (box.read("a"), box.read("b")) == ("new\n", "new\n")


def test_unsaved_edits_are_warned_of_even_when_made_after_the_preview(box, shell_call):
    box.watch({"app.py": LINES})
    with shell_call():
        box.write({"app.py": LINES.replace("one", "agent")})
    (box.out / "link").symlink_to(box.root)
    with neovim(box, box.out / "link/app.py", cwd=box.out) as editor:
        editor.type(":Turnback undo<CR>")
        editor.shows("ga apply")
        editor.type("<C-w>kGccmine<Esc><C-w>jga")
        editor.shows("Unsaved edits: ")
        assert "agent" in box.read("app.py")
        editor.type("w")
        assert "merge" in editor.shows("ga apply")
        editor.type("ga")
        editor.says("undid T1")
        assert editor.text(1) + "\n" == box.read("app.py") == LINES.replace("five", "mine")


def test_an_undo_from_a_terminal_reloads_all_but_unsaved_buffers(box, shell_call):
    box.watch({"a": "old\n", "b": "old\n"})
    with shell_call():
        box.write({"a": "new\n", "b": "new\n"})
    box.call("flag", text="look", path="a")
    with neovim(box, "-o", "a", "b") as editor:
        wait_for(lambda: diagnostics(editor))
        editor.type("<C-w>jccunsaved<Esc><C-w>k")
        box.turnback("undo", "--yes")
        editor.shows("old")
        assert editor.text(2) == "unsaved"
        wait_for(lambda: not diagnostics(editor), "the undone turn's finding to go")


def test_odd_names_and_prompts_stay_text(box, shell_call):
    name, label = "é\udce9 %{1}|new\nline", "%{execute('quit')} <CR> vim: set tabstop=3:"
    box.watch({name: "old\n", "other": "old\n"})
    with shell_call(label):
        box.write({name: b"\xff\n# vim: set tabstop=3:\n", "other": "new\n"})
    with neovim(box, name) as editor:
        editor.type(":Turnback log %<CR>")
        assert "é\\xe9 %{1}|new\\nline" in editor.shows(label)
        editor.type("<CR>")
        wait_for(lambda: editor.lua("vim.fn.search('^+# vim', 'n') > 0"))
        assert editor.lua("vim.bo.tabstop") == 8
        editor.type("q:Turnback undo<CR>")
        editor.shows("restore   é\\xe9 %{1}|new\\nline")
        editor.type("q1<C-w>w:Turnback log %<CR>")
        editor.shows(label)
        editor.type("r")
        editor.shows("Restore to before T1")
        editor.type("ga")
        editor.says("restored to before T1: 1 file changed")
        assert editor.text(1) == "old"
    assert (box.read(name), box.read("other")) == ("old\n", "new\n")


def test_long_lists_are_paged(box, shell_call):
    box.watch()
    with shell_call("The first"):
        box.write({f"made/{number}": "x\n" for number in range(1100)})
    for number in range(100):
        with box.turn():
            box.write({"counter": str(number)})
    with neovim(box) as editor:
        editor.type(":Turnback<CR>")
        assert "The first" not in editor.shows("older turns")
        editor.type("G<CR>")
        editor.shows("The first")
        editor.type("Gu")
        assert editor.shows("1100 files to change").count("delete    made/") == 1100
        editor.type("q:Turnback diff T1<CR>")
        assert editor.shows("+++ b/made/999").count("\n+x") == 1100


def test_findings_and_checks_stay_current_across_a_restart(box):
    trusted(box, {"app.py": LINES}, unit="grep -q one app.py")

    def status_is(words):
        wait_for(lambda: editor.lua("require('turnback').statusline()") == words, words)

    with neovim(box, "app.py") as editor:
        status_is("checks: 1 not run")
        box.call("verify", checks=["all"])
        status_is("checks: 1 passed")
        box.user.stop()
        status_is("")
        editor.type("dd:w<CR>")
        wait_for(lambda: editor.lua("not vim.bo.modified") and "one" not in box.read("app.py"))
        assert box.user.daemon_pid is None
        box.user.start()
        status_is("checks: 1 stale")
        found = box.call("flag", text="Look here", path="app.py", line=3)["finding"]
        expected = [2, f"Look here ({found['id']}, {found['turn']})"]
        wait_for(lambda: expected in diagnostics(editor))
        box.call("decide", decision="reject", ids=[found["id"]])
        wait_for(lambda: expected not in diagnostics(editor))


def test_a_frozen_daemon_holds_up_neither_typing_nor_saving(box):
    box.watch({"a": "old\n"})
    with neovim(box, "a") as editor:
        os.kill(box.user.daemon_pid, signal.SIGSTOP)
        try:
            editor.type(":Turnback log<CR>cctyped<Esc>:w<CR>")
            editor.says("this save may be credited to an agent")
            assert box.read("a") == "typed\n"
        finally:
            os.kill(box.user.daemon_pid, signal.SIGCONT)


def test_a_command_starts_the_daemon_and_errors_say_what_to_do(box):
    with neovim(box) as editor:
        editor.type(":let g:turnback_program = 'absent'<CR>:Turnback<CR>")
        editor.says("the program absent was not found")
        editor.type(":unlet g:turnback_program<CR>:Turnback<CR>")
        editor.says("turnback watch")
        editor.type(":Turnback watch<CR>")
        editor.says("turnback: watching")
        editor.type(":Turnback undo T9<CR>")
        editor.says("there is no turn T9")
        editor.type(":Turnback frobnicate<CR>")
        editor.says("use blame, diff, keep, log, redo, review, takeback, undo, watch")
        editor.type(":checkhealth turnback<CR>")
        report = editor.shows(f"watching: {box.root}")
        assert "WARNING" not in report and "ERROR" not in report


def test_the_socket_is_found_without_turnback_home(box):
    with neovim(box, env={"TURNBACK_HOME": ""}) as editor:
        program = "from turnback.paths import Locations; print(Locations.from_environment().socket)"
        expected = box.execute("python", "-c", program, env={"TURNBACK_HOME": ""}).stdout.strip()
        assert editor.lua("require('turnback.socket').path()") == expected


def test_the_help_file_covers_every_command(box):
    shutil.copytree(PLUGIN / "doc", box.root / "doc")
    with neovim(box) as editor:
        editor.request("nvim_command", "helptags doc")
        names = editor.lua("vim.fn.getcompletion('Turnback ', 'cmdline')")
    assert names and all(f":Turnback-{name}\t" in box.read("doc/tags") for name in names)


def test_what_is_not_back_comes_first_and_a_rename_is_one_step(box, shell_call):
    box.watch(partial_undo.BEFORE)
    with shell_call():
        box.write(partial_undo.TURN)
    box.write(partial_undo.LATER)
    with neovim(box) as editor:
        editor.type(":Turnback undo T1<CR>")
        plan = editor.shows("1 file to change, 1 not back")
        assert (
            plan.index("Not back: local.txt")
            < plan.index(partial_undo.WAY_ON)
            < plan.index("new.py -> old.py")
        )
        editor.type("ga")
        editor.says("undid part of T1: 1 file changed, 1 not back")
    partial_undo.assert_only_the_rename_is_back(box)
