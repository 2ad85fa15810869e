"""The time account on a run's page, in the table of runs and in the report."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from stepwatch.outputs.page.standalone import standalone_page
from stepwatch.outputs.page.timeline import timeline_of
from stepwatch.time_use.account import USES, Period, TimeAccount
from support.core import START, Simulation
from support.logs import steps
from support.site import words

PERIODS = (
    Period(1, None, {"startup": 60}),
    Period(1, 100, {"training": 240, "data_wait": 60}),
    Period(1, 150, {"redone": 120}),
    Period(2, None, {"down": 120}),
    Period(2, 400, {"training": 599, "checkpoint": 1}),
)


def account_of(periods, advice=""):
    seconds = {use: total for use in USES if (total := sum(period.seconds.get(use, 0) for period in periods))}
    return TimeAccount(seconds, periods, START - sum(seconds.values()), advice)


def served_with(site, account):
    served = site(Simulation().write(steps(1, 40)))
    snapshot = served.simulation.snapshot
    served.publish(snapshot._replace(runs=(snapshot.runs[0]._replace(time_account=account),)))
    return served


def test_the_page_and_the_report_give_the_goodput_the_advice_and_each_use_in_words(site):
    served = served_with(site, account_of(PERIODS, "Save <b>more</b> often."))
    for text in words(served.get("/run?name=train.log")), words(standalone_page(served.snapshot(None))):
        assert "Goodput 70%" in text
        assert "Save <b>more</b> often." in text
        assert (
            "training 14 min 70% waiting for data 60 s 5% start-up 60 s 5% checkpoints 1 s <1% redone steps 2 min 10% "
            "down between attempts 2 min 10% wall time 20 min"
        ) in text
    assert 'data-label="goodput">70%<' in served.get("/")


def test_a_run_without_an_account_shows_no_goodput(site):
    served = served_with(site, None)
    assert "Goodput" not in words(served.get("/run?name=train.log"))
    assert 'data-label="goodput"><' in served.get("/")


def test_each_use_has_its_share_of_the_timelines_area_and_an_attempt_begins_after_its_downtime():
    account = account_of(PERIODS)
    timeline = timeline_of(account)
    for use, seconds in account.seconds.items():
        area = sum(block.width * block.height for block in timeline.blocks if block.use == use)
        assert area / 100**2 == pytest.approx(seconds / account.wall_seconds, abs=0.005)
    assert timeline.attempts == [(0, "attempt 1"), (50, "attempt 2")]
    assert timeline.ticks == [(0, "0"), (25, "5 min"), (50, "10 min"), (75, "15 min"), (100, "20 min")]


def test_of_many_attempts_all_are_marked_and_few_are_named():
    attempts = timeline_of(account_of([Period(number, None, {"training": 9}) for number in range(1, 51)])).attempts
    assert len(attempts) == 50
    assert [tick.label for tick in attempts if tick.label] == [f"attempt {number}" for number in range(6, 51, 11)]


def test_the_timeline_is_read_by_keyboard_and_every_use_has_a_fill_of_its_own(browser, site):
    every_use = Period(2, 500, dict.fromkeys(USES, 10))
    browser.show(served_with(site, account_of((*PERIODS, every_use))).url + "/run?name=train.log")
    browser.execute_script("document.querySelector('.account .plot').focus()")
    ActionChains(browser).send_keys(Keys.HOME, Keys.RIGHT).perform()

    assert browser.texts("#reading") == ["From 60 s, attempt 1: training 4 min, waiting for data 60 s"]
    fills = {one.value_of_css_property("fill") for one in browser.find_elements(By.CSS_SELECTOR, ".swatch rect")}
    assert len(fills - {"rgb(0, 0, 0)"}) == len(USES)
    assert browser.complaints() == []
