"""Codex's `rate_limits`."""

import time


def build_window(used_percent, minutes=300, *, resets_in_seconds=3600):
    return {"used_percent": used_percent, "window_minutes": minutes, "resets_at": int(time.time() + resets_in_seconds)}


def add_rate_limits(thread, primary=None, secondary=None, *, info=None, **fields):
    rate_limits = {"limit_id": "codex", "primary": primary, "secondary": secondary, "plan_type": "pro"} | fields
    return thread.add_line("event_msg", type="token_count", info=info, rate_limits=rate_limits)
