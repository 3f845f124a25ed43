"""Reading policies, and files that every later release must open."""

import datetime

import pytest
from support import ROOT

from clperf import list_cases
from clperf.model.errors import Exit, UsageError
from clperf.model.ids import split_id
from clperf.model.results import load
from clperf.suites.selectors import Matcher, get_family, parse_selector
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import MAX_FILE_SIZE, Policy, load_policy, parse_policy

DATA = ROOT / "tests" / "data"
TODAY = datetime.date(2027, 1, 1)
WAIVER = "[[waiver]]\nselect = 'buffer'\nfinding = 'error'\nreason = 'r'\nexpires = 2030-01-01\n"


def test_format_1_files_still_open_and_mean_the_same():
    file, policy = load(DATA / "format1.json"), load_policy(DATA / "format1.toml")
    assert evaluate_results(file, file).exit_code == Exit.FAILED
    verdict = evaluate_results(file, file, policy, today=TODAY)
    assert verdict.exit_code == Exit.PASSED
    assert {comparison.tolerance for comparison in verdict.comparisons} == {0.1, 0.25}


def test_the_policy_in_the_manual_opens():
    text = (ROOT / "docs" / "policy.md").read_text(encoding="utf-8")
    policy = parse_policy(text.partition("```toml")[2].partition("```")[0])
    assert (len(policy.rules), len(policy.waivers)) == (2, 1)


def test_an_empty_policy_is_the_default():
    assert parse_policy("# nothing\n") == Policy()
    assert (Policy().tolerance, Policy().waivers) == (None, ())


def test_a_policy_saved_on_windows_reads_as_a_clean_one(tmp_path):
    text = (DATA / "format1.toml").read_text().replace("\n", " \r\n\r\n")
    (tmp_path / "p.toml").write_bytes(text.encode("utf-8-sig"))
    assert load_policy(tmp_path / "p.toml") == load_policy(DATA / "format1.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tolerence = '5%'", "unknown key 'tolerence'; did you mean 'tolerance'"),
        ("tolerance = 5", 'write it like "5%"'),
        ("tolerance = nan", "not a percentage"),
        ("tolerance = '-5%'", "not a percentage"),
        ("tolerance = 5%", "not TOML.*line 1"),
        ("a = " + "[" * 5000, "not TOML"),
        ("fail_on_notes = ['nan']", "did you mean 'nan_payload'"),
        ("[rule]\nselect = 'buffer'", "double brackets"),
        ("[[rule]]\nselect = 'buffer'", "rule 1: sets nothing"),
        ("[[rule]]\nselect = []\nfloor = '1GB/s'", "select is empty"),
        ("[[rule]]\nselect = 'bufer'\nfloor = '1GB/s'", "rule 1: .*'buffer'"),
        ("[[rule]]\nselect = 'buffer'\nfloor = 50", "not a rate"),
        ("[[rule]]\nselect = 'buffer'\nfloor = '50Gb/s'", "bits"),
        (WAIVER + WAIVER + "tolerance = '5%'", "waiver 2: unknown key 'tolerance'"),
        (WAIVER.replace("expires = 2030-01-01", ""), "missing required field `expires`"),
        (WAIVER.replace("2030-01-01", "'01/02/2030'"), "YYYY-MM-DD"),
        (WAIVER.replace("'r'", "' '"), "reason is empty"),
        (WAIVER.replace("'error'", "'eror'"), "did you mean 'error'"),
        ("#" * (MAX_FILE_SIZE + 1), "larger than the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_policy_gets_one_line_that_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(UsageError, match=f"p.toml: .*{message}") as caught:
        load_policy(tmp_path / "p.toml")
    assert "\n" not in str(caught.value)


def is_match(selector, case_id):
    """The reference for `Matcher`: one selector, one axis at a time."""
    name, row = split_id(case_id)
    if (constraint := selector.constraints.get(name)) is None:
        return False
    if constraint.values and constraint.is_one_case:
        return case_id == constraint.suite.format_case_id(constraint.values)
    row = constraint.suite.defaults | row
    return all(
        expected in (row[axis], get_family(axis, row[axis]))
        for axis, expected in constraint.values.items()
    )


def test_the_index_finds_what_trying_every_selector_finds():
    cases = list_cases(profile="quick", check=True)[::11] + list_cases(profile="quick")
    selectors = [
        *cases[::9],
        *("buffer", "image", "image:format=rgba", "image.copy:src=3d", "BUFFER.copy: size=1024KiB"),
        *("buffer.write:host=pinned", "buffer:queues=1", "image.copy:format=rgba.float,dst=2d"),
    ]
    parsed, match = list(map(parse_selector, selectors)), Matcher(selectors)
    for case in cases:
        assert match(case) == [
            index for index, selector in enumerate(parsed) if is_match(selector, case)
        ]
