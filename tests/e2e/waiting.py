"""Waiting on a condition instead of for a fixed time."""

import time

TIMEOUT_SECONDS = 60  # generous, since only a failing test waits this long


def wait_until(condition, what="the condition", timeout=TIMEOUT_SECONDS):
    """Return the first truthy result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return result
