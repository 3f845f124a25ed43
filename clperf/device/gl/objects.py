"""GL buffers, textures and renderbuffers, as boxes that the host can write and read."""

from collections.abc import Iterator

import numpy as np

from clperf._ext.pattern import Content
from clperf.device.bindings import run_calls
from clperf.device.gl import samples
from clperf.device.gl.bindings import Gl
from clperf.lowering.gl import iterate_levels, lower_gl_transfer
from clperf.lowering.gl_objects import (
    BUFFER_TEXTURE,
    CreateName,
    GlCall,
    RequireSampleCount,
    is_stored_as_buffer,
    lower_gl_creation,
)
from clperf.model.failures import ApiError, UnsupportedError
from clperf.model.geometry import Chunk, Triple, make_packed_box
from clperf.model.gl import GlObject
from clperf.model.objects import Allocation, Image, Location


class Store:
    """A live GL object."""

    def __init__(self, gl: Gl, spec: GlObject) -> None:
        self.gl, self.spec = gl, spec
        self.variables: dict[str, int] = {}  # The GL names that `lower_gl_creation` defines.
        self._created: list[tuple[str, int]] = []

    def allocate_storage(self) -> None:
        gl, spec = self.gl, self.spec
        if not is_stored_as_buffer(spec) and spec.contents.get_box().volume >= 1 << 31:
            raise UnsupportedError("GL cannot read back 2 GiB of a texture at once")
        for step in lower_gl_creation(spec):
            match step:
                case GlCall():
                    gl.run_call(step, self.variables)
                case CreateName():
                    self._create_name(step)
                case RequireSampleCount(texture, count):
                    query = self.variables[texture.name], 0, gl.TEXTURE_SAMPLES
                    if (actual := gl.get_integer("GetTextureLevelParameteriv", *query)) != count:
                        raise UnsupportedError(f"it gives {actual} samples for {count}")

    def _create_name(self, step: CreateName) -> None:
        gl, contents = self.gl, self.spec.contents
        if step.variable == BUFFER_TEXTURE:
            assert isinstance(contents, Image)
            if contents.shape.extent[0] > gl.get_integer("GetIntegerv", gl.MAX_TEXTURE_BUFFER_SIZE):
                raise UnsupportedError("the buffer texture is too large")
        target = [gl.get_constant(step.target)] if step.target else []
        name = self.variables[step.variable] = gl.create_object(step.kind, *target)
        self._created.append((step.kind, name))

    def delete_names(self) -> None:
        while self._created:
            self.gl.delete_object(*self._created.pop())

    def _transfer_level(
        self, location: Location, region: Triple, address: int, to_gl: bool
    ) -> None:
        calls = lower_gl_transfer(self.spec, location, region, address, to_gl)
        if self.spec.samples and not to_gl:
            samples.draw_samples(self.gl, self.spec, self.variables, to_multisample=False)
        run_calls(calls, self.variables, self.gl.functions)
        if self.spec.samples and to_gl:
            samples.draw_samples(self.gl, self.spec, self.variables, to_multisample=True)

    def upload_face(self, face: Allocation, content: Content) -> None:
        for location, region, box in iterate_levels(face):
            memory = np.empty(box.volume, np.uint8)
            content.write(box, memory, make_packed_box(box.size))
            self._transfer_level(location, region, memory.ctypes.data, to_gl=True)
        self.gl.Finish()

    def read_face(self, face: Allocation) -> Iterator[Chunk]:
        for level in iterate_levels(face):
            # Freed memory may still hold the expected bytes.
            memory = np.full(level.box.volume, 0xA5, np.uint8)
            self._transfer_level(level.location, level.region, memory.ctypes.data, to_gl=False)
            yield Chunk(level.box, memory, make_packed_box(level.box.size), level.mip_level)


def create_store(gl: Gl, spec: GlObject) -> Store:
    store = Store(gl, spec)
    try:
        store.allocate_storage()
    except (ApiError, UnsupportedError) as error:
        store.delete_names()
        raise UnsupportedError("GL cannot make the object", str(error)) from None
    return store
