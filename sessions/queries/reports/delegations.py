"""A session's delegations with their cost."""

from msgspec import Struct, field

from sessions.core.compression import decompress_text
from sessions.core.cost import Cost
from sessions.core.field_types import Redacted
from sessions.core.pagination import paginate
from sessions.core.text import truncate_line
from sessions.models import Session, SessionDetail
from sessions.queries.attribution.delegation_savings import ContextSaving, estimate_savings
from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.detail import load_descendant_cost
from sessions.queries.sessions.rows import load_row, load_rows

DELEGATIONS_PER_PAGE = 25
EXCERPT_CHARACTERS = 400


class Delegation(Struct):
    session: SessionRow
    prompt: Redacted
    result: Redacted
    error: Redacted
    subtree_cost: Cost
    cost_share: float  # of the parent's subtree cost
    saving: ContextSaving | None = field(name="estimated_saving")


class DelegationPage(Struct):
    session: SessionRow
    count: int
    delegated_cost: Cost
    delegations: list[Delegation]
    page: int
    next_page: int | None


def list_delegations(scope: Scope, session: Session, page_number: int) -> DelegationPage:
    parent = load_row(scope, session)
    children = scope.get_sessions().filter(parent_id=parent.id).order_by("started_at", "native_id", "pk")
    page = paginate(children.values_list("pk", flat=True), page_number, DELEGATIONS_PER_PAGE)
    details = SessionDetail.objects.filter(pk__in=page.items)
    bodies = {pk: data for pk, *data in details.values_list("pk", "prompt__data", "result__data", "error__data")}

    rows = load_rows(scope, children.filter(pk__in=page.items))
    savings = estimate_savings(parent, rows)

    def build_delegation(row: SessionRow) -> Delegation:
        prompt, result, error = (
            Redacted(truncate_line(scope.redact_content(decompress_text(data)), EXCERPT_CHARACTERS))
            for data in bodies.get(row.id, [None] * 3)
        )
        cost_share = row.subtree_cost.get_fraction_of(parent.subtree_cost)
        return Delegation(row, prompt, result, error, row.subtree_cost, cost_share, savings.get(row.id))

    return DelegationPage(
        session=parent,
        count=children.count(),
        delegated_cost=load_descendant_cost(scope, parent),
        delegations=list(map(build_delegation, rows)),
        page=page_number,
        next_page=page.next_number,
    )
