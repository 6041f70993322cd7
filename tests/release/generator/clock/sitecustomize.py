"""Shift the wall clock of a release process by FIXTURE_CLOCK_OFFSET seconds. Only the generator loads this."""

import os
import time
from datetime import datetime

from django.utils import timezone

offset_ns = int(os.environ["FIXTURE_CLOCK_OFFSET"]) * 10**9
get_real_time_ns = time.time_ns

time.time_ns = lambda: get_real_time_ns() + offset_ns
time.time = lambda: time.time_ns() / 10**9
timezone.now = lambda: datetime.fromtimestamp(time.time())  # for the expiry of browser sessions
