"""Two runs compared on the page, and in one file."""

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from stepwatch.cli import main
from support.core import Simulation, check
from support.folder import write
from support.logs import steps
from support.past_runs import add_runs
from support.site import words

USUAL, SLOW = steps(1, 600, noise=0.05), steps(1, 900, 0.46, 0.07, noise=0.05, seed=1)
MARKUP = "<b id=planted>&x=1#.log"
DASHES = """
return [...document.querySelectorAll("figure:first-child .line")].map((line) => getComputedStyle(line).strokeDasharray)
"""


@pytest.fixture
def served(site, tmp_path):
    add_runs(tmp_path / "history.db", [check(USUAL, "last-week.log").view])
    epochs = "".join(f"Epoch {n}/9 loss 0.5 time 31.0s\n" for n in range(1, 9))
    return site(Simulation().write(SLOW, MARKUP).write(epochs, "epochs.log").write("NCCL version 2.21\n", "new.log"))


def test_a_live_run_is_compared_with_a_past_one_from_the_picker(served, browser):
    browser.show(f"{served.url}/compare?a=id:1")
    browser.follow(browser.find_element(By.CSS_SELECTOR, "a[href*='planted'][href^='compare']"))
    assert browser.texts("h1") == ["B is slower than A"]
    assert browser.texts(".sides .name") == ["last-week.log", MARKUP]
    assert browser.texts(".verdict")[0].endswith("it spends 60 ms more waiting for data.")
    assert browser.texts(".figures .beyond th") == ["Step time", "Data wait"]
    assert browser.texts("figcaption b") == ["Step time", "Loss", "Wait for data", "GPU memory"]
    assert len(set(browser.execute_script(DASHES))) == 2
    browser.find_element(By.CSS_SELECTOR, ".plot").send_keys(Keys.END)
    assert browser.texts("#reading")[0].startswith("B: 4")
    browser.follow("Swap")
    assert browser.texts("h1") == ["B is not slower than A"]
    assert not browser.complaints()


@pytest.mark.parametrize("width", [360, 800, 1280])
def test_the_file_needs_no_daemon_and_fits_any_width(browser, tmp_path, width):
    write(tmp_path / "a.log", USUAL)
    write(tmp_path / MARKUP, SLOW)
    assert main(["compare", str(tmp_path / "a.log"), str(tmp_path / MARKUP), "--html", str(tmp_path / "out.html")]) == 1
    browser.show((tmp_path / "out.html").as_uri(), width)
    assert browser.texts(".sides .name")[1].endswith(MARKUP)
    assert browser.texts("main a") == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert not browser.complaints()


@pytest.mark.parametrize("other", ["epochs.log", "new.log"])
def test_runs_that_cannot_be_compared_get_the_reason(served, other):
    assert "Too little to tell: " in words(served.get(f"/compare?a=id:1&b={other}"))
    assert "Too little to tell: " in words(served.get(f"/compare?b=id:1&a={other}"))


def test_a_run_that_has_gone_is_named_and_the_other_is_kept(served):
    page = served.get("/compare?a=id:1&b=gone.log", status=404)
    assert "Run B, gone.log , is neither live nor in the history." in words(page)
    assert 'href="pick?a=id:1"' in page
