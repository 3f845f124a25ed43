"""Lists and ranges in selectors."""

import pytest

from clperf import UsageError, list_cases
from clperf.suites.selectors import filter_cases
from clperf.suites.value_lists import expand_lists, merge_selectors, split_long_selector


@pytest.mark.parametrize(
    ("selector", "singles"),
    [
        ("buffer.write:size=3KiB+5MiB", ["buffer.write:size=3KiB", "buffer.write:size=5MiB"]),
        ("buffer.copy:size=1MiB..5MiB", [f"buffer.copy:size={size}MiB" for size in (1, 2, 4)]),
        ("Buffer.Copy: size = 7 + 1kb..2KB", [f"buffer.copy:size={n}" for n in (7, 1000, 2000)]),
        ("buffer.copy:size=8..8+8", ["buffer.copy:size=8"]),
        (
            "buffer.read:size=1..2,host=pinned+pageable",
            [f"buffer.read:size={n},host={h}" for n in (1, 2) for h in ("pinned", "pageable")],
        ),
        # No fill of 2 bytes has a pattern of 8, but each of those values has a case.
        (
            "buffer.fill:size=2+8,pattern=2+8",
            [f"buffer.fill:size={size},pattern={n}" for size, n in ((2, 2), (8, 2), (8, 8))],
        ),
    ],
)
def test_each_listed_value_is_planned_as_if_it_were_alone(selector, singles):
    assert list_cases(selector) == list_cases(*singles)


def test_a_list_matches_what_its_values_match():
    cases = list_cases("image.fill", check=True, profile="quick")
    values = ("r", "half_float", "rgba.float")
    expected = filter_cases(cases, [f"image:format={value}" for value in values])[0]
    assert filter_cases(cases, [f"image:format={'+'.join(values)}"])[0] == expected
    assert 0 < len(expected) < len(cases)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("buffer.fill:size=3+4", "multiples of pattern=4"),
        ("buffer.write:host=pinned+pagable", "did you mean 'pageable'"),
        ("buffer.copy:size=1++2", "empty value"),
        ("buffer.copy:size=0..8", "from 1 to the second"),
        ("buffer.copy:size=8..4", "from 1 to the second"),
        ("buffer.copy:size=1..", r"size=1\.\.: "),
        ("buffer.write:host=pinned..pageable", r"host=pinned\.\.pageable: "),
        ("buffer.copy:size=1..1GiB,src_offset=1..1GiB,dst_offset=1..1GiB", "more than 4,096"),
        ("image.read:format=rgba8", "did you mean 'rgba.unorm_int8'"),
        ("image.read:format=r.float+BGRA8", "did you mean 'bgra.unorm_int8'"),
        ("image.read:format=r32f", "did you mean 'r.float'"),
        ("image.read:format=rgba16f", "did you mean 'rgba.half_float'"),
        ("image.read:format=rg8ui", "did you mean 'rg.unsigned_int8'"),
    ],
)
def test_a_bad_value_is_an_error(selector, message):
    with pytest.raises(UsageError, match=message):
        list_cases(selector)


def test_merging_and_splitting_keep_the_combinations():
    singles = [f"image:image={kind},pad={n}" for kind in ("1d", "2d", "3d") for n in (1, 2)]
    singles.append("image:image=1darray")
    merged = merge_selectors(singles)
    assert merged == ["image:image=1d+2d+3d,pad=1+2", "image:image=1darray"]
    parts = [part for text in merged for part in split_long_selector(text, 24)]
    assert max(map(len, parts)) <= 24
    assert sorted(single for part in parts for single in expand_lists(part)) == sorted(singles)


def test_a_timed_check_does_not_depend_on_the_seed():
    first, second = (list_cases("buffer.rect:same=yes", seed=seed) for seed in (1, 2))
    assert first == second != list_cases("buffer.rect:same=yes", seed=2, check=True)
