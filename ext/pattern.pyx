"""What memory should hold, described so that it can be written and checked without being stored."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

include "task.pxi"
include "walk.pxi"

cdef enum:
    BLOCK = 2048  # Generated into the first-level cache, then used at once.
    SPECIAL_EVERY = 29  # In 8-byte slots. Odd, so that special values visit every channel.

cdef uint32_t STEP = 0x9E3779B1, MIX = 0x85EBCA6B
cdef int64_t SEGMENT = <int64_t>1 << 34  # The bytes that a 32-bit word counter covers.

cdef struct Node:
    # A pattern, when `data` and `under` are null.
    uint64_t key
    const uint8_t *specials
    int64_t special_count
    # Bytes that repeat.
    const uint8_t *data
    int64_t period
    # `under`, with the box `target` replaced by the box `source` of `over`.
    const Node *under
    const Node *over
    Box target, source
    uint8_t flip

cdef struct Job:
    const Node *node
    uint8_t *memory
    bint differs

cdef struct WriteJob:
    Job job
    Box memory_box, box
    bint uncached


cdef inline uint32_t hash_counter(uint32_t counter, uint32_t salt) noexcept nogil:
    """A bijection, so that no word repeats and each identifies its offset."""
    counter = (counter ^ (counter >> 16) ^ salt) * MIX
    return counter ^ (counter >> 15)


cdef vectorized generate_words(
    uint8_t *out, uint32_t counter, uint32_t salt, uint32_t flips, int64_t count
) noexcept nogil:
    cdef int64_t i
    cdef uint32_t word, step = STEP
    for i in range(count):
        word = hash_counter(counter, salt) ^ flips
        memcpy(out + 4 * i, &word, 4)
        counter += step


cdef vectorized copy_flipped(
    uint8_t *out, const uint8_t *source, int64_t size, uint8_t flip
) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        out[i] = source[i] ^ flip


cdef void generate_specials(
    const Node *node, uint8_t *out, int64_t start, int64_t end, uint8_t flip
) noexcept nogil:
    cdef int64_t shift = node.key >> 48, count = node.special_count
    cdef int64_t cycle = (start // 8 + shift + SPECIAL_EVERY - 1) // SPECIAL_EVERY
    cdef int64_t at = (cycle * SPECIAL_EVERY - shift) * 8, special_index = cycle % count, skip
    cdef const uint8_t *specials = node.specials
    cdef uint64_t word, flips = flip * (<uint64_t>-1 // 0xFF)
    while at < end:
        memcpy(&word, specials + 8 * special_index, 8)
        word ^= flips
        if start <= at and at + 8 <= end:
            memcpy(out + at - start, &word, 8)
        else:
            skip = max(start - at, 0)
            memcpy(out + at + skip - start, <uint8_t *>&word + skip, min(end - at, 8) - skip)
        at += 8 * SPECIAL_EVERY
        special_index = special_index + 1 if special_index + 1 < count else 0


cdef void generate_pattern(
    const Node *node, uint8_t *out, int64_t start, int64_t end, uint8_t flip
) noexcept nogil:
    cdef int64_t at = start, size
    cdef uint32_t counter, salt, word, flips = flip * <uint32_t>0x01010101
    while at < end:
        counter = <uint32_t>(at >> 2) * STEP + <uint32_t>node.key
        salt = <uint32_t>(node.key >> 32) + <uint32_t>(at >> 34) * STEP
        if at & 3 or end - at < 4:
            word = hash_counter(counter, salt) ^ flips
            size = min(4 - (at & 3), end - at)
            memcpy(out + at - start, <uint8_t *>&word + (at & 3), size)
        else:
            size = min(end - at, SEGMENT - (at & (SEGMENT - 1))) & ~3
            generate_words(out + at - start, counter, salt, flips, size // 4)
        at += size
    if node.special_count:
        generate_specials(node, out, start, end, flip)


cdef void generate_patched(
    const Node *node, uint8_t *out, int64_t at, int64_t end, uint8_t flip
) noexcept nogil:
    cdef const Box *box = &node.target
    cdef int64_t x = max(at - box.offset, 0), y, z = 0, row, size
    if box.slices > 1:
        z = min(x // box.slice_pitch, box.slices - 1)
    y = min((x - z * box.slice_pitch) // box.row_pitch, box.rows - 1)
    while at < end:
        row = box.offset + z * box.slice_pitch + y * box.row_pitch if z < box.slices else end
        if at < row:
            size = min(row, end) - at
            generate_bytes(node.under, out, at, size, flip)
        else:
            size = max(min(row + box.width, end) - at, 0)
            x = node.source.offset + z * node.source.slice_pitch + y * node.source.row_pitch
            generate_bytes(node.over, out, x + at - row, size, flip ^ node.flip)
            y += 1
            if y == box.rows:
                y = 0
                z += 1
        at += size
        out += size


cdef void generate_bytes(
    const Node *node, uint8_t *out, int64_t at, int64_t size, uint8_t flip
) noexcept nogil:
    """Each byte XOR `flip`."""
    cdef int64_t step
    if node.under:
        generate_patched(node, out, at, at + size, flip)
    elif not node.data:
        generate_pattern(node, out, at, at + size, flip)
    else:
        at %= node.period
        while size:
            step = min(size, node.period - at)
            copy_flipped(out, node.data + at, step, flip)
            out += step
            size -= step
            at = 0


cdef inline uint8_t *align_to_line(uint8_t *address) noexcept nogil:
    """A vector that straddles two cache lines takes twice as long to load or store."""
    return address + -<size_t>address % LINE


cdef void write_run(
    void *opaque, int _, int64_t a, int64_t b, int64_t size, int64_t __
) noexcept nogil:
    cdef Job *job = <Job *>opaque
    cdef int64_t done = 0
    while done < size:
        generate_bytes(job.node, job.memory + a + done, b + done, min(size - done, 8 * BLOCK), 0)
        done += 8 * BLOCK


cdef void stream_run(
    void *opaque, int _, int64_t a, int64_t b, int64_t size, int64_t __
) noexcept nogil:
    cdef Job *job = <Job *>opaque
    cdef uint8_t storage[BLOCK + LINE]
    cdef uint8_t *block = align_to_line(storage)
    cdef int64_t step, done = 0
    while done < size:
        step = min(size - done, BLOCK - <int64_t>(<size_t>(job.memory + a + done) % LINE))
        generate_bytes(job.node, block, b + done, step, 0)
        stream(job.memory + a + done, block, step)
        done += step


cdef void check_run(
    void *opaque, int _, int64_t a, int64_t b, int64_t size, int64_t __
) noexcept nogil:
    cdef Job *job = <Job *>opaque
    cdef uint8_t storage[BLOCK + LINE]
    cdef uint8_t *block = align_to_line(storage)
    cdef const uint8_t *actual = job.memory + a
    cdef int64_t step, line, done = 0
    while done < size:
        step = min(size - done, <int64_t>BLOCK)
        # Memory would sit idle while the block is generated.
        for line in range(min(size - done - BLOCK, <int64_t>BLOCK) // LINE):
            prefetch(actual + done + BLOCK + line * LINE)
        generate_bytes(job.node, block, b + done, step, 0)
        if memcmp(actual + done, block, step):
            job.differs = True
            return
        done += step


@cython.final
cdef class Content:
    """`size` bytes, made by `make_pattern`, `make_repeated` or `apply_patch`. It never changes."""

    cdef Node node
    cdef object tile
    cdef readonly int64_t size
    cdef readonly tuple recipe  # The call that created it; this also keeps its parts alive.

    def apply_patch(self, box, Content other not None, other_box, uint8_t flip=0):
        """These bytes, with `box` replaced by `other`'s box, each byte XOR `flip`."""
        cdef Content content = create_content(
            self.size, ("patched", self, box, other, other_box, flip)
        )
        content.node.target = validate_box(box, self.size)
        content.node.source = validate_box(other_box, other.size)
        prepare_box_pair(&content.node.target, &content.node.source)
        content.node.under, content.node.over, content.node.flip = &self.node, &other.node, flip
        return content

    def write(self, box, uint8_t[::1] memory, memory_box, bint uncached=False):
        """Put this content's `box` into memory; if `uncached`, past the processor's caches."""
        cdef WriteJob task = make_write_job(self, box, memory, memory_box, uncached)
        with nogil:
            run_write_task(&task, NULL, 0, 0)

    def matches(self, box, const uint8_t[::1] memory, memory_box):
        """Whether memory holds exactly this content's `box`."""
        cdef Box a = validate_box(memory_box, memory.shape[0]), b = validate_box(box, self.size)
        cdef Job job = Job(&self.node, <uint8_t *>&memory[0], False)
        prepare_box_pair(&a, &b)
        with nogil:
            walk(&a, &b, check_run, &job, 1)
        return not job.differs


cdef WriteJob make_write_job(
    Content content, box, uint8_t[::1] memory, memory_box, bint uncached
) except *:
    cdef Box a = validate_box(memory_box, memory.shape[0]), b = validate_box(box, content.size)
    prepare_box_pair(&a, &b)
    return WriteJob(Job(&content.node, &memory[0], False), a, b, uncached)


cdef int32_t run_write_task(void *opaque, void *_, size_t __, size_t ___) noexcept nogil:
    cdef WriteJob *task = <WriteJob *>opaque
    if task.uncached or should_stream(&task.memory_box):
        walk(&task.memory_box, &task.box, stream_run, &task.job, 1)
    else:
        walk(&task.memory_box, &task.box, write_run, &task.job, 1)
    return 0


cdef class WriteTask(Task):
    """`Content.write`, for the executor."""

    cdef WriteJob job

    def __init__(self, Content content not None, box, uint8_t[::1] memory, memory_box):
        self.job = make_write_job(content, box, memory, memory_box, False)
        self.bind_entry_point(run_write_task, &self.job, (content, memory))


cdef Content create_content(int64_t size, tuple recipe):
    if size < 1:
        raise ValueError("the size must be positive")
    cdef Content content = Content.__new__(Content)
    content.size, content.recipe = size, recipe
    return content


def make_pattern(int64_t size, uint64_t key, bytes specials not None=b""):
    """Incompressible bytes. The 8-byte words of `specials` are inserted cyclically among them."""
    if len(specials) % 8:
        raise ValueError("special values come in words of 8 bytes")
    cdef Content content = create_content(size, ("pattern", size, key, specials))
    content.node.key, content.node.specials = key, specials
    content.node.special_count = len(specials) // 8
    return content


def make_repeated(int64_t size, data):
    """`data`, repeated to `size` bytes."""
    view = memoryview(data)  # While it lives, the data cannot move.
    cdef const uint8_t[::1] tile = view
    if tile.shape[0] == 0:
        raise ValueError("nothing to repeat")
    if tile.shape[0] < min(size, <int64_t>BLOCK):
        tile = bytes(view) * (BLOCK // tile.shape[0] + 1)
    cdef Content content = create_content(size, ("repeated", size, view))
    content.tile = tile
    content.node.data, content.node.period = &tile[0], tile.shape[0]
    return content


def locate_word(uint64_t key, uint32_t word):
    """The offset at which the first 16 GiB of a pattern have this little-endian word."""
    cdef uint32_t unmix = pow(<object>MIX, -1, 0x100000000)
    cdef uint32_t unstep = pow(<object>STEP, -1, 0x100000000)
    word = (word ^ (word >> 15) ^ (word >> 30)) * unmix ^ <uint32_t>(key >> 32)
    word ^= word >> 16
    return <int64_t><uint32_t>((word - <uint32_t>key) * unstep) * 4
