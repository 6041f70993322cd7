"""The event types and usage fields that are parsed or skipped on purpose. Any other is counted as unknown."""

from sessions.sources.usage_fields import UsageSchema

# Skipped, since they hold client state or repeat what a parsed event has.
SKIPPED_TYPES = frozenset(
    {
        *("assistant.turn_start", "assistant.turn_end", "assistant.reasoning", "system.message"),
        *("instruction.update", "hook.start", "permission.requested"),
        *("permission.completed", "tool.user_requested", "tool_search.activated", "external_tool.requested"),
        *("external_tool.completed", "subagent.configured", "subagent.selected", "subagent.deselected"),
        *("session.warning", "session.mode_changed", "session.plan_changed", "session.permissions_changed"),
        *("session.truncation", "session.compaction_start", "session.binary_asset"),
        *("session.workspace_file_changed", "session.remote_steerable_changed", "model.turn_started"),
        *("model.turn_ended", "model.model_call_started", "model.model_call_success", "model.message"),
        *("model.response", "model.messages_snapshot"),
    }
)
USAGE_SCHEMA = UsageSchema(
    required=("inputTokens", "outputTokens"),
    optional=("cacheReadTokens", "cacheWriteTokens"),
    other={
        "model",
        "reasoningTokens",  # part of `outputTokens`
        # Copilot's own billing units, and diagnostics.
        *("cost", "accounting", "aiCreditsStatus", "copilotUsage", "quotaSnapshots", "requestCount"),
        *("modelDisplayName", "duration", "timeToFirstTokenMs", "outputTtftMs", "interTokenLatencyMs", "initiator"),
        *("interactionType", "isByok", "byokKind", "modelProvider", "provider", "providerType", "isAuto"),
        *("maxPromptTokens", "maxOutputTokens", "transport", "requestBodyBytes", "requestBodyWireBytes"),
        *("requestBodyEncoding", "apiCallId", "providerCallId", "serviceRequestId", "responseModel", "rte"),
        *("apiEndpoint", "reasoningEffort", "reasoningSummary", "availableToolCount", "toolTokenCount"),
        *("customToolCallCount", "unmatchedToolResultCount", "orphanToolCallCount", "frontierSource"),
        *("cacheDetailsReported", "numToolCalls", "toolCounts", "finishReason", "contentFilterTriggered"),
        "parentToolCallId",
    },
)
