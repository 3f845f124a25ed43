"""The policy file. Every policy that once opened must open in every later release."""

import datetime
import re
import tomllib
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from clperf.model.errors import UsageError, make_unknown_name_error
from clperf.model.failure_codes import QUALIFIERS, FailureCode, Qualifier
from clperf.model.files import FilePath, read_text
from clperf.model.hardware import normalize_device_name
from clperf.model.results import FAILING, NOTES, Device, Note
from clperf.model.units import parse_size
from clperf.suites.selectors import Matcher
from clperf.verdict.symptoms import WRONG_BYTE_CODES

MAX_FILE_SIZE = 16 << 20
DEFAULT_TOLERANCE = 0.05
DRIFT = 0.05

Fault = Literal[
    "wrong",
    "error",
    "crash",
    "timeout",
    "note",
    "regression",
    "below_floor",
    "lost_coverage",
    "lost_zero_copy",
]


FAILURE_KEYS = ("code", "function", "error", "subject")
WRONG_BYTES = "wrong_bytes"  # As a waiver's `code`, it stands for all of WRONG_BYTE_CODES.


class Share(float):
    """A fraction, written as a percentage."""


class Rate(float):
    """Bytes a second."""


def _contains_normalized(part: str, name: str) -> bool:
    """In any letter case and spacing, as --device reads a name."""
    return not part or "".join(part.lower().split()) in "".join(name.lower().split())


@lru_cache(256)
def _matches_device_name(part: str, name: str) -> bool:
    """`part` may be of the name that another release of the driver gives the same hardware."""
    hardware = normalize_device_name(name)
    if _contains_normalized(part, name) or _contains_normalized(part, hardware):
        return True
    part = part.strip()
    renamed = normalize_device_name(normalize_device_name(part).lower())
    if not renamed or renamed == part.lower():
        return False
    # "pthread" becomes "cpu", which must match neither "Xeon CPU" nor PoCL's other device.
    is_basic = hardware.startswith(basic_prefix := normalize_device_name("basic"))
    if part.isalpha():
        renamed += "-"
    return hardware.lower().startswith(renamed) and is_basic == renamed.startswith(basic_prefix)


class Scope(Struct, kw_only=True, frozen=True):
    select: tuple[str, ...]
    device: str = ""
    driver: str = ""

    def matches_device(self, device: Device) -> bool:
        return _matches_device_name(self.device, device.key) and _contains_normalized(
            self.driver, device.driver_version
        )


class Rule(Scope, kw_only=True, frozen=True):
    tolerance: Share | None = None
    max_doubt: Share | None = None
    floor: Rate | None = None


class Waiver(Scope, kw_only=True, frozen=True):
    finding: Fault | None = None  # None: any failure that has one of `code`.
    cause: str = ""
    # The fields of a Failure. Each lists the values that match; an empty tuple matches any.
    code: tuple[str, ...] = ()
    function: tuple[str, ...] = ()
    error: tuple[str, ...] = ()
    subject: tuple[str, ...] = ()
    qualifier: Qualifier | None = None
    reason: str
    expires: datetime.date


class Policy(Struct, kw_only=True, frozen=True):
    tolerance: Share | None = None
    max_doubt: Share | None = None
    drift: Share = Share(DRIFT)
    fail_on_notes: tuple[Note, ...] = ()
    new_failures_only: bool = False
    rules: tuple[Rule, ...] = msgspec.field(default=(), name="rule")
    waivers: tuple[Waiver, ...] = msgspec.field(default=(), name="waiver")

    @property
    def waives_races(self) -> bool:
        return any(waiver.qualifier == "intermittent" for waiver in self.waivers)


class Limits(Struct, frozen=True):
    """What the policy asks of one case."""

    tolerance: float | None  # None: the default, which depends on the case's times.
    max_doubt: float
    floor: float | None


class ScopeIndex:
    """Finds the rules or waivers that cover a case, and remembers which ever did."""

    def __init__(self, scopes: Iterable[Scope]) -> None:
        self._scopes = list(scopes)
        self._owners = [index for index, scope in enumerate(self._scopes) for _ in scope.select]
        self._match = Matcher(text for scope in self._scopes for text in scope.select)
        self.used: set[int] = set()

    def __call__(self, case_id: str, device: Device) -> list[int]:
        if not self._scopes:
            return []
        matched = dict.fromkeys(self._owners[position] for position in self._match(case_id))
        indices = [index for index in matched if self._scopes[index].matches_device(device)]
        self.used.update(indices)
        return indices


def get_limits(policy: Policy, rules: Iterable[int]) -> Limits:
    """For each key, the last of the rules that gives it wins."""
    tolerance, max_doubt, floor = policy.tolerance, policy.max_doubt, None
    for index in rules:
        rule = policy.rules[index]
        tolerance = tolerance if rule.tolerance is None else rule.tolerance
        max_doubt = max_doubt if rule.max_doubt is None else rule.max_doubt
        floor = floor if rule.floor is None else rule.floor
    return Limits(tolerance, max_doubt or 0.0, floor)


def parse_share(value: object) -> Share:
    # A bare 5 or 0.5 could mean either a fraction or a percentage.
    match = re.fullmatch(r"\s*([0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+)\s*%\s*", str(value))
    if not match:
        raise UsageError(f'{str(value)[:80]!r} is not a percentage; write it like "5%"')
    return Share(float(match[1]) / 100)


def _parse_rate(value: object) -> Rate:
    size, slash, per = str(value).strip().rpartition("/")
    if not slash or per.strip().lower() != "s":
        raise UsageError(f'{str(value)[:80]!r} is not a rate; write it like "50GB/s"')
    if size.rstrip().endswith("b") and size != size.lower():
        raise UsageError(f'{value!r} reads as bits; write bytes, like "50GB/s"')
    return Rate(parse_size(size))


def _parse_quantity(kind: type, value: object) -> float:
    return parse_share(value) if kind is Share else _parse_rate(value)


def _convert_table[T: Struct](table: dict[str, Any], kind: type[T]) -> T:
    keys = kind.__struct_encode_fields__
    for key in table:
        if key not in keys:
            raise make_unknown_name_error("key", key, keys)
    return msgspec.convert(table, kind, dec_hook=_parse_quantity)


def _validate_failure_keys(waiver: Waiver, table: dict[str, Any]) -> None:
    for key in filter(table.__contains__, (*FAILURE_KEYS, "qualifier")):
        if not table[key] or not all(table[key]):
            raise UsageError(f"{key} is empty")
        if waiver.finding and waiver.finding not in FAILING:
            raise UsageError(f"{key} applies to failures, not to finding = {waiver.finding!r}")
        if not waiver.code:
            raise UsageError(f"{key} requires code")
    if not (waiver.finding or waiver.code):
        raise UsageError("give finding or code")
    known_codes = [WRONG_BYTES, *(code.value for code in FailureCode)]
    for code in waiver.code:
        if code not in known_codes:
            raise make_unknown_name_error("code", code, known_codes)


def _parse_scope(table: object, kind: type[Rule] | type[Waiver]) -> Scope:
    if not isinstance(table, dict):
        raise UsageError("not a table")
    for key in ("select", *FAILURE_KEYS):
        if isinstance(table.get(key), str):
            table[key] = [table[key]]
    if isinstance(expires := table.get("expires"), datetime.datetime):
        table["expires"] = expires.date()
    elif expires is not None and not re.fullmatch(r"\d{4}-\d\d-\d\d", str(expires)):
        raise UsageError(f"write expires as YYYY-MM-DD, not {str(expires)[:80]!r}")
    if (finding := table.get("finding", "error")) not in get_args(Fault):
        raise make_unknown_name_error("finding", str(finding), get_args(Fault))
    if (qualifier := table.get("qualifier")) is not None and str(qualifier) not in QUALIFIERS:
        raise make_unknown_name_error("qualifier", str(qualifier), QUALIFIERS)
    scope: Rule | Waiver = _convert_table(table, kind)
    if isinstance(scope, Waiver):
        _validate_failure_keys(scope, table)
    if not scope.select or not all(text.strip() for text in scope.select):
        raise UsageError("select is empty")
    if isinstance(scope, Waiver) and not scope.reason.strip():
        raise UsageError("reason is empty")
    if isinstance(scope, Rule) and not table.keys() - set(Scope.__struct_fields__):
        raise UsageError("sets nothing; give tolerance, max_doubt or floor")
    Matcher(scope.select)
    if isinstance(scope, Waiver) and WRONG_BYTES in scope.code:
        return msgspec.structs.replace(scope, code=(*scope.code, *sorted(WRONG_BYTE_CODES)))
    return scope


def _expand_defects(table: object) -> list[object]:
    """Each entry of a waiver's `defects` is a waiver, with the table's keys as its defaults."""
    if not isinstance(table, dict) or "defects" not in table:
        return [table]
    entries = table.pop("defects")
    if not isinstance(entries, list):
        raise UsageError("write defects as an array of tables, like [{ code = ..., select = ... }]")
    waivers = (table | entry if isinstance(entry, dict) else entry for entry in entries)
    return [waiver for entry in waivers for waiver in _expand_defects(entry)]


def _parse_scopes(tables: object, name: str, kind: type[Rule] | type[Waiver]) -> tuple[Any, ...]:
    if not isinstance(tables, list):
        raise UsageError(f"start each {name} with [[{name}]], in double brackets")
    scopes = []
    try:
        for table in tables:
            for entry in _expand_defects(table) if kind is Waiver else [table]:
                scopes.append(_parse_scope(entry, kind))
    except (UsageError, msgspec.ValidationError) as error:
        raise UsageError(f"{name} {len(scopes) + 1}: {error}") from None
    return tuple(scopes)


def _parse_toml(text: str) -> dict[str, Any]:
    """TOML forbids [[waiver]] after an inline `waiver = [...]`, but `clperf waive >> FILE` cannot
    see what it appends to. So the two parts are also accepted as documents of their own."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        head, header, tail = text.partition("\n[[waiver]]")
        table = tomllib.loads(head)
        if not header or not isinstance(table.get("waiver"), list):
            raise
        # The blank lines keep the line numbers of errors right.
        for key, value in tomllib.loads("\n" * head.count("\n") + header + tail).items():
            if not isinstance(value, list) or not isinstance(table.setdefault(key, []), list):
                raise
            table[key] += value
        return table


def parse_policy(text: str) -> Policy:
    try:
        table = _parse_toml(text)
        rules = _parse_scopes(table.get("rule", []), "rule", Rule)
        waivers = _parse_scopes(table.get("waiver", []), "waiver", Waiver)
        for note in notes if isinstance(notes := table.get("fail_on_notes"), list) else ():
            if str(note) not in NOTES:
                raise make_unknown_name_error("note", str(note), NOTES)
        policy = _convert_table(table | {"rule": [], "waiver": []}, Policy)
    except UsageError:
        raise
    except msgspec.ValidationError as error:
        raise UsageError(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"not TOML: {error}") from None
    return msgspec.structs.replace(policy, rules=rules, waivers=waivers)


def load_policy(path: FilePath) -> Policy:
    text = read_text(path, MAX_FILE_SIZE)
    try:
        return parse_policy(text)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def resolve_policy(policy: Policy | FilePath | None, new_failures_only: bool = False) -> Policy:
    if not isinstance(policy, Policy):
        policy = Policy() if policy is None else load_policy(policy)
    return msgspec.structs.replace(policy, new_failures_only=True) if new_failures_only else policy
