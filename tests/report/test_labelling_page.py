import csv

import numpy as np
import pytest

from agls_jax.datasets import thumbnails
from agls_jax.datasets.dataset import Split
from agls_jax.files.label_lists import NO_CLASS
from agls_jax.files.writing import unguard, write_csv
from agls_jax.report import labelling_page
from tests.datasets.images import noise
from tests.report.browser import Person, chromium

Keys = pytest.importorskip("selenium.webdriver").Keys

HEADER = ("path", "label", "suggested", "confidence", "purpose")
PETS = ("cat", "dog", "emu")
ODD = (
    "<img src=x onerror=document.title='ran'>",
    "</script><script>document.title='ran'</script><!--",
    "=SUM(A1)",
    "'@quoted",
    "-5",
    "-\u0665",
    "+1+1",
    'a "b", c',
    "two\r\nlines\n",
    "\tcrème 猫 🐈\u2028",
    "{{ 7 * 7 }} &amp; \\",
    "__proto__",
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def sit(browser, tmp_path):
    """Opens a page whose list is this test's own, and afterwards finds no error in the console."""

    def sit(size=4, classes=PETS, purpose="learn", suggested=None, rows=None, pictures=None):
        rows = rows or [
            [f"{tmp_path}/{i}.jpg", None, suggested, 0.625, purpose] for i in range(size)
        ]
        split = Split.from_arrays(noise(len(rows), 6, 9, 3))
        pictures = pictures or thumbnails.of(split, split.rows, 64)
        page = tmp_path / "list.html"
        labelling_page.write(page, "list.csv", HEADER, rows, pictures, classes, purpose)
        return Person(browser, page)

    yield sit
    # An intervention is Chromium's refusal to ask before leaving a page that nobody has touched.
    assert [each for each in browser.get_log("browser") if each["source"] != "intervention"] == []


def saved_labels(person):
    with person.saves("list.csv").open(encoding="utf-8", newline="") as file:
        return [unguard(row["label"]) for row in csv.DictReader(file)]


def test_clicks_and_keys_fill_in_the_list(sit):
    person = sit(6, suggested="emu")
    assert person.find("#picture")[0].get_property("naturalWidth") == 9
    assert person.find("#picture")[0].size["width"] > 300
    assert "Suggested: emu" in person.reads()
    person.clicks("#choices button", 1)
    person.presses(Keys.ENTER, "1", "-", Keys.RIGHT)
    assert person.reads("#answered") == "4 of 6 answered, not saved"
    person.presses("DO", Keys.ENTER)
    assert "No answer yet for 1 image" in person.reads("#status")
    assert saved_labels(person) == ["dog", "emu", "cat", NO_CLASS, "", "dog"]
    assert person.reads("#answered") == "5 of 6 answered"


def test_answers_can_be_changed_and_cleared(sit):
    person = sit()
    person.presses("11", Keys.LEFT, Keys.LEFT)
    assert person.reads("#choices [aria-pressed=true] span") == "cat"
    person.presses("3")
    assert person.reads("#place") == "3 of 4"
    person.presses("22")
    assert [each.text.split()[0] for each in person.find("h2")] == ["cat", "dog", "emu"]
    person.clicks("#overview button")
    assert person.reads("#place") == "2 of 4: cat"
    person.presses(Keys.DELETE)
    assert saved_labels(person) == ["emu", "", "dog", "dog"]


def test_odd_names_stay_text_and_are_saved_as_write_csv_saves_them(sit, tmp_path):
    paths = [*ODD, "bad\udcff.jpg"]
    rows = [
        [p, None, c, np.float32(-0.1), "learn"] for p, c in zip(paths, [*ODD, None], strict=True)
    ]
    person = sit(classes=ODD, rows=rows, pictures=[None] * len(rows))
    assert person.reads("#path") == person.reads("#suggested") == ODD[0]
    assert "no picture" in person.reads("#frame")
    person.presses(Keys.ENTER * len(ODD), '=new,"x"', Keys.ENTER)
    assert ODD[1] in person.reads("#overview")
    assert (len(person.find("img")), len(person.find("script"))) == (1, 2)
    assert person.browser.title == "Label list.csv"
    for row, label in zip(rows, [*ODD, '=new,"x"'], strict=True):
        row[1] = label
    write_csv(tmp_path / "expected.csv", HEADER, rows)
    assert person.saves("list.csv").read_bytes() == (tmp_path / "expected.csv").read_bytes()


def test_with_no_classes_they_are_typed_and_then_have_keys(sit):
    person = sit(5, classes=())
    person.presses(" sea lion ", Keys.ENTER, "dgo", Keys.ENTER, Keys.LEFT, "dog", Keys.ENTER)
    assert [each.text for each in person.find("#choices span")] == ["sea lion", "dog"]
    person.presses("1", "2", "sea", Keys.DOWN, Keys.ENTER)
    assert saved_labels(person) == ["sea lion", "dog", "sea lion", "dog", "sea"]


@pytest.mark.parametrize(
    ("classes", "typed", "expected"),
    [
        ("0123456789", "019", ["0", "1", "9"]),
        ([str(n) for n in range(1000)], "1\n10\n999\n", ["1", "10", "999"]),
        (
            [*(f"kind {n}" for n in range(999)), "Éclair"],
            "0d 72\necl\n",
            ["kind 9", "kind 72", "Éclair"],
        ),
    ],
    ids=["digits", "numbers", "names"],
)
def test_keys_suit_the_classes(sit, classes, typed, expected):
    person = sit(3, classes)
    person.presses(typed.replace("\n", Keys.ENTER))
    assert saved_labels(person) == expected


def test_a_check_hides_the_prediction_and_takes_no_new_class(sit):
    person = sit(3, purpose="check", suggested="emu")
    assert person.reads().count("emu") == 1
    assert "0.625" not in person.reads()
    assert "Answer every image" in person.reads()
    person.presses(Keys.ENTER, "yak", Keys.ENTER, Keys.ESCAPE, "2")
    assert saved_labels(person) == ["dog", "", ""]
    assert "the check will be biased" in person.reads("#status")


def test_answers_outlast_the_tab_and_pass_to_no_other_list(sit, browser):
    sit().presses("2", "yak", Keys.ENTER)
    first = browser.current_window_handle
    browser.switch_to.new_window()
    second = browser.current_window_handle
    browser.switch_to.window(first)
    browser.close()
    browser.switch_to.window(second)
    sit().presses("4")
    browser.refresh()
    assert saved_labels(sit()) == ["dog", "yak", "yak", ""]
    assert sit(purpose="check").reads("#answered") == "0 of 4 answered"


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(sit, browser):
    person = sit(2)
    browser.execute_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    person.presses("3")
    assert "Save the CSV before you close it" in person.reads()
    assert saved_labels(person) == ["emu", ""]


def test_a_double_click_or_a_held_key_answers_once(sit, browser):
    from selenium.webdriver import ActionChains

    person = sit()
    ActionChains(browser, duration=0).double_click(person.find("#choices button")[1]).perform()
    for repeat in (False, True, True):
        event = {"type": "keyDown", "key": "1", "text": "1", "autoRepeat": repeat}
        browser.execute_cdp_cmd("Input.dispatchKeyEvent", event)
    assert saved_labels(person) == ["dog", "cat", "", ""]


def test_the_page_runs_no_script_but_its_own(sit, browser):
    sit()
    browser.execute_script(
        "document.body.append(Object.assign(document.createElement('script'),"
        " {textContent: 'document.title = 1'}))"
    )
    assert browser.title == "Label list.csv"
    assert "Content Security Policy" in browser.get_log("browser")[0]["message"]


@pytest.mark.parametrize("count", [1, 200, 1000, 9000])
def test_more_images_get_smaller_thumbnails(count):
    side = labelling_page.thumbnail_side(count)
    (hardest,) = thumbnails.of(Split.from_arrays(noise(1, 640, 640, 3)), [0], side)
    assert side >= (600 if count <= 200 else 64)
    assert count * len(hardest) <= 15e6
