"""`invalid.*`: each case breaks the rule that it names, and an accepted call harms no other."""

import pytest
from case_support import check_cases
from msgspec.structs import replace

from clperf import list_cases
from clperf.lowering.lower import lower_program
from clperf.lowering.steps import RefusedCall
from clperf.model.control import Refused
from clperf.model.errors import UsageError
from clperf.model.geometry import has_common_byte
from clperf.model.ids import split_id
from clperf.model.operations import Copy
from clperf.model.validation import InvalidProgramError, validate_program
from clperf.suites import SUITES


def build_programs(selector):
    for case in list_cases(selector, check=True, profile="full"):
        name, row = split_id(case)
        values = SUITES[name].parse_row(row)
        program = SUITES[name].build(values)
        [refusal] = [operation for operation in program.operations if type(operation) is Refused]
        yield values, program, refusal


def test_every_case_is_a_valid_program_around_one_refused_call():
    for _, program, _ in build_programs("invalid"):
        validate_program(program)
        assert [type(step) for step in lower_program(program, True).body].count(RefusedCall) == 1


def is_inside(location, box, region):
    """By the coordinates of an image, and by the linear offset of any other object."""
    if image := location.image:
        extent = image.shape.get_level_extent(location.level)
        ends = map(sum, zip(location.origin, region, strict=True))
        return location.level < image.levels and all(map(int.__le__, ends, extent))
    return box.end <= location.object_box.end


def test_a_bounds_case_leaves_the_operand_that_it_names():
    for values, _, refusal in build_programs("invalid.bounds"):
        command = refusal.operation
        region = getattr(command, "mapping", command).region
        [access] = command.reads if values["operand"] == "src" else command.writes
        assert not is_inside(*access, region), values


def test_a_write_that_keeps_the_worker_stays_in_its_allocation():
    for values, _, refusal in build_programs("invalid.bounds:operand=dst"):
        if not refusal.can_corrupt_memory:
            [(location, box)] = refusal.operation.writes
            start, end = box.offset % (1 << 64), box.end % (1 << 64)
            assert start < end <= location.root.storage, values


def test_the_regions_of_an_overlapping_copy_share_a_byte():
    for values, _, refusal in build_programs("invalid.overlap"):
        if isinstance(copy := refusal.operation, Copy):
            [src], [dst] = copy.reads, copy.writes
            assert src.location.root == dst.location.root, values
            assert has_common_byte(src.box, dst.box), values


def test_a_forbidden_read_or_write_fails_validation_for_its_access():
    for _, program, refusal in build_programs("invalid.host_access"):
        if isinstance(refusal.operation, Copy):
            with pytest.raises(InvalidProgramError, match="may not"):
                validate_program(replace(program, operations=(refusal.operation,)))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("invalid.bounds:command=write_buffer,operand=src,excess=end", "no buffer or image"),
        ("invalid.bounds:command=read_image,operand=src,excess=end", "needs a kind"),
        ("invalid.bounds:command=read_buffer,operand=src,axis=y,excess=end", "only axis=x"),
        ("invalid.host_access:command=read_buffer,host_access=read_only", "allows the command"),
        ("invalid.argument:command=marker,parameter=ptr,value=null", "has no ptr"),
    ],
)
def test_an_id_that_describes_no_invalid_call_is_refused(case, message):
    with pytest.raises(UsageError, match=message):
        list_cases(case, check=True)


def test_an_accepted_call_does_not_fail_later_cases(tmp_path):
    """PoCL 7.2 checks neither the layers of an image array nor the flags of a map."""
    overrun = "invalid.bounds:command=write_image,kind=2darray,operand=dst,axis=z,excess=end"
    svm_map = "invalid.argument:command=map_svm,parameter=map_flags,value=unknown"
    later = list_cases("invalid.format:kind=2d", check=True)[:4]
    later.append("invalid.argument:command=map_svm,parameter=size,value=zero")
    results = check_cases(tmp_path, [f"{overrun},memory=use_host", svm_map, *later])
    assert [result.failure.error for result in results[:2]] == ["CL_SUCCESS"] * 2
    assert [result.status for result in results[2:]] == ["pass"] * len(later)


@pytest.mark.parametrize(
    ("fault", "case", "cause"),
    [
        (
            "refused_write_changes_data",
            "invalid.bounds:command=write_buffer,operand=dst,excess=end",
            "changed dst",
        ),
        (
            "image_overlap_wrong_error",
            "invalid.overlap:command=copy_image,kind=2d,shift=corner",
            "returned CL_INVALID_VALUE, not CL_MEM_COPY_OVERLAP",
        ),
    ],
)
def test_a_refusal_alone_does_not_pass(tmp_path, fault, case, cause):
    [result] = check_cases(tmp_path, [case], fault)
    assert cause in result.cause


def test_run_verifies_a_refusal_and_gives_it_no_time(tmp_path):
    case = "invalid.format:kind=2d,operand=src,difference=order"
    [result] = check_cases(tmp_path, [case], command="run", options=("--rounds", 1))
    assert (result.status, result.seconds) == ("pass", None)
    assert result.bytes_verified
