"""Transcripts whose token counts follow from their text, so that a test can compute each expected price."""

from sessions.demo.transcripts import Claude, Codex
from tests.support.sandbox import BASE_TIME

STARTUP_TOKENS, OUTPUT_TOKENS, BYTES_PER_TOKEN = 20_000, 100, 4
# Dollars for each token of claude-opus-4-6.
READ_RATE, WRITE_RATE, OUTPUT_RATE = 0.5e-6, 6.25e-6, 25e-6


def build_text(tokens, character="x"):
    return character * (tokens * BYTES_PER_TOKEN)


class MeteredContext:
    cached_tokens, unsent_tokens = 0, STARTUP_TOKENS

    def generate_usage(self):
        usage = self.cached_tokens, self.unsent_tokens, OUTPUT_TOKENS
        self.cached_tokens, self.unsent_tokens = self.cached_tokens + self.unsent_tokens, OUTPUT_TOKENS
        return usage

    def add_result(self, call_id, output, *arguments, **fields):
        self.unsent_tokens += len(output) // BYTES_PER_TOKEN
        return super().add_result(call_id, output, *arguments, **fields)

    def evict_cache(self):
        """Make the next call read nothing from the cache, and return the tokens that it would have read."""
        tokens, self.cached_tokens = self.cached_tokens, 0
        self.unsent_tokens += tokens
        return tokens


class MeteredClaude(MeteredContext, Claude):
    def add_line(self, kind, **fields):
        if usage := fields.get("message", {}).get("usage"):
            usage["input_tokens"] = 0
        return super().add_line(kind, **fields)

    def run_steps(self, count):
        for _ in range(count):
            self.add_tool_call("Bash", {"command": f"echo {len(self.lines)}"}, build_text(10))
        return self

    def add_compaction(self, summary_tokens):
        self.add_line("system", subtype="compact_boundary")
        self.cached_tokens, self.unsent_tokens = 0, STARTUP_TOKENS + summary_tokens
        return self.add_prompt("A summary", isCompactSummary=True)


class MeteredCodex(MeteredContext, Codex):
    pass


def start_claude(sandbox, clock=BASE_TIME, **options):
    return MeteredClaude(sandbox.recording, clock, **options).add_prompt("Go")


def start_codex(sandbox, clock=BASE_TIME, **options):
    return MeteredCodex(sandbox.recording, clock, **options).add_prompt("Go")


def load_costs(sandbox, transcript):
    sandbox.import_sessions()
    return sandbox.run_json("session", "costs", transcript.id)
