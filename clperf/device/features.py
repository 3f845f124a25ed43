"""The features that the embedded profile makes optional. A full-profile device must have all."""

import pyopencl as cl

COMPILER = "a compiler"
INT64 = "64-bit integers"
ARRAY_WRITES = "kernel writes to 2D image arrays"


def get_missing_features(device: cl.Device) -> list[str]:
    if device.profile != "EMBEDDED_PROFILE":
        return []
    extensions = device.extensions.split()
    available = {
        COMPILER: device.compiler_available,
        INT64: "cles_khr_int64" in extensions,
        # Required from OpenCL 2.0.
        ARRAY_WRITES: "cles_khr_2d_image_array_writes" in extensions
        or not device.version.startswith("OpenCL 1"),
    }
    return [feature for feature, is_available in available.items() if not is_available]
