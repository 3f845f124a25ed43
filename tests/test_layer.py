"""The layer does what it says, as seen by a bare OpenCL program."""

import pytest
from layer import make_fault_environment, run_probe


def test_changes_nothing_without_a_fault():
    assert run_probe("device", make_fault_environment()) == run_probe("device", {})
    seen = run_probe("round_trip", make_fault_environment())
    assert seen["wrong"] == 0
    assert all(times["reported"] == times["true"] for times in seen["times"].values())


def test_cancelling_errors_fool_a_plain_round_trip():
    assert run_probe("round_trip", make_fault_environment("buffer_errors_cancel"))["wrong"] == 0
    assert (
        run_probe("round_trip", make_fault_environment("buffer_errors_cancel", "copy_buffer_flip"))[
            "wrong"
        ]
        == 1
    )


def test_each_process_reads_the_file_of_faults(tmp_path):
    file = tmp_path / "faults"
    env = make_fault_environment(file=file)
    file.write_text("")
    assert run_probe("round_trip", env)["wrong"] == 0
    file.write_text("copy_buffer_flip\n")
    assert run_probe("round_trip", env)["wrong"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("copy_bufer_flip", "unknown fault: copy_bufer_flip"),
        ("slow_copy", "needs an amount: slow_copy"),
        ("slow_copy=3%", "needs an amount: slow_copy"),
        ("discrete=0", "takes no amount: discrete"),
    ],
)
def test_a_misspelt_fault_aborts(text, message):
    with pytest.raises(ChildProcessError, match=message):
        run_probe("device", {**make_fault_environment(), "LAYER_FAULTS": text})


@pytest.mark.parametrize(
    ("fault", "write", "copy"),
    [
        ("slow_copy=3", 1, 1.03),
        ("slow_copy=900", 1, 10),
        ("slow_transfer=900", 10, 1),
        ("clock_reversed", -1, -1),
        ("clock_zero", 0, 0),
        ("clock_triple", 3, 3),
        ("clock_tenth", 0.1, 0.1),
    ],
)
def test_event_times_are_scaled(fault, write, copy):
    seen = run_probe("round_trip", make_fault_environment(fault))
    assert seen["wrong"] == 0
    for command, factor in [("write", write), ("copy", copy), ("read", write)]:
        times = seen["times"][command]
        assert times["reported"] == pytest.approx(times["true"] * factor, abs=3e-9)
        if fault.startswith("slow"):
            # PoCL's clock is the host's, less any adjustment of its rate.
            assert times["wall"] > 0.99 * times["reported"]


def test_device_disguises():
    (device,) = run_probe(
        "device", make_fault_environment("discrete", "small_memory", "hostile_name")
    )
    gpu = 1 << 2
    assert (device["type"], device["host_unified_memory"]) == (gpu, 0)
    assert device["global_mem_size"] == 64 << 20
    assert device["name"].startswith("=")
    assert all("<" in device[key] and "\x1b" in device[key] for key in ["name", "driver_version"])


def test_no_devices():
    assert run_probe("device", make_fault_environment("no_devices")) == []
