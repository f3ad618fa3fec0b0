"""For an implementation that is partly made of other primitives."""

from primdnn.engine.describe.attr import NO_ATTR, Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.selection import Refusal, candidates
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError
from primdnn.engine.jobs.isa import Isa


def fastest_part(isa: Isa, desc: Descriptor, attr: Attr = NO_ATTR) -> Candidate:
    """The part's fastest implementation, for `Program.include`. Declines if it has none."""
    refusals: list[Refusal] = []
    try:
        problem = desc.problem(attr, None)
    except InvalidArgumentsError as error:
        raise UnimplementedError(f"needs a {desc.kind} in which {error}") from None
    rivals = [rival for rival in desc.rivals() if not rival.is_reference]
    for candidate in candidates(problem, rivals, isa, refusals):
        return candidate
    reasons = "; ".join(dict.fromkeys(reason for _, reason in refusals))
    raise UnimplementedError(f"its {desc.kind} {reasons}")
