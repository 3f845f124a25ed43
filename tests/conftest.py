import os
from pathlib import Path

import pytest
from hypothesis import settings
from shared_forks import use_private_servers, use_shared_servers

import clperf

# The tests start a thousand processes, and each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_device_lock(tmp_path_factory):
    """Tests neither wait for a real run nor for each other."""
    os.environ["CLPERF_LOCK_DIR"] = str(tmp_path_factory.mktemp("locks"))


@pytest.fixture(scope="session", autouse=True)
def embedded_driver_only(tmp_path_factory):
    """Hide the machine's own drivers and layers, so that device 0 is the embedded driver's."""
    for name in ("OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", "OPENCL_LAYERS", "POCL_DEVICES"):
        os.environ.pop(name, None)
    empty_directory = str(tmp_path_factory.mktemp("no_drivers"))
    os.environ |= dict.fromkeys(("OPENCL_VENDOR_PATH", "OPENCL_LAYER_PATH"), empty_directory)


@pytest.fixture(scope="session", autouse=True)
def shared_fork_servers():
    with use_shared_servers():
        yield


@pytest.fixture
def private_workers():
    """For a test of how a supervisor starts and stops its child processes."""
    with use_private_servers():
        yield


@pytest.fixture(scope="session")
def second_driver(tmp_path_factory, embedded_driver_only):
    """The environment that names a copy of the embedded driver, which is a driver of its own."""
    embedded = Path(clperf.devices()[0].library)
    library = tmp_path_factory.mktemp("driver") / "libsecond.so"
    # With the same soname, the copy would be loaded in place of the embedded driver, not beside it.
    soname = embedded.name.encode()
    library.write_bytes(embedded.read_bytes().replace(soname, soname.upper()))
    dependencies = embedded.parents[2] / "pocl_binary_distribution" / ".libs"
    return {"OCL_ICD_FILENAMES": str(library), "LD_LIBRARY_PATH": str(dependencies)}
