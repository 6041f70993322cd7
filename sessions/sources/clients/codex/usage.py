"""Converting usage records and running totals to model calls."""

from sessions.core.records import SessionRef
from sessions.sources.builder import BuilderState, RecordBuilder, TokenUsage
from sessions.sources.clients.codex.schema import Payload
from sessions.sources.usage_fields import UsageFields, UsageSchema, parse_count

USAGE = UsageSchema(
    optional=("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"),
    other=("reasoning_output_tokens", "total_tokens"),  # included in the counts above
)
TIERS = {"default": "", "auto": "", "fast": "priority"}


class UsageState(BuilderState):
    model: str = ""
    tier: str = ""
    context_limit: int = 0
    copying: bool = False
    has_usage_records: bool = False
    has_answered: bool = False
    total_counts: list[int | None] = []
    # Server-side tools of the response whose usage comes next.
    web_searches: int = 0
    has_generated_image: bool = False


class UsageParser:
    def __init__(self, builder: RecordBuilder, state: UsageState) -> None:
        self.builder, self.state = builder, state

    def set_model(self, model: str | None, tier: str | None) -> None:
        self.state.model = model or self.state.model
        if tier is not None:
            self.state.tier = TIERS.get(tier, tier)

    def set_context_limit(self, limit: object) -> None:
        self.state.context_limit = (isinstance(limit, int) and parse_count(limit)) or self.state.context_limit

    def count_server_tool(self, call: Payload) -> None:
        """Opening a page is free. An image is billed for tokens that the usage excludes."""
        if self.state.copying:
            return
        match call.type, call.action:
            case "web_search_call", {"type": "search"}:
                self.state.web_searches += 1
            case "image_generation_call", _:
                self.state.has_generated_image = True

    def parse_usage_record(self, session: SessionRef, key: str, payload: Payload) -> None:
        self.state.has_usage_records = True
        if payload.usage and payload.thread_id in (None, session.native_id):
            call_key = f"{session.native_id}:{payload.response_id}" if payload.response_id else key
            self._add_model_call(session, call_key, payload.model or self.state.model, payload.usage, "payload.usage")

    def parse_token_count(self, session: SessionRef, key: str, payload: Payload) -> None:
        """Older files have only these, and repeat most of them. A new total marks a new call."""
        state, info = self.state, payload.info
        if info is None or info.total_token_usage is None:
            return
        self.set_context_limit(info.model_context_window)
        total_counts = USAGE.parse_counts(info.total_token_usage)
        if total_counts == state.total_counts:
            return
        state.total_counts, usage = total_counts, info.last_token_usage
        # Before the first response, a new total can only be the one that a fork starts from.
        if usage and not state.has_usage_records and (state.has_answered or USAGE.parse_counts(usage) == total_counts):
            self._add_model_call(session, key, state.model, usage, "payload.info.last_token_usage")

    def _add_model_call(self, session: SessionRef, key: str, model: str, usage: UsageFields, path: str) -> None:
        state = self.state
        if state.copying:
            return
        self.builder.add_unknown_usage_fields(usage, USAGE.known_names)
        total_input, output, cache_read, cache_write = USAGE.parse_counts(usage)
        tokens = TokenUsage.from_total_input(total_input, output=output, cache_read=cache_read, cache_write=cache_write)
        self.builder.add_model_call(
            session,
            key,
            model=model,
            usage=tokens,
            tier=state.tier,
            is_final=not state.has_generated_image,
            web_searches=state.web_searches,
            context_limit=state.context_limit,
        )
        state.web_searches, state.has_generated_image = 0, False
        if not tokens.is_complete:
            USAGE.validate_counts(usage, path)
