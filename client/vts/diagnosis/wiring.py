"""Faults that need several operations together, or a way of connecting their operands."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nnhal.client.vts.diagnosis.evidence import Example
from nnhal.client.vts.diagnosis.failures import Failure
from nnhal.client.vts.diagnosis.features import TENSOR_TYPE
from nnhal.client.vts.diagnosis.finding import Finding, how_often, most_telling, named, verb
from nnhal.client.vts.diagnosis.patterns import Pattern, pattern_of
from nnhal.client.vts.diagnosis.probe import Probe
from nnhal.client.vts.diagnosis.terms import listed
from nnhal.common.model.graph import Model

_SEVERAL = "the model has several operations"


class Link(NamedTuple):
    """One operation reads the result of another. An empty name stands for any."""

    writer: str
    reader: str


def traits_of(model: Model) -> frozenset[Link | str]:
    """Returns a model's links, and a clause for each other thing that its wiring has."""
    return frozenset(_traits(model))


def _traits(model: Model) -> Iterator[Link | str]:
    operations, outputs = model.operations, model.output_indexes
    writers = {index: each.type.name for each in operations for index in each.outputs}
    read = [
        index
        for each in operations
        for index in each.inputs
        if model.operands[index].type.is_tensor
    ]
    for operation in operations:
        for writer in {writers[index] for index in operation.inputs if index in writers}:
            reader = operation.type.name
            yield from (Link(writer, reader), Link(writer, ""), Link("", reader))
    clauses = {
        _SEVERAL: len(operations) > 1,
        "an operation reads an output of the model": not set(outputs).isdisjoint(read),
        "the outputs are not listed in the order of their operands": list(outputs)
        != sorted(outputs),
        "an operand is read twice": any(
            read.count(i) > 1 for i in set(read) if model.operands[i].lifetime.name != "NO_VALUE"
        ),
    }
    yield from (clause for clause, holds in clauses.items() if holds)


class WiringFault:
    """The `traits` that some failing graphs share, none of which can lose an operation."""

    def __init__(self, probe: Probe, example: Example) -> None:
        self.probe = probe
        self.examples = [example]
        self.traits = traits_of(example.specimen.model)

    @property
    def rate(self) -> float:
        return self.probe.rate

    @property
    def pattern(self) -> Pattern:
        return pattern_of([each.errors for each in self.examples if each.errors])

    def explains(self, failure: Failure) -> bool:
        return bool(failure.specimen and self.traits <= traits_of(failure.specimen.model))

    def is_like(self, other: "WiringFault") -> bool:
        """Returns whether the two share more than having several operations, and look alike."""
        return bool(self.traits & other.traits - {_SEVERAL}) and not self.pattern.conflicts(
            other.pattern
        )

    def absorb(self, other: "WiringFault") -> None:
        self.examples += other.examples
        self.traits &= other.traits

    def finding(self, failures: Sequence[Failure], share: float) -> Finding:
        models = [each.specimen.model for each in self.examples]
        operations = list(dict.fromkeys(o.type.name for model in models for o in model.operations))
        links = {
            each
            for model in models
            for each in traits_of(model)
            if isinstance(each, Link) and all(each)
        }
        clauses = sorted(each for each in self.traits if isinstance(each, str) and each != _SEVERAL)
        if not any(isinstance(each, Link) for each in self.traits):
            subject = named(operations, "operations")
            clauses = clauses or [_SEVERAL]
        elif all(len(model.operations) == 2 for model in models):
            writers, readers = ({link[end] for link in links} for end in (0, 1))
            subject = " followed by ".join(
                named(each, "operations", "or") for each in (writers, readers)
            )
        else:
            subject = f"{named(operations, 'operations')} together"
        found = {str(each.features[TENSOR_TYPE]) for each in self.examples}
        smallest = min(self.examples, key=lambda each: each.specimen.size)
        pattern = self.pattern
        smallest = self.probe.smallest(smallest, share)
        action = verb(self.probe.symptom) + how_often(self.rate)
        statement = f"{action} when {listed(clauses)}" if clauses else f"{action} in one model"
        details = [f"It was seen on {named(found, 'types')}."]
        if _SEVERAL in self.traits:
            details.append("No operation of the smallest case failed alone.")
        return Finding(
            failures,
            operations,
            subject,
            statement,
            clauses,
            str(pattern),
            details,
            smallest,
            most_telling(pattern),
            self.rate,
        )
