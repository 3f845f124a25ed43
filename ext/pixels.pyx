"""Conversions between stored pixels and a kernel's colours, as the bounds that the spec allows.

A colour is four 32-bit components in RGBA order. A result is right if each channel lies between
its two bounds, which may come in either order.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, ceil, fabs, floor, frexp, isfinite, isnan, ldexp, nextafterf, pow
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

cdef enum ChannelKind:
    UNORM, SNORM, UINT, SINT, HALF, FLOAT, SRGB

cdef enum:
    COLOUR = 16
    PARALLEL_FROM = 65536  # Pixels.
    BLOCK = 256  # Pixels that are processed a channel at a time, which makes branches predictable.
    MAX_TABLE_BITS = 16
    SNORM_MINIMUM = 1
    NAN_PAYLOAD = 2
    DENORMAL_FLUSH = 4

cdef enum Rules:
    STRICT, FILL, KERNEL

cdef struct Channel:
    ChannelKind kind
    int component_mask  # A bit for each colour component that reads it; the lowest writes it.
    int shift, bits
    int size  # In bytes, if it is 1, 2 or 4 whole bytes; otherwise 0.

cdef struct Bounds:
    uint32_t low, high

KINDS = ("unorm", "snorm", "uint", "sint", "half", "float", "srgb")
# The conversion rules for kernels, and the other readings of them, by the name of their note.
RULES = (None, "fill_conversion", "kernel_nonfinite")
ALLOWED_DEVIATIONS = (
    (SNORM_MINIMUM, "snorm_minimum"),
    (NAN_PAYLOAD, "nan_payload"),
    (DENORMAL_FLUSH, "denormal_flush"),
)
cdef double WRITE_ERROR = 0.6, SRGB_READ_ERROR = 0.5
# Under 1, so that a representable value has no neighbour, even after an error in `to_srgb`.
cdef double NEIGHBOUR_ERROR = 1 - 1e-9
cdef double HALF_MAXIMUM = 65504
cdef double FRACTION_RANGE = 1 << 29  # Of the random bits that make a test value.

cdef uint32_t[24] SPECIAL_FLOATS = [
    0x00000000, 0x80000000, 0x3F800000, 0xBF800000, 0x3F000000, 0xBF000000,  # ±0, ±1, ±0.5
    0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00000, 0x7F7FFFFF, 0xFF7FFFFF,  # ±inf, NaN, largest
    0x3F7FFFFF, 0x3F800001, 0x40000000, 0xC0000000, 0x00000001, 0x00800000,  # near 1, ±2, tiny
    0x477FE000, 0x477FF000, 0x33800000, 0x38800000, 0x3F801000, 0x3F803000,  # half's edges, ties
]


cdef inline float as_float(uint32_t bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, 4)
    return value


cdef inline uint32_t as_bits(float value) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &value, 4)
    return bits


cdef inline int64_t make_mask(int bits) noexcept nogil:
    return (<int64_t>1 << bits) - 1


cdef inline int64_t extend_sign(uint32_t field, int bits) noexcept nogil:
    return field - ((<int64_t>field >> (bits - 1)) << bits)


cdef inline uint32_t get_field(const uint8_t *pixel, const Channel *channel) noexcept nogil:
    cdef const uint8_t *first = pixel + (channel.shift >> 3)
    cdef uint64_t word = 0
    cdef uint32_t full
    cdef uint16_t half
    cdef int byte
    if channel.size == 4:
        memcpy(&full, first, 4)
        return full
    if channel.size == 2:
        memcpy(&half, first, 2)
        return half
    if channel.size == 1:
        return first[0]
    for byte in range((channel.shift % 8 + channel.bits + 7) // 8):
        word |= <uint64_t>first[byte] << 8 * byte
    return (word >> channel.shift % 8) & make_mask(channel.bits)


cdef inline void set_field(uint8_t *pixel, const Channel *channel, uint32_t field) noexcept nogil:
    cdef uint8_t *first = pixel + (channel.shift >> 3)
    cdef uint64_t change
    cdef uint16_t half = field
    cdef int byte
    if channel.size == 4:
        memcpy(first, &field, 4)
    elif channel.size == 2:
        memcpy(first, &half, 2)
    elif channel.size == 1:
        first[0] = field
    else:
        change = (get_field(pixel, channel) ^ field) & make_mask(channel.bits)
        change <<= channel.shift % 8
        for byte in range((channel.shift % 8 + channel.bits + 7) // 8):
            first[byte] ^= <uint8_t>(change >> 8 * byte)


cdef inline double clamp(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef double to_srgb(double linear) noexcept nogil:
    return 12.92 * linear if linear < 0.0031308 else 1.055 * pow(linear, 1 / 2.4) - 0.055


cdef double from_srgb(double encoded) noexcept nogil:
    return encoded / 12.92 if encoded <= 0.04045 else pow((encoded + 0.055) / 1.055, 2.4)


cdef Bounds to_half(uint32_t bits, bint either_neighbour) noexcept nogil:
    """Rounded toward zero, and to the nearest even or to the other neighbour."""
    cdef uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF, toward
    cdef int exponent = max(<int>(magnitude >> 23) - 127, -14)
    cdef double steps, rest
    if magnitude >= 0x7F800000:
        toward = sign | (0x7E00 if magnitude > 0x7F800000 else 0x7C00)
        return Bounds(toward, toward)
    if exponent > 15:
        return Bounds(sign | 0x7BFF, sign | 0x7C00)
    steps = <double>as_float(magnitude) * (1 << 15 - exponent) / 32
    toward = sign | (((exponent + 14) << 10) + <uint32_t>steps)
    if 0 < steps <= 0.5 and not either_neighbour:  # A flushed value has no set sign.
        return Bounds(0x8000, 0)
    if 0 < steps < 1:  # The smallest denormal, which may be flushed like any other.
        return Bounds(toward + 1, toward)
    rest = steps - floor(steps)
    if rest > 0.5 or (rest == 0.5 and toward & 1) or (rest and either_neighbour):
        return Bounds(toward, toward + 1)
    return Bounds(toward, toward)


cdef Bounds from_half(uint32_t bits) noexcept nogil:
    cdef uint32_t sign = (bits & 0x8000) << 16, exponent = bits >> 10 & 31, fraction = bits & 1023
    if exponent == 0:  # A kernel may flush a denormal.
        return Bounds(sign | as_bits(ldexp(fraction, -24)), sign)
    bits = sign | (255 if exponent == 31 else exponent + 112) << 23 | fraction << 13
    return Bounds(bits, bits)


cdef Bounds get_float_bounds(double low, double high) noexcept nogil:
    cdef float first = low, last = high
    return Bounds(
        as_bits(first if first >= low else nextafterf(first, INFINITY)),
        as_bits(last if last <= high else nextafterf(last, -INFINITY)),
    )


cdef inline bint allows_any_value(
    const Channel *channel, uint32_t component, Rules rules
) noexcept nogil:
    cdef double value = as_float(component)
    if rules == KERNEL:
        return channel.kind in (UNORM, SNORM, SRGB) and not isfinite(value)
    if rules == STRICT or channel.kind == FLOAT:
        return False
    if channel.kind == HALF:  # It represents NaN and the infinities.
        return isfinite(value) and fabs(value) > HALF_MAXIMUM
    if channel.kind == UINT:
        return component > make_mask(channel.bits)
    if channel.kind == SINT:
        return <int32_t>component != extend_sign(component & make_mask(channel.bits), channel.bits)
    return not (-1 if channel.kind == SNORM else 0) <= value <= 1


cdef Bounds get_full_range(const Channel *channel) noexcept nogil:
    if channel.kind == HALF:
        return Bounds(0xFC00, 0x7C00)
    if channel.kind in (SNORM, SINT):
        return Bounds(make_mask(channel.bits - 1) + 1, make_mask(channel.bits - 1))
    return Bounds(0, make_mask(channel.bits))


cdef inline Bounds encode_channel(
    const Channel *channel, uint32_t component, Rules rules
) noexcept nogil:
    cdef double value = as_float(component)
    cdef double top = make_mask(channel.bits), half = make_mask(channel.bits - 1)
    cdef double low, high, error = NEIGHBOUR_ERROR if rules == FILL else WRITE_ERROR
    if allows_any_value(channel, component, rules):
        return get_full_range(channel)
    if channel.kind == FLOAT:
        return Bounds(component, component)
    if channel.kind == HALF:
        return to_half(component, rules == FILL)
    if isnan(value):
        value = 0
    if channel.kind == UINT:
        low = high = min(<double>component, top)
    elif channel.kind == SINT:
        low = high = clamp(<int32_t>component, -half - 1, half)
    elif channel.kind == SNORM:
        value = clamp(value, -1, 1) * half
        low, high = ceil(value - error), floor(value + error)
        if low == -half:  # Both encodings mean -1.
            low -= 1
    else:
        value = clamp(value, 0, 1)
        value = (to_srgb(value) if channel.kind == SRGB else value) * top
        low, high = ceil(value - error), floor(value + error)
    return Bounds(<uint32_t><int64_t>low, <uint32_t><int64_t>high)


cdef inline Bounds decode_channel(
    const Channel *channel, uint32_t field, double ulps
) noexcept nogil:
    cdef double exact, error, top = make_mask(channel.bits)
    cdef int exponent
    if channel.kind == HALF:
        return from_half(field)
    if channel.kind == SINT:
        field = <uint32_t>extend_sign(field, channel.bits)
    if channel.kind in (UINT, SINT, FLOAT):
        return Bounds(field, field)
    if channel.kind == SRGB:
        return get_float_bounds(
            from_srgb(max(field - SRGB_READ_ERROR, 0) / top),
            from_srgb(min(field + SRGB_READ_ERROR, top) / top),
        )
    if channel.kind == SNORM:
        exact = max(extend_sign(field, channel.bits) / <double>make_mask(channel.bits - 1), -1)
    else:
        exact = field / top
    frexp(exact, &exponent)
    error = 0 if exact in (0, 1, -1) else ldexp(ulps, exponent - 24)
    return get_float_bounds(exact - error, exact + error)


cdef dict decoding_tables = {}


cdef const Bounds *get_decoding_table(const Channel *channel, double ulps) except NULL:
    """The bounds of each value of the field. Channels of one kind and width share it."""
    cdef Bounds *table
    cdef uint32_t field
    key = channel.kind, channel.bits, ulps
    if key not in decoding_tables:
        memory = bytearray(sizeof(Bounds) << channel.bits)
        table = <Bounds *><char *>memory
        for field in range(1 << channel.bits):
            table[field] = decode_channel(channel, field, ulps)
        decoding_tables.setdefault(key, memory)
    memory = decoding_tables[key]
    return <Bounds *><char *>memory


cdef inline int64_t get_rank(const Channel *channel, uint32_t field) noexcept nogil:
    """The field's rank in the order of the values that fields stand for."""
    if channel.kind in (SNORM, SINT):
        return extend_sign(field, channel.bits)
    if channel.kind in (HALF, FLOAT):  # For a negative value, -1 - its magnitude.
        return (field & make_mask(channel.bits - 1)) ^ -(<int64_t>field >> (channel.bits - 1))
    return field


cdef inline int classify_deviation(
    const Channel *channel, uint32_t actual, uint32_t a, uint32_t b
) noexcept nogil:
    """-1 if `actual` is wrong; else the allowed deviation, or 0 for none."""
    cdef int64_t unsigned_part = make_mask(channel.bits - 1), size = a & unsigned_part
    cdef int64_t normal = 0x400 if channel.kind == HALF else 0x800000
    cdef int64_t infinity = unsigned_part + 1 - normal, rank = get_rank(channel, actual)
    cdef int64_t a_rank = get_rank(channel, a), b_rank = get_rank(channel, b)
    # It is tested last, since a branch on it is unpredictable.
    cdef bint is_bound = (actual == a) | (actual == b)
    if channel.kind in (HALF, FLOAT):
        if size > infinity and not is_bound:
            return NAN_PAYLOAD if actual & unsigned_part > infinity else -1
        if actual & unsigned_part == 0 and not is_bound:
            if 0 < size < normal or (size and not b & unsigned_part):
                return DENORMAL_FLUSH
        if not b & unsigned_part and not is_bound:  # Exact or flushed, and nothing between.
            return -1
    if channel.kind == SNORM and max(rank, a_rank) <= -unsigned_part and not is_bound:
        return SNORM_MINIMUM
    return 0 if (min(a_rank, b_rank) <= rank) & (rank <= max(a_rank, b_rank)) else -1


cdef uint32_t generate_test_value(
    const Channel *channel, uint32_t random, bint nans
) noexcept nogil:
    """Mostly values within the channel's range, with its edges and some beyond."""
    cdef uint32_t choice = random & 7, rest = random >> 3
    cdef int64_t span = make_mask(channel.bits) + 1
    cdef int64_t minimum = -span // 2 if channel.kind == SINT else 0
    if channel.kind in (UINT, SINT):
        if choice == 0:
            return <uint32_t>(minimum + (span if rest & 4 else 0) + (rest & 3) - 2)
        if choice == 1:
            return rest << 3 | rest >> 26
        return <uint32_t>(minimum + ((rest << 3 | rest >> 26) & (span - 1)))
    if choice == 0 and (
        nans or channel.kind in (HALF, FLOAT) or not isnan(as_float(SPECIAL_FLOATS[rest % 24]))
    ):
        return SPECIAL_FLOATS[rest % 24]
    if channel.kind in (HALF, FLOAT):
        return (rest & 1) << 31 | (101 + (rest >> 23) % 43) << 23 | (rest & 0x7FFFFF)
    if channel.kind == SNORM:
        return as_bits(rest / FRACTION_RANGE * 2.25 - 1.125)
    return as_bits(rest / FRACTION_RANGE * 1.125 - 0.0625)


cdef class Codec:
    """A pixel of `size` bytes, with channels given as (kind, component_mask, first bit, bits)."""

    cdef Channel channels[4]
    cdef int count
    cdef int64_t size

    def __cinit__(self, int size, channels):
        if not 1 <= len(channels) <= 4:
            raise ValueError("a pixel has 1 to 4 channels")
        self.size = size
        for kind, component_mask, shift, bits in channels:
            if not (2 <= bits <= 32 and 0 <= shift <= 8 * size - bits and 0 < component_mask < 16):
                raise ValueError("a channel must lie within the pixel, and feed a component")
            field_size = bits // 8 if bits in (8, 16, 32) and shift % 8 == 0 else 0
            self.channels[self.count] = Channel(
                KINDS.index(kind), component_mask, shift, bits, field_size
            )
            self.count += 1

    cdef int64_t count_pixels(self, int64_t stored, int64_t colours) except -1:
        if stored == 0 or stored % self.size or stored // self.size * COLOUR != colours:
            raise ValueError("the arrays do not hold the same whole number of pixels")
        return stored // self.size

    def make_colours(self, uint8_t[::1] random, bint nans=True):
        """Convert random bytes, in place, into colours worth writing to this format.

        Without `nans`, a format that cannot hold a NaN is given none.
        """
        cdef int64_t i, count = random.shape[0] // COLOUR
        if count == 0 or random.shape[0] % COLOUR:
            raise ValueError("a colour has 16 bytes")
        for i in prange(count, nogil=True, use_threads_if=count >= PARALLEL_FROM):
            self.make_colour(&random[i * COLOUR], nans)

    cdef void make_colour(self, uint8_t *memory, bint nans) noexcept nogil:
        cdef uint32_t colour[4]
        cdef int index, component, writer
        memcpy(colour, memory, COLOUR)
        for index in range(self.count):
            writer = get_first_component(&self.channels[index])
            colour[writer] = generate_test_value(&self.channels[index], colour[writer], nans)
            # The spec does not say which component writes INTENSITY or LUMINANCE, so all agree.
            for component in range(4):
                if self.channels[index].component_mask >> component & 1:
                    colour[component] = colour[writer]
        memcpy(memory, colour, COLOUR)

    def encode(self, const uint8_t[::1] colours, uint8_t[::1] low, uint8_t[::1] high, note=None):
        """The bounds of the pixels that writing these colours may store.

        With `note`, they are the wider bounds of the reading that has that note.
        """
        cdef Rules rules = RULES.index(note)
        cdef int64_t i, count = self.count_pixels(low.shape[0], colours.shape[0])
        self.count_pixels(high.shape[0], colours.shape[0])
        for i in prange(0, count, BLOCK, nogil=True, use_threads_if=count >= PARALLEL_FROM):
            self.encode_block(
                &colours[i * COLOUR],
                &low[i * self.size],
                &high[i * self.size],
                min(count - i, <int64_t>BLOCK),
                rules,
            )

    cdef void encode_block(
        self, const uint8_t *colours, uint8_t *low, uint8_t *high, int64_t count, Rules rules
    ) noexcept nogil:
        cdef Channel channel
        cdef Bounds bounds
        cdef uint32_t value
        cdef int64_t i, size = self.size
        cdef int index, component
        memset(low, 0, size * count)
        memset(high, 0, size * count)
        for index in range(self.count):
            channel = self.channels[index]
            component = get_first_component(&channel)
            for i in range(count):
                memcpy(&value, colours + i * COLOUR + 4 * component, 4)
                bounds = encode_channel(&channel, value, rules)
                set_field(low + i * size, &channel, bounds.low)
                set_field(high + i * size, &channel, bounds.high)

    def decode(self, const uint8_t[::1] pixels, uint8_t[::1] low, uint8_t[::1] high, double ulps):
        """The bounds of the colours that reading these pixels may give."""
        cdef int64_t i, count = self.count_pixels(pixels.shape[0], low.shape[0])
        cdef const Bounds *tables[4]
        cdef int index
        self.count_pixels(pixels.shape[0], high.shape[0])
        for index in range(self.count):
            tables[index] = NULL
            if self.channels[index].bits <= MAX_TABLE_BITS and count >= BLOCK:
                tables[index] = get_decoding_table(&self.channels[index], ulps)
        for i in prange(0, count, BLOCK, nogil=True, use_threads_if=count >= PARALLEL_FROM):
            self.decode_block(
                &pixels[i * self.size],
                &low[i * COLOUR],
                &high[i * COLOUR],
                min(count - i, <int64_t>BLOCK),
                ulps,
                tables,
            )

    cdef void decode_block(
        self,
        const uint8_t *pixels,
        uint8_t *low,
        uint8_t *high,
        int64_t count,
        double ulps,
        const Bounds **tables,
    ) noexcept nogil:
        cdef uint32_t missing[4]
        cdef Channel channel
        cdef const Bounds *table
        cdef Bounds bounds
        cdef uint32_t field
        cdef int64_t i, size = self.size
        cdef int index, component
        memset(missing, 0, COLOUR)
        missing[3] = 1 if self.channels[0].kind in (UINT, SINT) else as_bits(1)
        for i in range(count):
            memcpy(low + i * COLOUR, missing, COLOUR)
            memcpy(high + i * COLOUR, missing, COLOUR)
        for index in range(self.count):
            channel, table = self.channels[index], tables[index]
            for component in range(4):
                if not channel.component_mask >> component & 1:
                    continue
                for i in range(count):
                    field = get_field(pixels + i * size, &channel)
                    bounds = table[field] if table else decode_channel(&channel, field, ulps)
                    memcpy(low + i * COLOUR + 4 * component, &bounds.low, 4)
                    memcpy(high + i * COLOUR + 4 * component, &bounds.high, 4)

    def apply_tolerance(self, const uint8_t[::1] actual, uint8_t[::1] low, const uint8_t[::1] high):
        """Copy each allowed channel of `actual` into `low`, and name the deviations."""
        cdef int64_t i, length = actual.shape[0], count = length // self.size
        cdef int deviations = 0
        if low.shape[0] != length or high.shape[0] != length:
            raise ValueError("the arrays differ in length")
        for i in prange(0, count, BLOCK, nogil=True, use_threads_if=count >= PARALLEL_FROM):
            deviations |= self.apply_block_tolerance(
                &actual[i * self.size],
                &low[i * self.size],
                &high[i * self.size],
                min(count - i, <int64_t>BLOCK),
            )
        return {name for bit, name in ALLOWED_DEVIATIONS if deviations & bit}

    cdef int apply_block_tolerance(
        self, const uint8_t *actual, uint8_t *low, const uint8_t *high, int64_t count
    ) noexcept nogil:
        cdef Channel channel
        cdef int index, deviations = 0
        if memcmp(actual, low, self.size * count) == 0:
            return 0
        for index in range(self.count):
            channel = self.channels[index]
            if channel.kind == FLOAT and channel.size == 4:
                # Most colours. With these constants, the compiler specializes the inlined loop.
                deviations |= apply_channel_tolerance(
                    Channel(FLOAT, 0, channel.shift, 32, 4), actual, low, high, self.size, count
                )
            else:
                deviations |= apply_channel_tolerance(channel, actual, low, high, self.size, count)
        return deviations


cdef inline int apply_channel_tolerance(
    Channel channel,
    const uint8_t *actual,
    uint8_t *low,
    const uint8_t *high,
    int64_t size,
    int64_t count,
) noexcept nogil:
    cdef int64_t i
    cdef uint32_t field
    cdef int deviation, deviations = 0
    for i in range(count):
        field = get_field(actual + i * size, &channel)
        deviation = classify_deviation(
            &channel,
            field,
            get_field(low + i * size, &channel),
            get_field(high + i * size, &channel),
        )
        if deviation >= 0:
            set_field(low + i * size, &channel, field)
            deviations |= deviation
    return deviations


cdef inline int get_first_component(const Channel *channel) noexcept nogil:
    cdef int component = 0
    while not channel.component_mask >> component & 1:
        component += 1
    return component
