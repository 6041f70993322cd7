class NotFoundError(LookupError):
    pass


class AmbiguousReferenceError(NotFoundError):
    pass
