import statistics
import time

REPEAT_COUNT = 15


def time_action(action, repeat_count=1):
    seconds = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start_time)
    return seconds


def print_metric(name, value, unit):
    print(f"{name:<52} {value:>9,.{int(value < 10)}f} {unit}", flush=True)


def print_durations(name, seconds):
    """Print the median, and the 95th percentile if there are at least `REPEAT_COUNT` samples."""
    p95_seconds = statistics.quantiles(seconds, n=20, method="inclusive")[-1] if len(seconds) >= REPEAT_COUNT else 0
    print_metric(name, statistics.median(seconds) * 1000, f"ms, p95 {p95_seconds * 1000:,.0f}" if p95_seconds else "ms")


def run_benchmark(name, action, repeat_count=REPEAT_COUNT):
    print_durations(name, time_action(action, repeat_count))
