"""Runs a list of cases on the embedded driver, under the test layer."""

from layer import make_fault_environment
from support import DEVICE, invoke_clperf

from clperf.model.results import load


def check_cases(directory, cases, *faults, command="check", options=("--jobs", 1)):
    """Their results, in the order of `cases`."""
    listed, output = directory / "cases", directory / "results.json"
    listed.write_text("\n".join(cases))
    process = invoke_clperf(
        *(command, "--cases", listed, "--device", DEVICE, "-o", output, *options),
        env=make_fault_environment(*faults),
    )
    assert process.returncode in (0, 1), process.stderr
    results = {result.id: result for result in load(output).results}
    return [results[case] for case in cases]
