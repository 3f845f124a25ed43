"""Timing of SVM, USM, command buffers and migration."""

import pytest
from case_support import check_cases

from clperf import list_cases
from clperf.model.errors import UsageError

MIGRATION = "buffer.migrate:size=1MiB,path=round_trip"
TRANSFERS = [
    "buffer.write:size=1MiB,host=pageable,memory=svm_system",
    "buffer.read:size=1MiB,host=pageable,memory=svm_fine",
    "buffer.copy:size=1MiB,memory=usm_host,dst_memory=usm_device",
    "buffer.fill:size=1MiB,recorded=yes",
]


def test_transfers_have_a_rate_and_a_migration_only_a_time(tmp_path):
    migration, *transfers = check_cases(
        tmp_path,
        [MIGRATION, *TRANSFERS],
        command="run",
        options=("--rounds", 1, "--profile", "quick"),
    )
    assert all(result.bytes_per_second and result.bytes_verified for result in transfers)
    assert migration.seconds and migration.bytes_verified
    assert migration.bytes_per_second is None


def test_only_the_full_profile_times_them():
    words = "svm_fine", "svm_system", "usm_device", "recorded=yes", "buffer.migrate"
    default, full = (" ".join(list_cases(profile=profile)) for profile in ("default", "full"))
    assert [(word in default, word in full) for word in words] == [(False, True)] * len(words)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("buffer.map:size=4KiB,mode=read,memory=usm_host", "USM has no maps"),
        ("buffer.copy:size=4KiB,memory=svm,dst_memory=usm_host", "needs it at the other"),
        ("buffer.copy:size=4KiB,dst_memory=usm_host", "needs it at the other"),
        ("buffer.fill:size=4KiB,memory=svm,recorded=yes", "recorded=yes needs"),
        ("buffer.migrate:size=4KiB,path=to_device", "starts on the host"),
    ],
)
def test_a_case_that_opencl_lacks_is_refused(case, message):
    with pytest.raises(UsageError, match=message):
        list_cases(case)
