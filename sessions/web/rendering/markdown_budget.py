"""A markdown-it plugin that aborts a render that takes too long or whose output is far larger than its input."""

import time
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

MAX_CPU_SECONDS = 0.25
MAX_EXPANSION = 8  # output characters for each input character
BASE_OUTPUT_CHARACTERS = 10_000  # so that a small, dense table fits
MIN_TOKEN_CHARACTERS = 3  # as in `<td>`, nothing and `</td>`


class BudgetExceededError(Exception):
    pass


class RenderBudget:
    def __init__(self, input_characters: int) -> None:
        self.max_output_characters = BASE_OUTPUT_CHARACTERS + MAX_EXPANSION * input_characters
        self._output_characters = 0
        self._cpu_deadline = time.thread_time() + MAX_CPU_SECONDS
        self._next_check = time.monotonic() + MAX_CPU_SECONDS

    def add_output(self, character_count: int) -> None:
        """Count output before it is built. `character_count` is a lower bound."""
        self._output_characters += character_count
        if self._output_characters > self.max_output_characters:
            raise BudgetExceededError
        self.check_deadline()

    def check_deadline(self) -> None:
        """The deadline is in CPU time, so that load does not affect it. That clock is too slow to read every time."""
        if (now := time.monotonic()) >= self._next_check:
            remaining_seconds = self._cpu_deadline - time.thread_time()
            if remaining_seconds <= 0:
                raise BudgetExceededError
            self._next_check = now + remaining_seconds


class BudgetedTokenList(list[Token]):
    """The table rule pads short rows, and so appends any number of tokens without calling another rule."""

    def __init__(self, budget: RenderBudget) -> None:
        super().__init__()
        self._budget = budget

    def append(self, token: Token) -> None:
        self._budget.add_output(MIN_TOKEN_CHARACTERS)
        super().append(token)


def enforce_budget(parser: MarkdownIt) -> None:
    """Make `parser` raise BudgetExceededError according to the RenderBudget in `env["budget"]`."""
    parser.core.ruler.before("block", "budget", _install_token_list)
    # With `alt`, the rule also runs for each line that another rule looks ahead at.
    parser.block.ruler.before(
        "table", "budget", _check_state, {"alt": ["paragraph", "reference", "blockquote", "list"]}
    )
    parser.inline.ruler.before("text", "budget", _check_state)


def _install_token_list(state: StateCore) -> None:
    state.tokens = BudgetedTokenList(state.env["budget"])


def _check_state(state: Any, *_: Any) -> bool:
    """A rule that never matches."""
    state.env["budget"].check_deadline()
    # markdown-it omits blocks below `maxNesting`. A list adds two levels at once.
    if state.level + 2 >= state.md.options["maxNesting"]:
        raise BudgetExceededError
    return False
