"""What asv tracks: each case with its workload version. A test holds those to the product's."""

from itertools import product

from .measure import make_check_benchmark, make_timed_benchmark

IMAGE = "format=rgba.unorm_int8,image=2d.4096x4096,at=0x0x0,region=4096x4096x1"
IMAGES = (
    "format=rgba.unorm_int8,src=2d.4096x4096,dst=2d.4096x4096,"
    "from=0x0x0,to=0x0x0,region=4096x4096x1"
)
TIMED = {
    "host.copy:size=4KiB": 2,
    "host.copy:size=256MiB": 2,
    "host.compare:size=4KiB": 2,
    "host.compare:size=256MiB": 2,
    "host.pattern:size=4KiB": 2,
    "host.pattern:size=256MiB": 2,
    "host.mip_offset:format=rgba.unorm_int8,image=3d.2048x1024x100": 2,
    "buffer.copy:size=4KiB": 2,
    "buffer.copy:size=256MiB": 2,
    "buffer.write:size=256MiB,host=pageable": 2,
    "buffer.write:size=256MiB,host=pinned": 2,
    "buffer.read:size=256MiB,host=pinned": 2,
    "buffer.map:size=256MiB,mode=read": 2,
    "buffer.kernel:size=256MiB,width=uint4": 2,
    f"image.write:{IMAGE},host=pinned": 2,
    f"image.copy:{IMAGES}": 2,
}
# Not a profile, whose growth would look like a slowdown.
CHECKED = [
    f"image.copy:format=rgba.{channel},src=2d.{width}x{height},dst=3d.64x32x4,"
    f"from=1x1x0,to=2x1x3,region={width - 1}x{height - 1}x1"
    for channel, width, height in product(("unorm_int8", "float"), range(2, 52), range(2, 22))
]
CHECKED_WORKLOAD = 2

# asv finds benchmarks among a module's names.
globals().update(
    {case_id: make_timed_benchmark(case_id, workload) for case_id, workload in TIMED.items()}
)
track_check = make_check_benchmark("image_copies", CHECKED, CHECKED_WORKLOAD)
