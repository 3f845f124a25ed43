"""Every failure that accuses the driver names a rule of the specification."""

import re

import pytest

from clperf.model.failure_codes import Failure, FailureCode, parse_cause
from clperf.model.formats import FORMATS
from clperf.model.spec_rules import get_spec_rule

NOT_THE_DRIVERS = {
    FailureCode.ARRAY_LAYER_PITCH,
    FailureCode.INCOMPLETE_COMPARISON,
    FailureCode.HOST_LOOP_RESULT,
    FailureCode.GL_ERROR,
    FailureCode.INTERNAL_ERROR,
    FailureCode.OTHER,
}


@pytest.mark.parametrize("function", [None, "clEnqueueCopyImage", "clUnknown"])
def test_exactly_the_accusing_codes_have_a_rule(function):
    rules = {code: get_spec_rule(Failure(code, function)) for code in FailureCode}
    assert {code for code, rule in rules.items() if rule is None} == NOT_THE_DRIVERS
    for rule in filter(None, rules.values()):
        assert rule.text.endswith(".") and re.fullmatch(r'OpenCL (API|C), ".+"', rule.section)


def test_each_format_family_has_its_own_conversion_rule():
    families = {format.family for format in FORMATS.values()}
    rules = {get_spec_rule(Failure(FailureCode.CONVERSION, subject=name)) for name in families}
    assert len(rules - {get_spec_rule(Failure(FailureCode.CONVERSION))}) == len(families)


@pytest.mark.parametrize(
    ("failure", "title"),
    [
        (parse_cause("clEnqueueCopyBufferRect returned CL_MEM_COPY_OVERLAP"), "Copy Overlap"),
        (parse_cause("clEnqueueCopyBufferRect returned CL_INVALID_VALUE"), "Copying Buffer"),
        (parse_cause("clEnqueueCopyBufferToImage returned CL_INVALID_VALUE"), "Between Image and"),
        (parse_cause("create_buffer returned CL_INVALID_VALUE"), "Creating Buffer Objects"),
        (Failure(FailureCode.CONVERSION, "clEnqueueFillImage", subject="half"), "Filling Image"),
        (Failure(FailureCode.MAP_CONTENTS, "clEnqueueMapImage"), "Mapping Image"),
        (Failure(FailureCode.SIGNAL, "clEnqueueUnmapMemObject"), "Unmapping"),
        (Failure(FailureCode.GL_QUERY_VALUE, "clGetGLTextureInfo"), "Querying OpenGL"),
    ],
)
def test_section_follows_the_function_and_error(failure, title):
    assert title in get_spec_rule(failure).section


def test_cause_of_an_earlier_release_is_still_parsed():
    cause = "a 1D array's layers are not a slice pitch apart, where the spec is unclear"
    assert parse_cause(cause).code == FailureCode.ARRAY_LAYER_PITCH
