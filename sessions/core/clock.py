import time


def get_epoch_ms() -> int:
    return round(time.time() * 1000)
