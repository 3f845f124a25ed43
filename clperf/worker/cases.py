"""A case inside a worker, and its results."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from clperf.model.failures import CaseError
from clperf.model.program import Program
from clperf.model.results import Result
from clperf.model.rounds import join_interop
from clperf.worker.instance import Sample


class Case(Struct, frozen=True):
    blank: Result  # Identifies the case, and has no outcome.
    program: Program

    def make_pass_result(self, samples: Sequence[Sample]) -> Result:
        return self._make_result(samples, status="pass")

    def make_error_result(self, error: CaseError, samples: Sequence[Sample] = ()) -> Result:
        return error.apply_to(self._make_result(samples))

    def _make_result(self, samples: Sequence[Sample], **fields: object) -> Result:
        return replace(
            self.blank,
            payload=self.program.payload,
            bytes_verified=sum([sample.verified for sample in samples]),
            notes=tuple(sorted({note for sample in samples for note in sample.notes})),
            gl=join_interop([sample.gl for sample in samples[1:] or samples]),
            **fields,
        )
