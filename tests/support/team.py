LOCAL_FIELDS = ("outcome", "address", "person", "cwd", "worktree")


def push_sessions(laptop, server, *arguments):
    laptop.enter().flush()
    return laptop.run_command("push", server.url, *(arguments or ["--all-projects"]))


def get_portable_fields(sandbox):
    return {
        key: {name: each[name] for name in each if name not in LOCAL_FIELDS}
        for key, each in sandbox.enter().list_sessions().items()
    }
