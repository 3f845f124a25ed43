"""How often real sign-offs pass an unchanged driver, and catch one that the test layer slows.

    python benchmarks/signoff_rates.py --fault slow_copy=30 --tolerance 10% -- --profile quick
    python benchmarks/signoff_rates.py --stored --fault slow_transfer=10 --count 5

The drivers are interleaved unless --stored is given. Arguments after -- go to clperf.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from layer import make_fault_environment

UNCHANGED = "unchanged"


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--stored", action="store_true", help="record one baseline first")
    parser.add_argument("--fault", action="append", default=[], help="a fault of tests/layer")
    parser.add_argument("--tolerance", help="default: that of an empty policy")
    parser.add_argument("--count", type=int, default=10, help="sign-offs of each faulty driver")
    parser.add_argument("--unchanged", type=int, default=10, help="of the unchanged driver")
    parser.add_argument("--keep", type=Path, help="a directory for the result files")
    parser.add_argument("clperf_arguments", nargs="*")
    return parser.parse_args()


def run_clperf(arguments, faults=()):
    """The exit code and the verdict's line. The layer is under both drivers, so that only the
    fault tells them apart."""
    env = os.environ | make_fault_environment(*faults)
    command = [sys.executable, "-m", "clperf", *map(str, arguments)]
    process = subprocess.run(command, env=env, capture_output=True, text=True)
    if process.returncode not in (0, 1, 4):
        sys.exit(process.stderr)
    return process.returncode, process.stdout.splitlines()[-1]


def classify_outcome(exit_code, summary):
    if exit_code == 1:
        return "slower" if "got slower" in summary else "other failure"
    return "inconclusive" if exit_code else "pass"


def run_signoffs(args, directory):
    policy, baseline = directory / "policy.toml", directory / "baseline.json"
    policy.write_text(f'tolerance = "{args.tolerance}"' if args.tolerance else "")
    signoff = ["signoff", *args.clperf_arguments, "--policy", policy, "--new-failures-only"]
    if args.stored:
        run_clperf(["baseline", *args.clperf_arguments, "-o", baseline])
    counts = {UNCHANGED: args.unchanged} | dict.fromkeys(args.fault, args.count)
    # The drivers alternate, so that a busy period of the machine affects all of them.
    order = sorted((i / count, name, i) for name, count in counts.items() for i in range(count))
    for _, driver, index in order:
        output = directory / f"{driver}-{index}.json"
        source = ["--base-env", "LAYER_FAULTS=", "--base-output", output.with_suffix(".base.json")]
        started = time.monotonic()
        exit_code, summary = run_clperf(
            [*signoff, *(["--baseline", baseline] if args.stored else source), "-o", output],
            [] if driver == UNCHANGED else driver.split(","),
        )
        seconds = time.monotonic() - started
        print(f"{driver} {seconds:.0f} s {summary}", file=sys.stderr, flush=True)
        yield driver, classify_outcome(exit_code, summary), seconds


def main():
    args = parse_arguments()
    outcomes, times = defaultdict(Counter), defaultdict(list)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = args.keep or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        for driver, outcome, seconds in run_signoffs(args, directory):
            outcomes[driver][outcome] += 1
            times[driver].append(seconds)
    print("| Driver | Outcomes | Median time | Longest |\n|---|---|---|---|")
    for driver, seconds in times.items():
        counts = ", ".join(f"{count} {name}" for name, count in outcomes[driver].most_common())
        print(f"| {driver} | {counts} | {median(seconds):.0f} s | {max(seconds):.0f} s |")


if __name__ == "__main__":
    main()
