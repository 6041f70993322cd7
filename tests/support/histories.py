"""Seeded random histories, for property tests."""

import random
from collections import defaultdict

from sessions.demo.transcripts import Claude, Codex, Recording
from tests.support.sandbox import BASE_TIME


def generate_history(seed):
    recording, rng = Recording(seed), random.Random(seed)

    def generate_steps(agent, depth):
        for _ in range(rng.randint(1, 4)):
            step = rng.choice(["tool", "tool", "child", "background", "shell", "pause"] if depth < 3 else ["tool"])
            if step == "tool":
                agent.add_tool_call(
                    "Bash", {"command": "make"}, "out", duration_seconds=rng.uniform(1, 90), failed=rng.random() < 0.2
                )
            elif step == "pause":
                agent.add_reply("Done").wait(rng.choice([20, 9000])).add_prompt(
                    f"Feature: f-{rng.randrange(3)} - Title\nMore"
                )
            elif step == "shell":
                task = f"Look into problem {rng.random()}"
                call = agent.add_call("Bash", {"command": f"codex exec '{task}'"})
                thread = Codex(recording, agent.clock + 1).add_prompt(task).run_command("ls")
                thread.wait_for(thread.spawn_agent("helper", "Help").add_reply("Helped")).add_reply("Found it")
                agent.wait(thread.clock - agent.clock + 1).add_result(call, "Found it")
            else:
                child = generate_steps(
                    agent.add_delegation(step, f"Task {rng.random()}", background=step == "background"), depth + 1
                )
                agent.add_notice(child, "Ended") if step == "background" else agent.collect_result(child)
        return agent.add_api_error("API Error") if rng.random() < 0.15 else agent.add_reply("Done")

    for index in range(2):
        lineage = [
            generate_steps(Claude(recording, BASE_TIME + index * 500, branch=f"DEV-{index}").add_prompt("Start"), 0)
        ]
        is_marked = rng.random() < 0.5
        for _ in range(rng.randint(1, 3)):
            fork = rng.choice(lineage).create_fork(rng.uniform(5, 500), is_marked)
            lineage.append(generate_steps(fork.add_prompt("Another way"), 2))
        lineage[0].set_title(f"Title {index}")
    return recording.writes


def group_by_file(writes):
    files = defaultdict(bytes)
    for write in writes:
        files[write.path] += write.data
    return files
