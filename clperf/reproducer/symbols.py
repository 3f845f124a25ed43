"""The names of OpenCL's constants, and the values that a program without headers must define."""

from clperf.lowering import constants, gl
from clperf.lowering.signatures import SIGNATURES
from clperf.model.formats import ORDERS, TYPES
from clperf.model.geometry import IMAGE_TYPES
from clperf.model.gl import DEPTH_STENCIL_CODE, UNORM_INT24_CODE

_MEMORY_FLAGS = {
    **{f"CL_MEM_{name.upper()}": bit for name, bit in constants.KERNEL_ACCESS_FLAGS.items()},
    **{f"CL_MEM_{name.upper()}_PTR": bit for name, bit in constants.ALLOCATOR_FLAGS.items()},
    **{
        f"CL_MEM_HOST_{name.upper().replace('NONE', 'NO_ACCESS')}": bit
        for name, bit in constants.HOST_ACCESS_FLAGS.items()
        if bit
    },
    "CL_MEM_SVM_FINE_GRAIN_BUFFER": constants.SVM_FINE_GRAIN_BUFFER,
}
_MAP_FLAGS = {
    "CL_MAP_READ": constants.MAP_FLAGS["read"],
    "CL_MAP_WRITE": constants.MAP_FLAGS["write"],
    "CL_MAP_WRITE_INVALIDATE_REGION": constants.MAP_FLAGS["invalidate"],
}
_MIGRATION_FLAGS = {
    "CL_MIGRATE_MEM_OBJECT_HOST": constants.MIGRATE_HOST,
    "CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED": constants.MIGRATE_CONTENT_UNDEFINED,
}
_QUEUE_FLAGS = {
    "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE": constants.QUEUE_OUT_OF_ORDER,
    "CL_QUEUE_PROFILING_ENABLE": constants.QUEUE_PROFILING,
}
# cl_ext.h has these data types, with this suffix.
_EXTENSION_TYPES = ("2_101010", "x6", "x4", "x2")
CHANNEL_ORDERS = {
    **{
        "CL_" + "s" * name.startswith("s") + name.removeprefix("s").upper().replace("X", "x"): code
        for name, (code, _) in ORDERS.items()
    },
    "CL_DEPTH_STENCIL": DEPTH_STENCIL_CODE,
}
CHANNEL_TYPES = {
    **{
        f"CL_{name.upper()}{'_EXT' * name.endswith(_EXTENSION_TYPES)}": data_type.code
        for name, data_type in TYPES.items()
    },
    "CL_UNORM_INT24": UNORM_INT24_CODE,
}
OBJECT_TYPES = {
    "CL_MEM_OBJECT_BUFFER": constants.MEM_OBJECT_BUFFER,
    **{
        f"CL_MEM_OBJECT_IMAGE{name.upper().replace('D', 'D_').rstrip('_')}": image_type.code
        for name, image_type in IMAGE_TYPES.items()
    },
}
_EXECUTION_STATUSES = {"CL_COMPLETE": constants.COMPLETE}
# By the name of the parameter.
ENUMERATIONS = {
    "buffer_create_type": {"CL_BUFFER_CREATE_TYPE_REGION": constants.BUFFER_CREATE_TYPE_REGION},
    "execution_status": _EXECUTION_STATUSES,
    "command_exec_callback_type": _EXECUTION_STATUSES,
}
# A Python program takes the values of these from PyOpenGL.
ENUMERATIONS |= dict.fromkeys(("format", "type"), gl.PIXEL_ENUMERATORS)
ENUMERATIONS |= dict.fromkeys(("srcTarget", "dstTarget"), gl.COPY_TARGETS)
VALUES = {
    "CL_FALSE": 0,
    "CL_TRUE": 1,
    "CL_KERNEL_WORK_GROUP_SIZE": 0x11B0,
    "CL_EVENT_COMMAND_EXECUTION_STATUS": constants.EVENT_EXECUTION_STATUS,
    **(constants.QUERY_CODES | constants.GL_OBJECT_TYPES),
    **{constants.get_status_name(status): status for status in range(-1140, 1)},
    **(_MEMORY_FLAGS | _MAP_FLAGS | _MIGRATION_FLAGS | _QUEUE_FLAGS),
    **(CHANNEL_ORDERS | CHANNEL_TYPES | OBJECT_TYPES),
    **(ENUMERATIONS["buffer_create_type"] | _EXECUTION_STATUSES),
}


def is_in_every_header(name: str) -> bool:
    return not name.endswith(("_EXT", "_STENCIL", "_INT24", "_KHR", "_INTEL"))


def format_enumerator(names: dict[str, int], value: int) -> str:
    return next((name for name, code in names.items() if code == value), f"{value:#x}")


def format_flags(function: str, parameter: str, value: int) -> str:
    names = _MEMORY_FLAGS
    if "Migrate" in function:
        names = _MIGRATION_FLAGS
    elif parameter == "map_flags":
        names = _MAP_FLAGS
    elif "device" in SIGNATURES[function].names:
        names = _QUEUE_FLAGS
    unnamed_bits = value & ~sum(names.values())
    parts = [name for name, bit in names.items() if value & bit]
    return " | ".join(parts + [f"{unnamed_bits:#x}"] * bool(unnamed_bits)) or "0"
