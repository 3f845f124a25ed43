"""Simulated machines, signed off by the real decision procedure."""

import numpy as np
import samples

from clperf.gate.stages import BASELINE_ROUNDS, add_rounds, run_sequential_test
from clperf.model.results import Result
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import Policy


class Machine:
    """Each case has a time, a noise, a chance of a slow mode, and a share in the drift."""

    def __init__(self, cases, *, kind, drift, disturbed):
        self.cases, self.drift, self.disturbed = cases, drift, disturbed
        self.device = samples.make_device(type=kind)

    def make_sampler(self, random, slowdowns=None):
        """A function that measures rounds, on a machine that has drifted as a whole and by case."""
        whole = random.normal(0, self.drift)
        levels = {
            name: seconds
            * (slowdowns or {}).get(name, 1)
            * np.exp(whole * follows + random.normal(0, noise / 3))
            for name, (seconds, noise, _, follows) in self.cases.items()
        }

        def measure_stage(names, rounds):
            disturbance = np.where(random.random(rounds) < self.disturbed, 1.5, 1)
            results = []
            for name in names:
                _, noise, slow_mode, follows = self.cases[name]
                times = (
                    levels[name] * np.exp(random.normal(0, noise, rounds)) * disturbance**follows
                )
                times *= np.where(random.random(rounds) < slow_mode, 2, 1)
                results.append(make_result_from_times(name, times.tolist()))
            return samples.make_result_file(results, [self.device])

        return measure_stage

    def simulate_signoff(
        self, random, slowdowns=None, policy=None, baseline_rounds=BASELINE_ROUNDS
    ):
        baseline = self.make_sampler(random)(self.cases, baseline_rounds)
        sampler, results = self.make_sampler(random, slowdowns), None

        def measure_stage(names, rounds):
            nonlocal results
            more = sampler(names, rounds)
            results = add_rounds(results, more) if results else more
            return evaluate_results(results, baseline, policy or Policy())

        return run_sequential_test(measure_stage, list(self.cases))


def simulate_interleaved_signoff(random, noises, slowdown, policy, modes=0.0):
    """A host whose speed jumps by 10% from round to round, and is the same for both drivers."""
    files = []

    def measure_stage(names, rounds):
        shape = 2, len(names), rounds
        noise = np.array([noises[name] for name in names])[:, None] * random.standard_t(5, shape)
        times = 5e-3 * np.exp(random.normal(0, 0.1, shape[1:]) + noise)
        times *= np.where(random.random(shape) < modes, 2, 1)
        more = [
            samples.make_result_file(
                [
                    make_result_from_times(name, (row * factor).tolist())
                    for name, row in zip(names, rows, strict=True)
                ],
                started=1.8e9 + index,
            )
            for index, (rows, factor) in enumerate(zip(times, (1, slowdown), strict=True))
        ]
        files[:] = list(map(add_rounds, files, more)) if files else more
        return evaluate_results(files[1], files[0], policy)

    def read_clock():
        return 3 * files[0].runs[0].settings.rounds if files else 0

    return run_sequential_test(measure_stage, list(noises), clock=read_clock, interleaved=True)


def make_result_from_times(name, times, event=None, **changes):
    """A result with four equal samples in each process."""
    seconds = sorted(event or times)[len(times) // 2]
    fields = {
        "id": name,
        "device": samples.GPU,
        "mode": "run",
        "status": "pass",
        "bytes_verified": samples.MiB,
        "payload": samples.MiB,
        "bytes_per_second": samples.MiB / seconds,
        "seconds": seconds,
        "workload": 1,
        "clock": "event" if event else "wall",
        "wall": tuple((seconds,) * 4 for seconds in times),
        "event": tuple((seconds,) * 4 for seconds in event or ()),
    }
    return Result(**fields | changes)


def _make_cases(name, seconds, noises, slow_mode=0.0, follows=1.0):
    return {
        f"{name}:size={index + 1}{'MiB' if seconds > 1e-4 else ''}": (
            seconds,
            noise,
            slow_mode,
            follows,
        )
        for index, noise in enumerate(noises)
    }


def make_noisy_vm():
    return Machine(
        _make_cases("buffer.copy", 1e-2, [0.04, 0.06, 0.08, 0.10])
        | _make_cases("buffer.write", 1e-2, np.linspace(0.03, 0.10, 37))
        | _make_cases("buffer.read", 1e-5, np.linspace(0.05, 0.25, 15), slow_mode=0.3)
        | _make_cases("host.copy", 1e-2, [0.03, 0.04, 0.05, 0.06]),
        kind="cpu",
        drift=0.04,
        disturbed=0.03,
    )


def make_quiet_gpu():
    return Machine(
        _make_cases("buffer.copy", 2e-4, [0.004], follows=0)
        | _make_cases("buffer.write", 5e-3, np.linspace(0.001, 0.004, 30), follows=0)
        | _make_cases("buffer.map", 3e-2, np.linspace(0.01, 0.03, 10))
        | _make_cases("buffer.read", 1e-5, np.linspace(0.01, 0.04, 15), follows=0.3)
        | _make_cases("host.copy", 1e-2, [0.01, 0.02, 0.02, 0.03]),
        kind="gpu",
        drift=0.007,
        disturbed=0.01,
    )
