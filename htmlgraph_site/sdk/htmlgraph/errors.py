class HtmlGraphError(Exception):
    pass


class SessionNotFound(HtmlGraphError, LookupError):
    pass


class TaskFailed(HtmlGraphError):
    pass


class MergeConflict(HtmlGraphError):
    def __init__(self, keys: list[str]) -> None:
        super().__init__(f"Both sessions changed {', '.join(keys)}. Pass prefer='branch' or prefer='target'.")
        self.keys = keys
