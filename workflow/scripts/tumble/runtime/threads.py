"""How many threads a process can use."""

import os


def count_usable_threads(requested: int) -> int:
    """`requested`, capped at the CPU count: more threads than CPUs slow every one of them badly."""
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(requested, cpu_count or 1)
