"""The one table of the functions that clperf calls. setup.py compiles a typed call for each
prototype in it, so this module imports nothing of clperf's."""

from typing import NamedTuple

# A parameter is TYPE:NAME. p: a pointer, handle or array; z: size_t; u: a 32-bit integer;
# b: cl_bool; f: cl_bitfield. The first letter gives the result. s: a status; e: a pointer, with
# the status in a last parameter; r: a pointer alone; v: nothing.
_WAIT_LIST = "u:num_events_in_wait_list p:event_wait_list p:event"
_INFO = "u:param_name z:param_value_size p:param_value p:param_value_size_ret"
_RECT = (
    "p:buffer_origin p:host_origin p:region z:buffer_row_pitch z:buffer_slice_pitch "
    "z:host_row_pitch z:host_slice_pitch p:ptr"
)
_PIXELS = "u:format u:type"

# Without the queue before their parameters, and the wait list after.
_COMMANDS = {
    "WriteBuffer": "s p:buffer b:blocking_write z:offset z:size p:ptr",
    "ReadBuffer": "s p:buffer b:blocking_read z:offset z:size p:ptr",
    "CopyBuffer": "s p:src_buffer p:dst_buffer z:src_offset z:dst_offset z:size",
    "FillBuffer": "s p:buffer p:pattern z:pattern_size z:offset z:size",
    "WriteBufferRect": f"s p:buffer b:blocking_write {_RECT}",
    "ReadBufferRect": f"s p:buffer b:blocking_read {_RECT}",
    "CopyBufferRect": "s p:src_buffer p:dst_buffer p:src_origin p:dst_origin p:region "
    "z:src_row_pitch z:src_slice_pitch z:dst_row_pitch z:dst_slice_pitch",
    "WriteImage": "s p:image b:blocking_write p:origin p:region z:input_row_pitch "
    "z:input_slice_pitch p:ptr",
    "ReadImage": "s p:image b:blocking_read p:origin p:region z:row_pitch z:slice_pitch p:ptr",
    "CopyImage": "s p:src_image p:dst_image p:src_origin p:dst_origin p:region",
    "FillImage": "s p:image p:fill_color p:origin p:region",
    "CopyImageToBuffer": "s p:src_image p:dst_buffer p:src_origin p:region z:dst_offset",
    "CopyBufferToImage": "s p:src_buffer p:dst_image z:src_offset p:dst_origin p:region",
    "MapBuffer": "e p:buffer b:blocking_map f:map_flags z:offset z:size",
    "MapImage": "e p:image b:blocking_map f:map_flags p:origin p:region p:image_row_pitch "
    "p:image_slice_pitch",
    "UnmapMemObject": "s p:memobj p:mapped_ptr",
    "NDRangeKernel": "s p:kernel u:work_dim p:global_work_offset p:global_work_size "
    "p:local_work_size",
    "SVMMemcpy": "s b:blocking_copy p:dst_ptr p:src_ptr z:size",
    "SVMMemFill": "s p:svm_ptr p:pattern z:pattern_size z:size",
    "SVMMap": "s b:blocking_map f:map_flags p:svm_ptr z:size",
    "SVMUnmap": "s p:svm_ptr",
    "SVMMigrateMem": "s u:num_svm_pointers p:svm_pointers p:sizes f:flags",
    "MigrateMemObjects": "s u:num_mem_objects p:mem_objects f:flags",
    "MemcpyINTEL": "s b:blocking p:dst_ptr p:src_ptr z:size",
    "MemFillINTEL": "s p:dst_ptr p:pattern z:pattern_size z:size",
    "MigrateMemINTEL": "s p:ptr z:size f:flags",
    "MarkerWithWaitList": "s",
    "BarrierWithWaitList": "s",
    "AcquireGLObjects": "s u:num_objects p:mem_objects",
    "ReleaseGLObjects": "s u:num_objects p:mem_objects",
}
# The commands that clperf records, as cl_khr_command_buffer has them from revision 0.9.5.
_RECORDED = (
    *("CopyBuffer", "CopyBufferRect", "FillBuffer"),
    *("CopyImage", "FillImage", "CopyImageToBuffer", "CopyBufferToImage"),
)
_SYNC_POINTS = "u:num_sync_points_in_wait_list p:sync_point_wait_list p:sync_point p:mutable_handle"
_USM_ALLOCATION = "p:properties z:size u:alignment"
_OPENCL = {
    "GetExtensionFunctionAddressForPlatform": "r p:platform p:func_name",
    "GetDeviceInfo": f"s p:device {_INFO}",
    "CreateContext": "e p:properties u:num_devices p:devices p:pfn_notify p:user_data",
    "CreateCommandQueue": "e p:context p:device f:properties",
    "ReleaseCommandQueue": "s p:command_queue",
    "Flush": "s p:command_queue",
    "Finish": "s p:command_queue",
    "WaitForEvents": "s u:num_events p:event_list",
    "GetEventProfilingInfo": f"s p:event {_INFO}",
    "GetEventInfo": f"s p:event {_INFO}",
    "CreateUserEvent": "e p:context",
    "SetUserEventStatus": "s p:event u:execution_status",
    "SetEventCallback": "s p:event u:command_exec_callback_type p:pfn_notify p:user_data",
    "ReleaseEvent": "s p:event",
    "CreateBuffer": "e p:context f:flags z:size p:host_ptr",
    "CreateSubBuffer": "e p:buffer f:flags u:buffer_create_type p:buffer_create_info",
    "CreateImage": "e p:context f:flags p:image_format p:image_desc p:host_ptr",
    "ReleaseMemObject": "s p:memobj",
    "SVMAlloc": "r p:context f:flags z:size u:alignment",
    "SVMFree": "v p:context p:svm_pointer",
    "GetMemObjectInfo": f"s p:memobj {_INFO}",
    "GetImageInfo": f"s p:image {_INFO}",
    "CreateProgramWithSource": "e p:context u:count p:strings p:lengths",
    "BuildProgram": "s p:program u:num_devices p:device_list p:options p:pfn_notify p:user_data",
    "GetProgramBuildInfo": f"s p:program p:device {_INFO}",
    "CreateKernel": "e p:program p:kernel_name",
    "ReleaseKernel": "s p:kernel",
    "GetKernelWorkGroupInfo": f"s p:kernel p:device {_INFO}",
    "SetKernelArg": "s p:kernel u:arg_index z:arg_size p:arg_value",
    "SetKernelArgSVMPointer": "s p:kernel u:arg_index p:arg_value",
    "SetKernelArgMemPointerINTEL": "s p:kernel u:arg_index p:arg_value",
    "HostMemAllocINTEL": f"e p:context {_USM_ALLOCATION}",
    "DeviceMemAllocINTEL": f"e p:context p:device {_USM_ALLOCATION}",
    "SharedMemAllocINTEL": f"e p:context p:device {_USM_ALLOCATION}",
    "MemBlockingFreeINTEL": "s p:context p:ptr",
    "CreateCommandBufferKHR": "e u:num_queues p:queues p:properties",
    **{
        f"Command{name}KHR": "s p:command_buffer p:command_queue p:properties"
        f"{_COMMANDS[name][1:]} {_SYNC_POINTS}"
        for name in _RECORDED
    },
    "FinalizeCommandBufferKHR": "s p:command_buffer",
    "EnqueueCommandBufferKHR": f"s u:num_queues p:queues p:command_buffer {_WAIT_LIST}",
    "ReleaseCommandBufferKHR": "s p:command_buffer",
    "CreateFromGLBuffer": "e p:context f:flags u:bufobj",
    "CreateFromGLRenderbuffer": "e p:context f:flags u:renderbuffer",
    "CreateFromGLTexture": "e p:context f:flags u:texture_target u:miplevel u:texture",
    "GetGLObjectInfo": "s p:memobj p:gl_object_type p:gl_object_name",
    "GetGLTextureInfo": f"s p:memobj {_INFO}",
}
_GL = {
    "Finish": "v",
    "NamedBufferSubData": "v u:buffer z:offset z:size p:data",
    "GetNamedBufferSubData": "v u:buffer z:offset z:size p:data",
    "TextureSubImage1D": f"v u:texture u:level u:x u:width {_PIXELS} p:pixels",
    "TextureSubImage2D": f"v u:texture u:level u:x u:y u:width u:height {_PIXELS} p:pixels",
    "TextureSubImage3D": "v u:texture u:level u:x u:y u:z u:width u:height u:depth "
    f"{_PIXELS} p:pixels",
    "GetTextureSubImage": "v u:texture u:level u:x u:y u:z u:width u:height u:depth "
    f"{_PIXELS} u:bufSize p:pixels",
    "CopyImageSubData": "v u:srcName u:srcTarget u:srcLevel u:srcX u:srcY u:srcZ u:dstName "
    "u:dstTarget u:dstLevel u:dstX u:dstY u:dstZ u:width u:height u:depth",
}
_LIBC = {"aligned_alloc": "r z:alignment z:size", "free": "v p:ptr", "usleep": "v u:microseconds"}
HOST_TASK = "host_task"  # The entry point of one of clperf's own compiled loops.


class Signature(NamedTuple):
    number: int  # Identifies the function in the record of the call in flight, from 1.
    result: str
    types: str
    names: tuple[str, ...]
    is_command: bool
    is_extension: bool  # The loader does not export it.

    @property
    def prototype(self) -> str:
        """Equal for functions of one C type."""
        return self.result + self.types.replace("b", "u")


def _parse_signatures() -> dict[str, Signature]:
    texts = {
        **{
            f"clEnqueue{name}": f"{text[0]} p:command_queue{text[1:]} {_WAIT_LIST}"
            for name, text in _COMMANDS.items()
        },
        **{f"cl{name}": text for name, text in _OPENCL.items()},
        **{f"gl{name}": text for name, text in _GL.items()},
        **_LIBC,
        HOST_TASK: "s p:task p:mapped_ptr z:row_pitch z:slice_pitch",
    }
    signatures = {}
    for number, (function, text) in enumerate(texts.items(), 1):
        result, *parameters = text.split()
        types, names = "".join(p[0] for p in parameters), tuple(p[2:] for p in parameters)
        traits = text.endswith(_WAIT_LIST), function.endswith(("KHR", "INTEL"))
        signatures[function] = Signature(number, result, types, names, *traits)
    return signatures


SIGNATURES = _parse_signatures()
