"""Finds the conjunctions of traits that separate failing cases from passing ones."""

import math
from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple

from clperf.verdict.traits import CHANNEL_TYPE, SUITE, CaseSet, Trait, TraitIndex, select_cases

# A trait is kept if the failures would all have it by chance with a lower probability than this.
LOG_ALPHA = math.log(0.001)
# Fewer failures count as this many, or a rare failure would get a selector for its whole suite.
MIN_SAMPLE_COUNT = 4
MIN_BRANCH_FAILURES = 3
MAX_SHARE_WITH_TAIL = 0.1  # Below it, narrow selectors are worth a risk of false alarms.
MAX_BRANCH_COUNT = 32


class Conjunction(NamedTuple):
    traits: tuple[Trait, ...]
    failures: CaseSet  # Those that it explains. No two conjunctions share one.
    matches: CaseSet  # All the indexed cases that have `traits`.


class SampleCounter(NamedTuple):
    """Counts the independent samples in a set of failures."""

    independent: CaseSet  # One failure of each allocation: its other regions add little evidence.
    min_sample_count: int

    def count_samples(self, failures: CaseSet) -> int:
        return max((failures & self.independent).bit_count(), self.min_sample_count)


def unite_matches(conjunctions: Iterable[Conjunction]) -> CaseSet:
    return reduce(or_, (conjunction.matches for conjunction in conjunctions), 0)


def _is_format(trait: Trait) -> bool:
    return trait.axis in ("format", CHANNEL_TYPE)


def _get_removal_order(trait: Trait) -> tuple[bool, bool, bool]:
    """Of traits that imply each other, an option is the likeliest cause."""
    is_broad = _is_format(trait) or trait.axis == SUITE
    return not trait.is_default, not is_broad, trait.axis not in ("image", "src", "dst", "mode")


def _compute_log_binomial(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


class _Learner:
    def __init__(
        self, index: TraitIndex, failures: CaseSet, passes: CaseSet, counter: SampleCounter
    ) -> None:
        self._index = {trait: cases for trait, cases in index.items() if cases & failures}
        self._failures, self._passes, self._counter = failures, passes, counter

    def find_conjunctions(self) -> list[Conjunction]:
        population = self._failures | self._passes
        # If a run selected only cases with a trait, nothing is known about the others.
        selected = tuple(
            trait
            for trait, cases in self._index.items()
            if not trait.is_default and not population & ~cases
        )
        root = self._specialize_conjunction(Conjunction(selected, 0, -1), self._failures)
        return [
            self._remove_implied_traits(item, selected) for item in self._split_conjunction(root)
        ]

    def _remove_implied_traits(
        self, conjunction: Conjunction, required: tuple[Trait, ...]
    ) -> Conjunction:
        traits, population = list(conjunction.traits), self._passes | self._failures
        for trait in sorted(conjunction.traits, key=_get_removal_order):
            others = [other for other in traits if other != trait]
            added = select_cases(self._index, others) & population & ~conjunction.matches
            if not added and trait not in required:
                traits = others
        return conjunction._replace(traits=tuple(traits))

    def _specialize_conjunction(self, parent: Conjunction, failures: CaseSet) -> Conjunction:
        """Adds the traits that `failures` share, less those that chance explains."""
        population = (self._passes & parent.matches) | failures
        exclusions = {
            trait: population & ~cases
            for trait in sorted(self._index, key=_get_removal_order)
            if not failures & ~(cases := self._index[trait]) and population & ~cases
        }
        min_widening = math.exp(-LOG_ALPHA / self._counter.count_samples(failures))
        # A format is unique enough to explain any rare failure, so the options are tried alone.
        options = {trait: cases for trait, cases in exclusions.items() if not _is_format(trait)}
        with_formats, without_formats = (
            (population & ~reduce(or_, table.values(), 0)).bit_count()
            for table in (exclusions, options)
        )
        if without_formats / with_formats < min_widening:
            exclusions = options
        while exclusions:
            excluded = excluded_twice = 0
            for cases in exclusions.values():
                excluded_twice |= excluded & cases
                excluded |= cases
            excluded_once = excluded & ~excluded_twice
            gains = {
                trait: (cases & excluded_once).bit_count() for trait, cases in exclusions.items()
            }
            weakest = min(gains, key=gains.__getitem__)
            if 1 + gains[weakest] / (population & ~excluded).bit_count() >= min_widening:
                break
            del exclusions[weakest]
        traits = (*parent.traits, *exclusions)
        return Conjunction(traits, failures, select_cases(self._index, traits))

    def _find_densest_failures(self, failures: CaseSet, passes: CaseSet) -> CaseSet:
        """Those with the trait that has the greatest information gain; 0 if none has any."""
        failure_count = failures.bit_count()
        base_rate = failure_count / (failure_count + passes.bit_count())
        best_gain, best_failures = 0.0, 0
        for cases in self._index.values():
            if count := (cases & failures).bit_count():
                rate = count / (count + (cases & passes).bit_count())
                if (gain := count * math.log(rate / base_rate)) > best_gain:
                    best_gain, best_failures = gain, cases & failures
        return best_failures

    def _cover_failures(self, parent: Conjunction) -> list[Conjunction]:
        """Sequential covering. Empty if some failures have no trait that distinguishes them."""
        branches: list[Conjunction] = []
        failures, passes = parent.failures, self._passes & parent.matches
        while failures:
            densest = self._find_densest_failures(failures, passes)
            if not densest or len(branches) == MAX_BRANCH_COUNT:
                return []
            branches.append(self._specialize_conjunction(parent, densest))
            failures, passes = failures & ~densest, passes & ~branches[-1].matches
        # An early branch is too wide if it took failures that a later one explains.
        for _ in range(len(branches)):
            del branches[0]
            if unexplained := parent.failures & ~unite_matches(branches):
                branches.append(self._specialize_conjunction(parent, unexplained))
        failures = parent.failures
        for position, branch in enumerate(branches):
            branches[position] = branch._replace(failures=failures & branch.matches)
            failures &= ~branch.matches
        return [branch for branch in branches if branch.failures]

    def _split_conjunction(self, parent: Conjunction) -> list[Conjunction]:
        """Replaces `parent` by alternatives, if they exclude more passes than chance explains."""
        if len(branches := self._cover_failures(parent)) < 2:
            return [parent]
        passes = self._passes & parent.matches
        excluded = passes & ~unite_matches(branches)
        case_count, excluded_count = (parent.failures | passes).bit_count(), excluded.bit_count()
        share = 1 - excluded_count / case_count
        # A few failures among passes are the tail of a distribution, which other seeds extend.
        if share > MAX_SHARE_WITH_TAIL and any(
            branch.failures.bit_count() < MIN_BRANCH_FAILURES and branch.matches & passes
            for branch in branches
        ):
            return [parent]
        if excluded == passes:  # Of all the ways to choose the passes, one separates them exactly.
            log_chance = -_compute_log_binomial(case_count, excluded_count)
        else:
            log_chance = self._counter.count_samples(parent.failures) * math.log(share)
        if log_chance > LOG_ALPHA * len(branches):
            return [parent]
        return [
            conjunction for branch in branches for conjunction in self._split_conjunction(branch)
        ]


def find_conjunctions(
    index: TraitIndex, failures: CaseSet, passes: CaseSet, counter: SampleCounter
) -> list[Conjunction]:
    return _Learner(index, failures, passes, counter).find_conjunctions() if failures else []
