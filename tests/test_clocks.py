import pytest

from clperf.worker.clocks import choose_clock, is_zero_copy

WALL, ROUND_TRIP = [0.0102, 0.0101, 0.0103], 20e-6


def test_a_truthful_event_is_used():
    assert choose_clock(WALL, [0.01] * 3, ROUND_TRIP) == ("event", None)


@pytest.mark.parametrize(
    "event", [[], [0.01, -0.01, 0.01], [0, 0, 0], [0.01, 0.03, 0.01], [0.001] * 3, [0.008] * 3]
)
def test_a_false_event_is_named_and_not_used(event):
    clock, fault = choose_clock(WALL, event, ROUND_TRIP)
    assert clock == "wall" and fault


def test_a_tiny_command_uses_the_wall_and_reports_no_clock_fault():
    assert choose_clock([30e-6] * 3, [1e-6] * 3, ROUND_TRIP) == ("wall", None)


@pytest.mark.parametrize(
    ("latency", "touch", "size", "verdict"),
    [
        (1e-4, 2e-2, 1 << 28, True),
        (5e-3, 7e-3, 1 << 28, False),
        (5e-5, 2e-6, 4096, None),
        (1e-3, 2e-6, 4096, None),
        (1.9e-4, 3e-4, 1 << 22, None),
    ],
)
def test_zero_copy(latency, touch, size, verdict):
    assert is_zero_copy(latency, touch, size, ROUND_TRIP) is verdict
