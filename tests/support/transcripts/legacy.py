import json

DAY = "2026-03-04"


def build_page(item, kind, body="", title="", **data):
    attributes = "".join(f' data-{name.replace("_", "-")}="{value}"' for name, value in data.items())
    head = '<meta name="htmlgraph-version" content="1.0">'
    return f'{head}\n<article id="{item}" data-type="{kind}"{attributes}>\n<h1>{title}</h1>\n{body}\n</article>'


def build_edge(relation, target):
    return f'<section data-edge-type="{relation}"><a href="../x/{target}.html">{target}</a></section>'


def build_activity(key, tool, text, time="10:00:05", extra=""):
    return f'<li data-ts="{DAY}T{time}" data-tool="{tool}" data-event-id="{key}" {extra}>{text}</li>'


def build_log_entry(key, tool, summary, session="top"):
    line = {"event_id": key, "timestamp": f"{DAY}T10:00:05", "session_id": session, "tool": tool, "summary": summary}
    return json.dumps(line) + "\n"


def build_run(run_number, step_count, generate_text):
    name = f"run{run_number}"
    page = build_page(name, "session", started_at=f"{DAY}T10:00:00+00:00", status="ended", total_cost="0.5")
    log = "".join(build_log_entry(f"{name}-{index}", "Bash", generate_text(), name) for index in range(step_count))
    return {f"app/.htmlgraph/sessions/{name}.html": page.encode(), f"app/.htmlgraph/events/{name}.jsonl": log.encode()}
