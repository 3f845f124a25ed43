"""The kernel, build options and arguments of a copy by kernel."""

import struct
from importlib.resources import files
from typing import NamedTuple

from clperf.model.geometry import Triple
from clperf.model.operations import KERNEL_WIDTHS, KernelCopy

# One size for all cases: CPU drivers compile a kernel again for each work-group size.
GROUP_SIZE = 256
_IMAGE_TYPES = {"1dbuffer": "1d_buffer", "1darray": "1d_array", "2darray": "2d_array"}
_COLOUR_TYPES = {"f": "float", "i": "int", "ui": "uint"}


class Launch(NamedTuple):
    """A kernel's two memory objects are its first arguments: an image, if any, then a buffer."""

    file: str
    options: str
    name: str
    scalars: tuple[bytes, ...]
    items: Triple
    tiled: bool = False
    mipmapped: bool = False


def make_launch(copy: KernelCopy, sample_count: int = 0) -> Launch:
    """`sample_count` is that of a multisample source."""
    image = copy.image
    if image is None:
        count = copy.region[0] // KERNEL_WIDTHS[copy.kernel]
        return Launch("copy.cl", "", copy.kernel, (struct.pack("Q", count),), (count, 1, 1))
    image_type, writes, mipmapped = (
        image.shape.image_type,
        copy.dst.image is not None,
        image.levels > 1,
    )
    depth, location = image.format.order == "depth", copy.dst if writes else copy.src
    suffix = "_msaa" * bool(sample_count) + "_depth" * depth
    switches = {"WRITE": writes, "DEPTH": depth, "MIPMAPPED": mipmapped, "SAMPLES": sample_count}
    defines = [
        f"IMAGE=image{_IMAGE_TYPES.get(image_type.name, image_type.name)}{suffix}_t",
        f"RANK={image_type.rank}",
        f"COLOUR={_COLOUR_TYPES[image.format.suffix]}",
        f"SUFFIX={image.format.suffix}",
        *(name for name, enabled in switches.items() if enabled),
    ]
    vectors = [
        (*location.origin, sample_count or location.level),
        (*copy.region, image_type.spatial),
    ]
    if mipmapped and not writes:
        vectors.append((*image.shape.get_level_extent(location.level), 1))
    scalars = tuple(struct.pack("4i", *vector) for vector in vectors)
    options = " ".join(f"-D{define}" for define in defines)
    file, name = ("gl_samples.cl", "read_samples") if sample_count else ("pixels.cl", copy.kernel)
    return Launch(file, options, name, scalars, copy.region, image_type.rank > 1, mipmapped)


def read_source(file: str) -> str:
    return files("clperf.suites").joinpath(file).read_text()


def compute_work_sizes(items: Triple, group_size: int, tiled: bool) -> tuple[Triple, Triple]:
    """The global and local sizes. Tiles suit images that are stored in tiles."""
    rows = max(group_size // 32, 1) if tiled else 1
    width = group_size // rows
    return (items[0] + -items[0] % width, items[1] + -items[1] % rows, items[2]), (width, rows, 1)


def add_language_version(options: str, device_version: str) -> str:
    """Depth images and mip levels are not in the OpenCL C 1.2 that compilers default to."""
    major = device_version.split()[1][0]
    if major >= "2" and ("DEPTH" in options or "MIPMAPPED" in options):
        return f"{options} -cl-std=CL{major}.0"
    return options
