"""What the browser tests do again and again."""

from playwright.sync_api import expect


def turn(box, files):
    with box.turn():
        box.write(files)


def press(page, name):
    # Until its scripts have loaded, a page has only what a browser gives it.
    page.wait_for_load_state()
    control = page.get_by_role("button", name=name, exact=True)
    control.or_(page.get_by_role("link", name=name, exact=True)).first.click()


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)


def numbered(**changed):
    """Thirty lines. `at3="x"` replaces the third."""
    return "".join(f"{changed.get(f'at{number}', f'line {number}')}\n" for number in range(1, 31))


def prompt(agent, text, files):
    agent.prompt(text)
    for path, content in files.items():
        agent.write(path, content)
    agent.stop()


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def reach(page, name, key="j"):
    """Presses `key` until the control of this name has the focus."""
    page.wait_for_load_state()
    for _ in range(60):
        page.keyboard.press(key)
        if focused(page) == name:
            return
    raise AssertionError(f"{key} does not reach {name}")
