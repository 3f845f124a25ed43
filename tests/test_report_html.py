"""The HTML report in a real browser."""

import shutil
from typing import get_args

import pytest
import samples
from msgspec.structs import replace
from playwright.sync_api import sync_playwright
from samples import HOSTILE, MiB, make_check_results, make_result, make_timed_result, make_verdict
from support import require_dependency

from clperf.model.errors import Exit
from clperf.model.verdict import Change, Defect
from clperf.report import html
from clperf.report.text import escape_control_characters

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def page_with_events():
    """One page for all tests, since each new one starts a renderer process."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require_dependency(chromium, "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        # Without the content policy, the escaping has to stand on its own.
        page, events = browser.new_page(offline=True, bypass_csp=True), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        yield page, events


@pytest.fixture
def show(page_with_events, tmp_path):
    """Opens a verdict's report, which may ask for nothing else and complain of nothing."""
    path, (page, events) = tmp_path / "report.html", page_with_events
    page.set_viewport_size({"width": 1280, "height": 800})
    events.clear()

    def open_report(sample_verdict):
        path.write_text(html.render(sample_verdict), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_report
    page.evaluate("0")  # A round trip delivers the pending events.
    assert set(events) == {path.as_uri()}


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_first_screen_says_what_failed_and_why(show):
    page = show(samples.make_signoff_verdict(make_check_results(5)))
    assert page.inner_text("h1") == "FAIL"
    assert page.inner_text("#why") == "2 cases are slower and 1 is missing"
    assert "bug 12" in page.inner_text("#findings")
    assert "0.686–0.714" in page.inner_text("#changes")
    assert "libexample.so" in page.inner_text("#provenance")
    page.set_viewport_size({"width": 390, "height": 800})
    assert fits_the_window(page)


@pytest.mark.parametrize("viewport", [(1280, 720), (390, 844)])
def test_the_first_screen_has_both_drivers_and_links_each_count_to_its_detail(show, viewport):
    page = show(samples.make_upgrade_verdict())
    page.set_viewport_size(dict(zip(("width", "height"), viewport, strict=True)))
    assert page.locator("#drivers b").all_inner_texts() == [
        "Example OpenCL 3.1",
        "Example OpenCL 7.2",
    ]
    box = page.locator(".tiles").bounding_box()
    assert box["y"] + box["height"] < viewport[1] and fits_the_window(page)
    assert page.locator("#differences").bounding_box()["y"] > viewport[1]
    for label, value, detail in [
        ("new", "4", "NEW buffer.write"),
        ("fixed", "2", "FIXED buffer.fill"),
        ("known", "2", "KNOWN buffer.read"),
        ("lost", "1", "buffer.copy:size=3"),
    ]:
        tile = page.locator(".tiles a", has_text=label)
        assert tile.locator("b").inner_text() == value
        assert detail in page.inner_text(tile.get_attribute("href"))
    assert page.locator(".tiles a", has_text="not compared").count() == 2


def test_the_speed_tiles_link_to_their_own_cases(show):
    results = [make_timed_result(f"buffer.copy:size={n}", n, 1e9) for n in range(1, 6)]
    changes = dict(zip(get_args(Change), results, strict=True))
    comparisons = [samples.make_comparison(new, new, change) for change, new in changes.items()]
    verdict = make_verdict(results, comparisons=tuple(comparisons))
    page = show(replace(verdict, baseline=verdict.results))
    for change in ("slower", "faster", "inconclusive"):
        section = page.locator(".tiles a", has_text=change).get_attribute("href")
        assert page.locator(f"{section} tbody tr").get_attribute("title") == changes[change].id
    assert page.locator("#changes tbody tr").count() == len(results)


@pytest.mark.parametrize("has_baseline", [False, True])
def test_every_link_has_a_target_when_nothing_is_wrong(show, has_baseline):
    verdict = make_verdict([make_result("buffer.copy:size=1")])
    page = show(replace(verdict, baseline=verdict.results if has_baseline else None))
    for link in page.locator("a").all():
        assert page.locator(link.get_attribute("href")).count() == 1


def test_accepted_and_fixed_defects_are_no_alarm(show):
    verdict = samples.make_upgrade_verdict(samples.KNOWN_ONLY, new_failures_only=True)
    page = show(replace(verdict, obsolete_waivers=("Waiver 1 can be deleted.",)))
    assert page.inner_text("h1") == "PASS"
    assert page.locator(".bad, .caution, .warning").count() == 0
    assert page.locator("#fixed .good").count() == 2


def test_the_picture_shows_where_the_pixels_are_wrong(show):
    page = show(make_verdict(make_check_results(1)))
    box = page.locator(".picture path.failed").evaluate(
        "path => { const box = path.getBBox(); return [box.x, box.y, box.width, box.height] }"
    )
    assert box == [7, 2, 1, 3]


def test_a_curve_is_drawn_to_scale_beside_its_baseline(show):
    page = show(samples.make_signoff_verdict([]))
    zero = page.locator(".chart text", has_text="0").first.get_attribute("y")
    now, before = (
        float(zero) - float(page.locator(f".chart .{series} circle").last.get_attribute("cy"))
        for series in ("now", "baseline")
    )
    assert now / before == pytest.approx(0.7, abs=0.01)
    band = page.locator(".chart .baseline polygon").evaluate("band => band.getBBox().height")
    assert band / before == pytest.approx(0.1, abs=0.01)


def test_fifty_thousand_results_make_a_short_page(show):
    sample_verdict = samples.make_signoff_verdict(
        [*make_check_results(50_000), *samples.make_gpu_sweeps()]
    )
    page = show(sample_verdict)
    assert page.locator("*").count() < 5000
    assert page.evaluate("document.body.scrollHeight") < 6000
    assert fits_the_window(page)
    assert "wrong data, 1,072 cases" in page.inner_text("#findings")
    assert "6.2× slower" in page.inner_text("#advice")
    failed = page.locator(".grid td.failed").evaluate_all("cells => cells.map(c => c.title)")
    assert len(failed) == 9
    assert all(title.startswith("image.copy") and "half_float" in title for title in failed)
    assert "rgb.float" not in page.inner_text(".grid").split()

    rows = page.locator("#bandwidth tbody tr:visible")
    assert rows.count() == 12
    page.click("#bandwidth .more")
    assert rows.count() == sum(result.mode == "run" for result in sample_verdict.results.results)


def test_many_timed_results_and_causes_stay_bounded(show):
    results = [
        make_timed_result(f"buffer.copy:size={n},align={n % 3}", n, 1e9) for n in range(1, 3000)
    ]
    results += [make_result(f"buffer.fill:size={n}", "error", cause=str(n)) for n in range(1000)]
    verdict = make_verdict(results)
    defects = [
        Defect(findings=(entry,), selectors=(entry.result.id,)) for entry in verdict.findings
    ]
    page = show(replace(verdict, defects=tuple(defects)))
    assert page.locator("*").count() < 8000
    assert "800 more not shown" in page.inner_text("#findings")
    assert "2,499 more not shown" in page.inner_text("#bandwidth")


def test_outside_text_stays_text(show):
    page = show(samples.make_hostile_verdict())
    assert page.evaluate("window.hacked") is None
    assert page.locator("script, img, a:not([href^='#']), [onerror]").count() == 0
    assert page.text_content("#why") == escape_control_characters(HOSTILE)
    assert page.text_content("body").replace("\n", "").isprintable()
    assert fits_the_window(page)


def test_no_results_is_not_shown_as_a_pass(show):
    assert show(make_verdict([], exit_code=Exit.CANNOT_RUN)).inner_text("h1") == "NOT RUN"


@pytest.mark.parametrize("figure", [5e-324, 1e308])
def test_absurd_figures_in_a_file_still_draw(show, figure):
    odd = {"bytes_per_second": figure, "seconds": figure, "event": ((figure,), (0.0,))}
    results = [
        replace(make_timed_result(f"buffer.copy:size={n}", n, 1e9), **odd) for n in (1, 2, 3, MiB)
    ]
    assert show(make_verdict(results)).locator(".chart circle").count() == 4
