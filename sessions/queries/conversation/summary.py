"""What a reader who was sent a link or an export needs first. It covers every leg."""

from msgspec import Struct

from sessions.core.compression import decompress_text
from sessions.core.cost import Cost
from sessions.core.field_types import Content
from sessions.models import SessionDetail
from sessions.queries.scope.row import SessionRow


class ConversationSummary(Struct):
    turn_count: int
    duration: int
    descendant_count: int  # other than the legs
    cost: Cost
    prompt: Content
    result: Content
    error: Content


def load_summary(legs: list[SessionRow]) -> ConversationSummary:
    def load_text(leg: SessionRow, field_name: str) -> str:
        details = SessionDetail.objects.filter(pk=leg.id)
        return decompress_text(details.values_list(f"{field_name}__data", flat=True).first())

    return ConversationSummary(
        turn_count=sum(leg.turn_count for leg in legs),
        duration=sum(leg.duration for leg in legs),
        descendant_count=legs[0].descendants - len(legs) + 1,
        cost=legs[0].subtree_cost,
        prompt=load_text(legs[0], "prompt"),
        result=load_text(legs[-1], "result"),
        error=load_text(legs[-1], "error"),
    )
