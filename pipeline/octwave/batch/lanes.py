"""Threads that each run the network on a B-scan of their own."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch


def lane_count(most: int) -> int:
    """As many lanes as share torch's threads about evenly."""
    threads = torch.get_num_threads()
    return threads // math.ceil(threads / most)


@contextmanager
def lanes(count: int) -> Iterator[ThreadPoolExecutor]:
    """Share torch's threads among `count` lanes. NumPy's and SciPy's steps would leave all but one idle."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(threads // count,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
