"""Why a case failed, as data. Code decides by these; people and stored waivers read the text."""

import re
from enum import StrEnum, auto
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class FailureCode(StrEnum):
    # Wrong bytes, by diagnosis.
    NEVER_WRITTEN = auto()
    STALE = auto()
    SHIFTED = auto()
    MISPLACED = auto()
    OUTSIDE_REGION = auto()
    UNEXPECTED_WRITE = auto()
    CONVERSION = auto()
    ZEROS = auto()
    CHANNELS_SWAPPED = auto()
    CORRUPTED = auto()
    ARRAY_LAYER_PITCH = auto()  # Only in stored files.
    UPLOAD_OR_READBACK = auto()
    INCOMPLETE_COMPARISON = auto()
    # Maps.
    MAP_CONTENTS = auto()
    MAP_HOST_POINTER = auto()
    MAP_PITCHES_TOO_SMALL = auto()
    MAP_ROW_PITCH = auto()
    MAP_SLICE_PITCH = auto()
    # Wrong answers.
    WRONG_STATUS = auto()
    QUERY_SIZE = auto()
    QUERY_UNWRITTEN = auto()
    QUERY_VALUE = auto()
    QUERY_OVERRUN = auto()
    GL_QUERY_UNWRITTEN = auto()
    GL_QUERY_VALUE = auto()
    GL_FORMAT = auto()
    HOST_LOOP_RESULT = auto()
    # Events and lifetimes.
    EARLY_COMPLETION = auto()
    CALLBACK_COUNT = auto()
    LEAK = auto()
    # Refused calls.
    NULL_RESULT = auto()
    NO_EVENT = auto()
    QUERY_ERROR = auto()
    API_ERROR = auto()
    GL_ERROR = auto()
    # The worker process.
    SIGNAL = auto()
    EXIT = auto()
    INTERNAL_ERROR = auto()
    HANG = auto()
    OTHER = auto()  # A stored cause that no template matches.


# Stored waivers match these texts, so they are part of the file format.
CAUSES = {
    FailureCode.NEVER_WRITTEN: "never written",
    FailureCode.STALE: "stale",
    FailureCode.SHIFTED: "came from source ({subject})",
    FailureCode.MISPLACED: "came from elsewhere in the source",
    FailureCode.OUTSIDE_REGION: "wrote outside the region",
    FailureCode.UNEXPECTED_WRITE: "changed {subject}, which it should leave alone",
    FailureCode.CONVERSION: "converted wrongly ({subject})",
    FailureCode.ZEROS: "zeros",
    FailureCode.CHANNELS_SWAPPED: "channels swapped",
    FailureCode.CORRUPTED: "corrupted",
    FailureCode.ARRAY_LAYER_PITCH: (
        "a 1D array's layers are not a slice pitch apart, where the spec is unclear"
    ),
    FailureCode.UPLOAD_OR_READBACK: "wrong after upload and readback alone, before the command",
    FailureCode.INCOMPLETE_COMPARISON: "clperf compared too little",
    FailureCode.MAP_CONTENTS: "a map for writing did not show the object's contents",
    FailureCode.MAP_HOST_POINTER: "a map did not give the USE_HOST_PTR memory",
    FailureCode.MAP_PITCHES_TOO_SMALL: "a map gave pitches too small for its region",
    FailureCode.MAP_ROW_PITCH: "a map's row pitch does not hold a row",
    FailureCode.MAP_SLICE_PITCH: "a map's slice pitch must be 0 for 1D and 2D images alone",
    FailureCode.WRONG_STATUS: "{function} returned {error}, not {subject}",
    FailureCode.QUERY_SIZE: "{subject} has the wrong size",
    FailureCode.QUERY_UNWRITTEN: "{subject} was never written",
    FailureCode.QUERY_VALUE: "{subject} is wrong",
    FailureCode.QUERY_OVERRUN: "{subject} was written past the room given",
    FailureCode.GL_QUERY_UNWRITTEN: "{function} never wrote the {subject}",
    FailureCode.GL_QUERY_VALUE: "{function} gave the wrong {subject}",
    FailureCode.GL_FORMAT: "the shared image has the wrong format",
    FailureCode.HOST_LOOP_RESULT: "the loop gave a wrong answer",
    FailureCode.EARLY_COMPLETION: "a command completed before an event that it depends on",
    FailureCode.CALLBACK_COUNT: "an event's callback was called {subject}",
    FailureCode.LEAK: "{subject} grows with each create, use and release",
    FailureCode.NULL_RESULT: "{function} returned a null pointer and CL_SUCCESS",
    FailureCode.NO_EVENT: "{function} returned no event",
    FailureCode.QUERY_ERROR: "{function} for {subject} returned {error}",
    FailureCode.API_ERROR: "{function} returned {error}",
    FailureCode.GL_ERROR: "{function} gave {error}",
    FailureCode.SIGNAL: "the driver's process died of {error}",
    FailureCode.EXIT: "the driver's process exited with status {error}",
    FailureCode.INTERNAL_ERROR: (
        "clperf's worker met an error of its own, which may be no fault of the driver"
    ),
    FailureCode.HANG: "the driver hung",
    FailureCode.OTHER: "{subject}",
}
Qualifier = Literal["intermittent", "at_startup", "in_warmup"]
QUALIFIERS: dict[Qualifier, str] = {
    "intermittent": " (it passed when run again alone)",
    "at_startup": " (before any case)",
    "in_warmup": " (in the 4 KiB buffer transfer before the case's command)",
}
_FUNCTION_TEXTS = {"clCreateBuffer": "create_buffer"}  # As causes spell it.
_FIELD_PATTERNS = {"function": r"\w+", "error": r"[^(]+", "subject": r"[^(]+"}

# The fault lies in an object, and so shows in every command that uses one like it.
OBJECT_CODES = frozenset(
    {FailureCode.ARRAY_LAYER_PITCH, FailureCode.UPLOAD_OR_READBACK, FailureCode.MAP_HOST_POINTER}
)


class Failure(Struct, frozen=True, omit_defaults=True):
    code: FailureCode
    function: str | None = None  # The call that failed, wrote the wrong bytes, or was in flight.
    error: str | None = None  # The status that it returned, or the signal or exit status.
    subject: str | None = None  # What the code applies to, such as a query or a format family.
    qualifier: Qualifier | None = None

    @property
    def cause(self) -> str:
        function = _FUNCTION_TEXTS.get(self.function or "", self.function)
        text = CAUSES[self.code].format(function=function, error=self.error, subject=self.subject)
        return text + (QUALIFIERS[self.qualifier] if self.qualifier else "")

    @property
    def signature(self) -> tuple[str | None, ...]:
        """Equal for like failures. The function counts only where it is what failed: the call in
        flight at a crash varies with timing, and the writer of wrong bytes with the case."""
        function = self.function if "{function}" in CAUSES[self.code] else None
        return self.code, function, self.error, self.subject, self.qualifier

    @property
    def is_refused_command(self) -> bool:
        return self.code == FailureCode.API_ERROR and (self.function or "").startswith("clEnqueue")

    def without_intermittence(self) -> "Failure":
        return replace(self, qualifier=None) if self.qualifier == "intermittent" else self


@lru_cache(1024)
def parse_cause(cause: str) -> Failure:
    """The migration of a stored result that has a cause and no failure code."""
    qualifier = next((name for name, text in QUALIFIERS.items() if cause.endswith(text)), None)
    cause = cause.removesuffix(QUALIFIERS[qualifier]) if qualifier else cause
    for code, template in CAUSES.items():
        groups = {name: f"(?P<{name}>{pattern})" for name, pattern in _FIELD_PATTERNS.items()}
        pattern = re.sub(r"[()]", r"\\\g<0>", template).format(**groups)
        if len(cause) < 200 and (match := re.fullmatch(pattern, cause)):
            fields = match.groupdict()
            functions = {text: function for function, text in _FUNCTION_TEXTS.items()}
            function = functions.get(fields.get("function", ""), fields.get("function"))
            return Failure(code, function, fields.get("error"), fields.get("subject"), qualifier)
    return Failure(FailureCode.OTHER, subject=cause, qualifier=qualifier)
