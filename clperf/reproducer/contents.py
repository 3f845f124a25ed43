"""The statements that compute initial and expected bytes, from the oracle's recipes.

Every pointer is to the first byte of its object, so guard bytes have negative offsets.
"""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from itertools import count

from clperf._ext.pattern import Content
from clperf.model.geometry import Box, has_common_byte, make_linear_box
from clperf.model.units import show_size
from clperf.oracle.state import ExpectedState, render_box
from clperf.reproducer.rows import make_array_rows, make_row_loops
from clperf.reproducer.statements import (
    BYTES,
    Assign,
    Block,
    Statements,
    call_helper,
    format_call,
    format_sum,
)

MAX_EMBEDDED_SIZE = 4 << 20
MAX_LISTED_SIZE = 64  # An object of at most this size has its bytes listed, not computed.


class TooMuchDataError(Exception):
    pass


class Literals:
    """The program's byte arrays and strings."""

    def __init__(self) -> None:
        self.arrays: dict[str, bytes] = {}
        self.computed_names: set[str] = set()  # Variables, which would hide an array.
        self.specials: dict[str, bytes] = {}  # Arrays of 64-bit words, for fill_pattern.
        self.static_sizes: dict[str, int] = {}  # Of zeroed, page-aligned arrays.
        self.texts: dict[str, str] = {}
        self.formats: dict[str, tuple[int | str, ...]] = {}  # For is_within_bounds.

    def define_array(self, name: str, data: bytes) -> str:
        if len(data) > MAX_EMBEDDED_SIZE:
            raise TooMuchDataError(
                f"it would have to list over {show_size(MAX_EMBEDDED_SIZE)} of colours"
            )
        return _register_value(self.arrays, name, data, self.computed_names)

    def define_specials(self, data: bytes) -> str:
        return _register_value(self.specials, "specials", data)

    def define_static(self, name: str, size: int) -> str:
        return _register_value(self.static_sizes, name, size)

    def define_text(self, name: str, text: str) -> str:
        return _register_value(self.texts, name, text)


def _register_value[T](
    table: dict[str, T], name: str, value: T, reserved: Container[str] = ()
) -> str:
    """The first of name, name2, name3... that is free or has this value."""
    names = (f"{name}{number if number > 1 else ''}" for number in count(1))
    return next(
        name for name in names if name not in reserved and table.setdefault(name, value) == value
    )


@dataclass(eq=False)
class _Node:
    """One content. A patched one is `under`, with one box taken from `over`."""

    content: Content
    owner: str  # The allocation whose layout it has.
    origin: int  # The offset of the byte that its pointer addresses.
    window: Box  # The bytes that the program needs.
    under: "_Node | None" = None
    over: "_Node | None" = None
    name: str | None = None  # Set if the program uses it, and so it must not be overwritten.


class Contents:
    def __init__(self, literals: Literals, max_listed_size: int) -> None:
        self.literals, self._max_listed_size = literals, max_listed_size
        self._nodes: dict[Content, _Node] = {}
        self._bases: dict[int, _Node] = {}  # By the key of their data.
        self._undefined: set[Content] = set()
        self._patches: dict[tuple[object, ...], _Node] = {}  # Equal recipes share a node.
        self._listed: dict[_Node, str] = {}  # With the name of its literal.
        self._names: dict[str, _Node] = {}

    def add_allocation(self, state: ExpectedState, window: Box) -> None:
        allocation = state.allocation
        node = _Node(state.base, allocation.name, allocation.start, window)
        self._nodes[state.base] = self._bases.setdefault(state.key, node)
        self._undefined |= {
            w.data.content for w in state.writes if w.data.undefined is w.data.content
        }

    def get_pointer(self, content: Content, name: str) -> str:
        """The variable that holds it. `name` applies unless it has a variable already."""
        node = self._get_node(content, name)
        if node.name is None:
            node.name = self._define_listed(node, name) or self._register_variable(name, node)
        return node.name

    def _register_variable(self, name: str, node: _Node) -> str:
        name = _register_value(self._names, name, node, self.literals.arrays)
        self.literals.computed_names.add(name)
        return name

    def _get_node(self, content: Content, owner: str) -> _Node:
        if content not in self._nodes:
            if content.recipe[0] != "patched":
                node = _Node(content, f"{owner}_value", 0, make_linear_box(content.size))
            elif content.recipe[3] in self._undefined:  # No program observes these bytes.
                node = self._get_node(content.recipe[1], owner)
            else:
                _, under_content, box, over_content, *rest = content.recipe
                under = self._get_node(under_content, owner)
                over = self._get_node(over_content, under.owner)
                node = _Node(content, under.owner, under.origin, under.window, under, over)
                node = self._patches.setdefault((under, box, over, *rest), node)
            self._nodes[content] = node
        return self._nodes[content]

    def _define_listed(self, node: _Node, name: str) -> str | None:
        recipe = node.content.recipe
        is_tile = recipe[0] == "repeated" and len(recipe[2]) == node.content.size
        is_listed = node.window.width <= self._max_listed_size or is_tile
        if is_listed and node.window.offset == node.origin and node not in self._listed:
            data = render_box(node.content, node.window).tobytes()
            self._listed[node] = self.literals.define_array(name, data)
        return self._listed.get(node)

    def define_arrays(self) -> Statements:
        """After the last get_pointer."""
        arrays = self._schedule_nodes()
        pointers = dict(self._listed)
        for nodes in arrays.values():
            last = nodes[-1]
            name = last.name or self._register_variable(_get_source_name(last), last)
            pointers |= dict.fromkeys(nodes, name)
        for node, nodes in arrays.items():
            if node is nodes[0]:
                yield Assign(BYTES, pointers[node], self._format_copy(node.under or node, pointers))
            if node.over:
                yield from _apply_patch(node, node.over, pointers)

    def _schedule_nodes(self) -> dict[_Node, list[_Node]]:
        """In order of computation, each with all the nodes that successively occupy its array."""
        pending: dict[_Node, None] = {}
        for node in self._names.values():
            self._collect_nodes(node, pending)
        users = Counter(operand for node in pending for operand in {node.under, node.over})
        arrays: dict[_Node, list[_Node]] = {}

        def is_in_place(node: _Node) -> bool:
            under = node.under
            if under not in arrays or under.name or users[under] > 1:
                return False
            return node.over is not under or not has_common_byte(*node.content.recipe[2:5:2])

        while pending:
            ready = [n for n in pending if n.under not in pending and n.over not in pending]
            node = max(ready, key=lambda n: (not n.under, is_in_place(n), n.under not in arrays))
            arrays[node] = arrays[node.under] if node.under and is_in_place(node) else []
            arrays[node].append(node)
            users.subtract({node.under, node.over})
            del pending[node]
        return arrays

    def _collect_nodes(self, node: _Node, nodes: dict[_Node, None]) -> None:
        if node in nodes or node in self._listed:
            return
        if node.under and node.under.under:  # One that is not patched is generated again.
            self._collect_nodes(node.under, nodes)
        if node.over and not node.over.name:
            self._define_listed(node.over, _get_source_name(node.over))
        if node.over:
            self._collect_nodes(node.over, nodes)
        nodes[node] = None

    def _format_copy(self, node: _Node, pointers: dict[_Node, str]) -> str:
        """An expression that allocates the node's bytes."""
        recipe, window, margin = node.content.recipe, node.window, node.origin
        if recipe[0] == "pattern":
            _, size, key, specials = recipe
            table = self.literals.define_specials(specials), len(specials) // 8
            expression = format_call("make_pattern", size, f"{key:#x}", *table)
        elif recipe[0] == "repeated":
            tile = self.literals.define_array(f"{node.owner}_bytes", bytes(recipe[2]))
            expression = format_call("repeat_bytes", tile, len(recipe[2]), recipe[1])
        else:
            margin -= window.offset
            start = format_sum(pointers[node], -margin)
            expression = format_call("repeat_bytes", start, window.width, window.width)
        return format_sum(expression, margin)


def _apply_patch(node: _Node, over: _Node, pointers: dict[_Node, str]) -> Block:
    _, _, box, _, over_box, flip = node.content.recipe
    operands = (
        make_array_rows(pointers[node], box, node.origin),
        make_array_rows(pointers[over], over_box, over.origin),
    )
    function, mask = ("xor_bytes", [f"{flip:#x}"]) if flip else ("memcpy", [])
    return make_row_loops(box, operands, lambda *row: call_helper(function, *row, *mask))


def _get_source_name(node: _Node) -> str:
    return node.owner if node.owner.endswith("_value") else f"{node.owner}_source"
