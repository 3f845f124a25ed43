"""The loop that repeats a program's calls, to detect a leak."""

from clperf.lowering.events import make_queue_call
from clperf.lowering.steps import Call, InvertBytes, Steps, Upload
from clperf.model.program import Program


def make_loop_steps(program: Program, steps: Steps) -> Steps:
    """Every call is in the body, and nothing is uploaded or verified."""
    calls = [step for step in (*steps.setup, *steps.body, *steps.release) if type(step) is Call]
    calls += [
        make_queue_call("clFinish", index)
        for index, queue in enumerate(program.queues)
        if not queue.is_temporary
    ]
    setup = [step for step in steps.setup if not isinstance(step, (Call, Upload, InvertBytes))]
    return Steps(list(setup), list(calls), [], [], [], [])
