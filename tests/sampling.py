"""How a test is smaller in `make check` than in `make check-full`. Nothing here is random."""

is_full = False  # conftest.py sets it from --full, before any test is imported.


def sized(quick, full):
    """Returns the count, or any other value, that is meant for this run."""
    return full if is_full else quick


def cover(items, kinds_of):
    """Returns the items that are each the first to have one of the kinds that `kinds_of` gives."""
    seen, chosen = set(), []
    for item in items:
        if not seen.issuperset(kinds := set(kinds_of(item))):
            seen |= kinds
            chosen.append(item)
    return chosen


def case_kinds(case):
    """Yields each operation of a case with the type of its first input, and with the version."""
    for operation in case.model.operations:
        yield operation.type, case.version, case.model.relaxed, case.expect_failure
        yield operation.type, *(case.model.operands[index].type for index in operation.inputs[:1])


def sample(items, kinds_of=case_kinds):
    """Returns every item in the full run, and in the quick one enough to have every kind."""
    return list(items) if is_full else cover(items, kinds_of)
