"""Converting a response's usage to model calls, and telling responses apart."""

import string
from contextlib import suppress

import msgspec

from sessions.core.records import CallKind, SessionRef
from sessions.sources.builder import BuilderState, RecordBuilder, TokenUsage
from sessions.sources.clients.claude_code.schema import Line, Message
from sessions.sources.fields import TokenCount, get_first_string
from sessions.sources.usage_fields import UsageFields, UsageSchema, parse_count

USAGE = UsageSchema(
    optional=("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    other=(
        *("cache_creation", "service_tier", "speed", "inference_geo", "server_tool_use", "iterations"),
        *("output_tokens_details", "fallback_credit"),  # these only explain the counts
    ),
)
STANDARD_TIERS = ("", "standard")
GLOBAL_REGIONS = ("global", "not_available")
RESPONSE_ITERATIONS = ("message", "fallback_message")
SIDE_ITERATIONS = ("advisor_message", "compaction")  # the top-level counts exclude these
MIN_UNIQUE_ID_SYMBOLS = 6


class Response(msgspec.Struct, array_like=True, gc=False):
    message_id: str
    key: str
    request_id: str | None = None
    input_counts: tuple[int, ...] = ()
    is_finished: bool = False
    precedes_user_line: bool = False


class UsageState(BuilderState):
    last_responses: dict[str, Response] = {}  # by native id, since early versions interleave subagents in one file
    last_model: str = ""


class WebSearchResult(msgspec.Struct, rename="camel"):
    search_count: TokenCount = 0


class UsageParser:
    def __init__(self, builder: RecordBuilder, state: UsageState) -> None:
        self.builder, self.state = builder, state
        self._cached_usage: UsageFields = {}
        self._cached_tokens = TokenUsage()

    def mark_user_line(self, session: SessionRef) -> None:
        if response := self.state.last_responses.get(session.native_id):
            response.precedes_user_line = True

    def identify_response(self, session: SessionRef, line_key: str, line: Line, message: Message) -> str:
        """Return the key that all lines of one response share: its id, unless a relay reuses that id."""
        if not message.id:
            return line.request_id or line_key
        tokens = self._parse_top_level_counts(message.usage or {})
        input_counts = (tokens.input, tokens.cache_read, tokens.cache_write_5m + tokens.cache_write_1h)
        response = self.state.last_responses.get(session.native_id)
        if response is None or response.message_id != message.id:
            key = message.id if _looks_unique(message.id) else line.request_id or line_key
        elif _starts_new_response(response, line.request_id, input_counts):
            key = line_key
        else:
            key = response.key
        self.state.last_responses[session.native_id] = Response(
            message.id, key, line.request_id, input_counts, message.stop_reason is not None
        )
        return key

    def add_model_calls(
        self, session: SessionRef, key: str, position: int, model: str, message: Message, kind: CallKind = ""
    ) -> None:
        """Add the response's call and those billed besides it. Then raise ValueError if a count is invalid."""
        usage = message.usage or {}
        self.state.last_model = model
        self.builder.add_unknown_usage_fields(usage, USAGE.known_names)
        tier = get_first_string(usage, "speed")
        tier = get_first_string(usage, "service_tier") if tier in STANDARD_TIERS else tier
        tier = "" if tier in STANDARD_TIERS else tier
        region = get_first_string(usage, "inference_geo")
        region = "" if region in GLOBAL_REGIONS else region
        tokens, web_searches = self._parse_top_level_counts(usage), 0
        if isinstance(server_tools := usage.get("server_tool_use"), dict):
            web_searches = parse_count(server_tools.get("web_search_requests", 0)) or 0
        self.builder.add_model_call(
            session,
            key,
            model=model,
            usage=tokens,
            tier=tier,
            is_final=message.stop_reason is not None and bool(usage),
            web_searches=web_searches,
            region=region,
            kind=kind,
            cache_miss_reason=_parse_cache_miss_reason(message) if message.diagnostics else "",
            position=position,
        )
        if isinstance(iterations := usage.get("iterations"), list):
            for index, iteration in enumerate(iterations):
                if isinstance(iteration, dict) and (extra := self._parse_iteration(iteration, model)):
                    iteration_model = get_first_string(iteration, "model") or model
                    self.builder.add_model_call(
                        session,
                        f"{key}:iteration:{index}",
                        model=iteration_model,
                        usage=extra,
                        tier=tier if iteration_model == model else "",
                        region=region,
                        kind="auxiliary",
                        position=position,
                    )
        if not tokens.is_complete:
            USAGE.validate_counts(usage, "message.usage")

    def add_web_searches(self, session: SessionRef, key: str, result: msgspec.Raw) -> None:
        """The WebSearch tool makes a request of its own, of which only the search count is recorded."""
        with suppress(msgspec.DecodeError):
            if search_count := msgspec.json.decode(result, type=WebSearchResult).search_count:
                self.builder.add_model_call(
                    session,
                    f"{key}:searches",
                    model=self.state.last_model,
                    usage=TokenUsage(),
                    web_searches=search_count,
                )

    def _parse_top_level_counts(self, usage: UsageFields) -> TokenUsage:
        """Cached, since every line of a response repeats its usage."""
        if usage is not self._cached_usage and usage != self._cached_usage:
            self._cached_tokens = _parse_token_usage(usage)
        self._cached_usage = usage
        return self._cached_tokens

    def _parse_iteration(self, iteration: UsageFields, response_model: str) -> TokenUsage | None:
        """Return the usage that is billed in addition to the top-level counts, if any."""
        kind = iteration.get("type") or "message"
        if kind in SIDE_ITERATIONS:
            return _parse_token_usage(iteration)
        if kind not in RESPONSE_ITERATIONS:
            self.builder.add_unknown_usage_fields([f"iterations.{kind}"], USAGE.known_names)
            return TokenUsage(is_complete=False)
        if iteration.get("model") in (None, "", response_model):
            return None
        # Another model declined the request. Without output, only some refusal categories are billed.
        usage = _parse_token_usage(iteration)
        return usage if usage.output else TokenUsage(is_complete=False)


def _parse_cache_miss_reason(message: Message) -> str:
    """The other types, such as `unavailable`, only say that the provider could not compare the requests."""
    match message.diagnostics:
        case {"cache_miss_reason": {"type": str(reason)}} if reason.endswith("_changed"):
            return reason
    return ""


def _looks_unique(message_id: str) -> bool:
    """A relay's constant id is a word, or is padded with one digit."""
    symbols = set(message_id)
    return len(symbols) >= MIN_UNIQUE_ID_SYMBOLS and not symbols.isdisjoint(string.digits)


def _starts_new_response(previous: Response, request_id: str | None, input_counts: tuple[int, ...]) -> bool:
    """Tool results can interleave with one response's lines, so a user line alone does not end it."""
    if not previous.precedes_user_line:
        return False
    if request_id and previous.request_id:
        return request_id != previous.request_id
    has_new_input = any(input_counts) and input_counts != previous.input_counts
    return has_new_input and (previous.is_finished or not _looks_unique(previous.message_id))


def _parse_token_usage(usage: UsageFields) -> TokenUsage:
    uncached, output, cache_read, cache_write = USAGE.parse_counts(usage)
    cache_write_1h = 0
    if isinstance(by_duration := usage.get("cache_creation"), dict):
        cache_write_1h = parse_count(by_duration.get("ephemeral_1h_input_tokens", 0)) or 0
        if usage.get("cache_creation_input_tokens") is None:
            cache_write_5m = parse_count(by_duration.get("ephemeral_5m_input_tokens", 0))
            cache_write = None if cache_write_5m is None else cache_write_5m + cache_write_1h
    if cache_write is not None:
        # A copy made after a compaction has a zero total, but the original counts by duration.
        cache_write_1h = min(cache_write_1h, cache_write)
        cache_write -= cache_write_1h
    return TokenUsage.from_counts(
        uncached, output=output, cache_read=cache_read, cache_write_5m=cache_write, cache_write_1h=cache_write_1h
    )
