"""The statements that build a kernel."""

from clperf.lowering import kernels
from clperf.lowering.steps import CONTEXT, BuildKernel
from clperf.reproducer.arguments import CallFormatter
from clperf.reproducer.contents import Literals
from clperf.reproducer.kernel_source import specialize_source
from clperf.reproducer.statements import ApiCall, Array, FailIf, Output, Statements


def _format_sizes(sizes: tuple[int, ...]) -> Array:
    return Array("size_t", tuple(map(str, sizes)))


class KernelWriter:
    def __init__(
        self, formatter: CallFormatter, literals: Literals, opencl_version: str, has_groups: bool
    ) -> None:
        """Without `has_groups`, the driver chooses the work-group size."""
        self._formatter, self._literals = formatter, literals
        self._opencl_version, self._has_groups = opencl_version, has_groups
        self._built: dict[tuple[str, ...], str] = {}  # As in a worker, launches share a kernel.

    def build_kernel(self, step: BuildKernel) -> Statements:
        name, launch, substitutions = step.name, step.launch, self._formatter.substitutions
        substitutions[name] = self._built.setdefault(launch[:3], name)
        sizes = kernels.compute_work_sizes(launch.items, kernels.GROUP_SIZE, launch.tiled)
        global_size, local_size = map(_format_sizes, sizes)
        if not self._has_groups:
            global_size = _format_sizes(launch.items)
        substitutions[f"{name}_global_size"] = global_size
        substitutions[f"{name}_local_size"] = local_size if self._has_groups else "NULL"
        if substitutions[name] != name:
            return
        source = self._literals.define_text(f"{launch.name}_source", specialize_source(launch))
        options = kernels.add_language_version(launch.options, self._opencl_version)
        arguments = CONTEXT, "1", Array("const char *", (source,)), "NULL"
        yield ApiCall("clCreateProgramWithSource", arguments, "program", "cl_program")
        devices = "1", Array("cl_device_id", ("device",))
        yield ApiCall("clBuildProgram", ("program", *devices, f'"{options}"', "NULL", "NULL"))
        yield ApiCall("clCreateKernel", ("program", f'"{launch.name}"'), name, "cl_kernel")
        if self._has_groups:
            query = "CL_KERNEL_WORK_GROUP_SIZE", "sizeof(size_t)", Output("size_t", "group_size")
            yield ApiCall("clGetKernelWorkGroupInfo", (name, "device", *query, "NULL"))
            message = f"the kernel's work-group size is %zu, not {kernels.GROUP_SIZE}"
            yield FailIf(f"group_size < {kernels.GROUP_SIZE}", message, ("group_size",), "skip")
