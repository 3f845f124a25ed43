"""Random valid programs of many commands, generated from the seed in their ID."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from msgspec import structs

from clperf._ext.draws import Draws
from clperf.model.errors import UsageError
from clperf.model.geometry import IMAGE_TYPES
from clperf.model.objects import SVM_ALLOCATORS, USM_ALLOCATORS
from clperf.model.program import Program, Queue
from clperf.model.units import show_size
from clperf.suites import axes
from clperf.suites.features import MAX_ACTIONS
from clperf.suites.generator.settings import Settings
from clperf.suites.suite import Plan, Row, Suite, Values, require_valid

MAX_SEED = 10**15 - 1
MIN_SIZE, MAX_SIZE = 512, 16 << 20
_DRAWN_ACTIONS = 20  # The most that a drawn sequence has: about 50 operations.
_WEIGHTED_SIZES = ["16KiB"] * 44 + ["128KiB"] * 5 + ["1MiB"]
FEATURES = Settings.__struct_fields__[Settings.__struct_fields__.index("sub_buffers") :]
_OBJECT_FEATURES = ("sub_buffers", "host_pointers", "host_flags", "rects", "command_buffers")
_POINTER_FEATURES = tuple(name for name in FEATURES if name not in _OBJECT_FEATURES)
# Percent more or less often than other features. Drivers track aliases and host memory by their
# hardest code. Most lack command buffers, and would skip all the rest of such a program.
_FEATURE_BIASES = {"sub_buffers": 35, "host_pointers": 35, "command_buffers": -65}


def _parse_mask(text: str) -> int:
    if not re.fullmatch(f"[0-9a-f]{{1,{MAX_ACTIONS // 4}}}", text) or not int(text, 16):
        raise UsageError(f"write a hexadecimal mask of 1 to {MAX_ACTIONS} actions, like 3ff")
    return int(text, 16)


_COMMON_AXES = (
    replace(axes.make_count_axis("seed", 0, MAX_SEED), default=None),
    axes.Axis("actions", _parse_mask, "{:x}".format, "a hexadecimal mask"),
    axes.make_size_axis("size", "16KiB", MIN_SIZE),
    axes.make_optional_axis(axes.make_size_axis("limit", minimum=1)),
)


def _build_sequence(values: Values, peer: bool) -> Program:
    from clperf.suites.generator.actions import generate_program  # Planning does not need it.

    require_valid(values["size"] <= MAX_SIZE, f"size is at most {show_size(MAX_SIZE)}")
    program = generate_program(Settings(**values, peer=peer))
    # Every case of the suite needs the same devices, whichever actions it has.
    if peer and not program.needs_peer:
        return structs.replace(program, queues=(*program.queues, Queue(on_peer=True)))
    return program


@cache
def _list_drawn_axes(
    suite: Suite, percent: int
) -> tuple[list[tuple[str, list[str]]], list[tuple[str, int]]]:
    """Its own choices with their values, and its features with their chances in percent."""
    own_axes = suite.axes[len(_COMMON_AXES) :]
    features = [axis.name for axis in own_axes if axis.name in FEATURES]
    return (
        [(axis.name, axis.values.split()) for axis in own_axes if axis.name not in FEATURES],
        [(name, percent + _FEATURE_BIASES.get(name, 0) * percent // 100) for name in features],
    )


def draw_row(seed: int) -> tuple[str, Row]:
    """Each program has only some features, so that one defect does not hide the others."""
    draws = Draws(seed, "row")
    suite = draws.pick_one(_WEIGHTED_SUITES)
    row = {"seed": str(seed), "actions": f"{(4 << draws.draw_below(_DRAWN_ACTIONS - 1)) - 1:x}"}
    row["size"] = draws.pick_one(_WEIGHTED_SIZES)
    choices, features = _list_drawn_axes(suite, draws.pick_one((20, 35, 50, 70)))
    for name, values in choices:
        row[name] = draws.pick_one(values)
    for name, percent in features:
        if draws.draw_chance(percent):
            row[name] = "yes"
    return suite.name, row


@cache
def _draw_corpus(count: int) -> list[tuple[str, Row]]:
    return [draw_row(seed) for seed in range(1, count + 1)]


def _plan_rows(name: str, plan: Plan) -> Iterator[Row]:
    """The same for every --seed, so that baselines and waivers hold. `fuzz` tries new ones."""
    corpus = _draw_corpus(plan.select_by_profile(100, 2000, 20000))
    return (row for suite_name, row in corpus if suite_name == name)


def _make_suite(
    name: str, summary: str, features: tuple[str, ...], *own_axes: axes.Axis, peer: bool = False
) -> Suite:
    flags = [axes.make_flag_axis(feature, False) for feature in features]
    return Suite(
        name,
        summary,
        (*_COMMON_AXES, *own_axes, *flags),
        partial(_build_sequence, peer=peer),
        checked=partial(_plan_rows, name),
        uses_peer=peer,
        isolation_class="sequence",
    )


SUITES = (
    _make_suite("sequence.buffer", "Random programs on buffers", FEATURES),
    _make_suite(
        "sequence.image",
        "Random programs on images and buffers",
        FEATURES,
        axes.make_choice_axis("kind", *IMAGE_TYPES, "2dbuffer", required=True),
    ),
    _make_suite(
        "sequence.svm",
        "Random programs on SVM",
        _POINTER_FEATURES,
        axes.make_choice_axis("memory", *SVM_ALLOCATORS, required=True),
    ),
    _make_suite(
        "sequence.usm",
        "Random programs on Intel's USM",
        _POINTER_FEATURES,
        axes.make_choice_axis("memory", *USM_ALLOCATORS, required=True),
    ),
    _make_suite(
        "sequence.peer",
        "Random programs on buffers, with queues on two devices",
        tuple(name for name in FEATURES if name != "command_buffers"),
        peer=True,
    ),
)
_WEIGHTED_SUITES = [
    suite for suite, weight in zip(SUITES, (9, 6, 2, 1, 2), strict=True) for _ in range(weight)
]
