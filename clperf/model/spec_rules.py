"""The rule of the specification that each failure breaks."""

from typing import NamedTuple

from clperf.model.failure_codes import Failure, FailureCode


class SpecRule(NamedTuple):
    text: str  # One sentence.
    section: str  # The document and its section.


def _cite_api(title: str) -> str:
    return f'OpenCL API, "{title}"'


def _cite_c(title: str) -> str:
    return f'OpenCL C, "{title}"'


# Sections are cited by title, since their numbers change between versions.
_RUNTIME = _cite_api("The OpenCL Runtime")
_BUFFER_TRANSFERS = _cite_api("Reading, Writing and Copying Buffer Objects")
_IMAGE_TRANSFERS = _cite_api("Reading, Writing and Copying Image Objects")
_IMAGE_CREATION = _cite_api("Creating Image Objects")
_IMAGE_FILLS = _cite_api("Filling Image Objects")
_BUFFER_MAPS, _IMAGE_MAPS = _cite_api("Mapping Buffer Objects"), _cite_api("Mapping Image Objects")
_IMAGE_QUERIES = _cite_api("Image Object Queries")
_GL_QUERIES = _cite_api("Querying OpenGL Object Information From an OpenCL Memory Object")
_KERNELS = _cite_api("Executing Kernels")
# By a part of the function's name. The first match applies.
_FUNCTION_SECTIONS = {
    "CreateFromGLBuffer": _cite_api("Creating Buffer Objects From OpenGL Buffer Objects"),
    "CreateFromGL": _cite_api("Creating Image Objects From OpenGL Textures and Renderbuffers"),
    "GetGLContext": _cite_api("Contexts"),
    "GetGL": _GL_QUERIES,
    "GLObjects": _cite_api(
        "Acquiring, Releasing, and Synchronizing Access to Shared OpenCL/OpenGL Memory Objects"
    ),
    "INTEL": 'cl_intel_unified_shared_memory, "New API Functions"',
    **dict.fromkeys(("clCommand", "CommandBuffer"), _cite_api("Command-Buffers")),
    "SVM": _cite_api("Shared Virtual Memory"),
    **dict.fromkeys(
        ("ImageToBuffer", "BufferToImage"), _cite_api("Copying Between Image and Buffer Objects")
    ),
    **dict.fromkeys(("CreateBuffer", "CreateSubBuffer"), _cite_api("Creating Buffer Objects")),
    "CreateImage": _IMAGE_CREATION,
    "FillBuffer": _cite_api("Filling Buffer Objects"),
    "FillImage": _IMAGE_FILLS,
    "MapBuffer": _BUFFER_MAPS,
    "MapImage": _IMAGE_MAPS,
    "Unmap": _cite_api("Unmapping Mapped Memory Objects"),
    **dict.fromkeys(("ReadBuffer", "WriteBuffer", "CopyBuffer"), _BUFFER_TRANSFERS),
    **dict.fromkeys(("ReadImage", "WriteImage", "CopyImage"), _IMAGE_TRANSFERS),
    "Migrate": _cite_api("Migrating Memory Objects"),
    "GetImageInfo": _IMAGE_QUERIES,
    "GetMemObjectInfo": _cite_api("Memory Object Queries"),
    "ReleaseMemObject": _cite_api("Retaining and Releasing Memory Objects"),
    "NDRangeKernel": _KERNELS,
    "Kernel": _cite_api("Kernel Objects"),
    "Program": _cite_api("Program Objects"),
    "Profiling": _cite_api("Profiling Operations on Memory Objects and Kernels"),
    "Event": _cite_api("Event Objects"),
    **dict.fromkeys(("Marker", "Barrier"), _cite_api("Markers, Barriers and Waiting for Events")),
    **dict.fromkeys(("Flush", "Finish"), _cite_api("Flush and Finish")),
    "CommandQueue": _cite_api("Command-Queues"),
    "Context": _cite_api("Contexts"),
}

# clperf's own faults, GL's, stored causes that are not understood, and what is now a note.
NON_ACCUSING_CODES = frozenset(
    {
        FailureCode.ARRAY_LAYER_PITCH,
        FailureCode.INCOMPLETE_COMPARISON,
        FailureCode.HOST_LOOP_RESULT,
        FailureCode.GL_ERROR,
        FailureCode.INTERNAL_ERROR,
        FailureCode.OTHER,
    }
)
# Each rule, with the section for a failure that names no function.
_RULES = {
    **dict.fromkeys(
        (FailureCode.NEVER_WRITTEN, FailureCode.STALE),
        SpecRule("A command has written all of its region by the time it completes.", _RUNTIME),
    ),
    **dict.fromkeys(
        (FailureCode.SHIFTED, FailureCode.MISPLACED),
        SpecRule("The origins and pitches determine which source bytes are moved.", _RUNTIME),
    ),
    **dict.fromkeys(
        (FailureCode.ZEROS, FailureCode.CHANNELS_SWAPPED, FailureCode.CORRUPTED),
        SpecRule("The destination region receives the data that the command was given.", _RUNTIME),
    ),
    **dict.fromkeys(
        (FailureCode.OUTSIDE_REGION, FailureCode.UNEXPECTED_WRITE),
        SpecRule("A command writes only the region of its destination.", _RUNTIME),
    ),
    FailureCode.UPLOAD_OR_READBACK: SpecRule(
        "An object holds the data that it was created or written with, at the pitches given.",
        _RUNTIME,
    ),
    FailureCode.MAP_CONTENTS: SpecRule(
        "A map for writing holds the region's latest data, unless it invalidates the region.",
        _BUFFER_MAPS,
    ),
    FailureCode.MAP_HOST_POINTER: SpecRule(
        "A map of a CL_MEM_USE_HOST_PTR object returns a pointer derived from its host_ptr.",
        _BUFFER_MAPS,
    ),
    **dict.fromkeys(
        (FailureCode.QUERY_SIZE, FailureCode.QUERY_UNWRITTEN, FailureCode.GL_QUERY_UNWRITTEN),
        SpecRule("A query writes a value of the listed type, and gives its size.", _IMAGE_QUERIES),
    ),
    **dict.fromkeys(
        (FailureCode.QUERY_VALUE, FailureCode.GL_QUERY_VALUE),
        SpecRule("A query returns the value that its table of parameters defines.", _IMAGE_QUERIES),
    ),
    FailureCode.QUERY_OVERRUN: SpecRule(
        "A query writes at most param_value_size bytes.", _IMAGE_QUERIES
    ),
    FailureCode.WRONG_STATUS: SpecRule(
        "An invalid call returns the error that is listed for its condition.", _RUNTIME
    ),
    FailureCode.NULL_RESULT: SpecRule(
        "A call that succeeds returns a valid object or pointer.", _RUNTIME
    ),
    FailureCode.NO_EVENT: SpecRule(
        "A command that is enqueued returns an event if its event argument is not NULL.", _RUNTIME
    ),
    **dict.fromkeys(
        (FailureCode.API_ERROR, FailureCode.QUERY_ERROR),
        SpecRule("A call returns CL_SUCCESS unless a listed error condition holds.", _RUNTIME),
    ),
    **dict.fromkeys(
        (FailureCode.SIGNAL, FailureCode.EXIT, FailureCode.HANG),
        SpecRule("Every call returns, and its command completes or reports an error.", _RUNTIME),
    ),
}
# Rules whose section does not depend on the function.
_FIXED_RULES = {
    **dict.fromkeys(
        (FailureCode.MAP_PITCHES_TOO_SMALL, FailureCode.MAP_ROW_PITCH),
        SpecRule("A map returns the pitches of the mapped region's rows and slices.", _IMAGE_MAPS),
    ),
    FailureCode.MAP_SLICE_PITCH: SpecRule(
        "A map returns the slice pitch of a 3D image or an array, and 0 for a 1D or 2D image.",
        _IMAGE_MAPS,
    ),
    FailureCode.EARLY_COMPLETION: SpecRule(
        "A command starts only after its wait list, and what precedes it in an in-order queue or"
        " behind a barrier, is complete.",
        _cite_api("Execution Model"),
    ),
    FailureCode.CALLBACK_COUNT: SpecRule(
        "A callback for CL_COMPLETE is called once, after its command is complete.",
        _cite_api("Event Objects"),
    ),
    FailureCode.LEAK: SpecRule(
        "An object is deleted once it is released and the commands that use it have finished.",
        _cite_api("Retaining and Releasing Memory Objects"),
    ),
    FailureCode.GL_FORMAT: SpecRule(
        "A shared image has the format that the table gives for its GL internal format.",
        _cite_api("Image Formats for OpenGL Texture and Renderbuffer Sharing"),
    ),
}
# By function and returned status.
_STATUS_RULES = {
    ("clEnqueueCopyBufferRect", "CL_MEM_COPY_OVERLAP"): SpecRule(
        "Two rects of one buffer overlap only if they share a byte, as the appendix computes it.",
        _cite_api("Checking for Memory Copy Overlap"),
    ),
    ("clEnqueueCopyBuffer", "CL_MEM_COPY_OVERLAP"): SpecRule(
        "CL_MEM_COPY_OVERLAP is only for two ranges that share a byte.", _BUFFER_TRANSFERS
    ),
    ("clEnqueueCopyImage", "CL_MEM_COPY_OVERLAP"): SpecRule(
        "CL_MEM_COPY_OVERLAP is only for two regions of one image that share a pixel.",
        _IMAGE_TRANSFERS,
    ),
}
# By the format's family.
_CONVERSION_RULES = {
    "normalized": SpecRule(
        "A normalized channel is read within 1.5 ulp, or 2 in the embedded profile, and is written"
        " saturated and within 0.6 of its unrounded value.",
        _cite_c("Conversion Rules for Normalized Integer Channel Data Types"),
    ),
    "integer": SpecRule(
        "An integer channel is read exactly and written saturated, and a missing alpha reads as 1.",
        _cite_c("Image Read and Write Functions"),
    ),
    "half": SpecRule(
        "A half channel is read exactly, and written rounded to nearest even or toward zero.",
        _cite_c("Conversion Rules for Half-Precision Floating-Point Channel Data Type"),
    ),
    "float": SpecRule(
        "A float channel keeps its value, apart from denormals and the payloads of NaNs.",
        _cite_c("Conversion Rules for Floating-Point Channel Data Type"),
    ),
    "sRGB": SpecRule(
        "An sRGB channel is read within 0.5 and written within 0.6 of an encoded step.",
        _cite_c("Conversion Rules for sRGBA and sBGRA Images"),
    ),
}
_KERNEL_CONVERSION_RULE = SpecRule(
    "A kernel converts each channel by the rules for its data type.", _cite_c("Conversion Rules")
)
_FILL_CONVERSION_RULE = SpecRule(
    "A fill converts its one colour to the image's channel order and data type.", _IMAGE_FILLS
)


def _find_function_section(function: str) -> str | None:
    name = function.replace("_", "").lower()  # PyOpenCL spells some functions as create_buffer.
    return next((s for part, s in _FUNCTION_SECTIONS.items() if part.lower() in name), None)


def get_spec_rule(failure: Failure) -> SpecRule | None:
    """None where the failure is no accusation of the driver."""
    code, function = failure.code, failure.function or ""
    if code in NON_ACCUSING_CODES:
        return None
    if code == FailureCode.CONVERSION:
        if function == "clEnqueueFillImage":
            return _FILL_CONVERSION_RULE
        return _CONVERSION_RULES.get(failure.subject or "", _KERNEL_CONVERSION_RULE)
    if code == FailureCode.API_ERROR and (function, failure.error) in _STATUS_RULES:
        return _STATUS_RULES[function, failure.error or ""]
    if code in _FIXED_RULES:
        return _FIXED_RULES[code]
    rule = _RULES[code]
    return SpecRule(rule.text, _find_function_section(function) or rule.section)
