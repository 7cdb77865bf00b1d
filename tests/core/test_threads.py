import subprocess
import sys

OVERLAPPING = """
from concurrent.futures import ThreadPoolExecutor
from qreverb.core.threads import n_threads, one_thread

def work(_):
    with one_thread(), one_thread():
        pass

before = n_threads()
with ThreadPoolExecutor(4) as pool:
    list(pool.map(work, range(5000)))
with one_thread():
    print(n_threads() == 1)
print(n_threads() == before)
"""


def test_threads_that_overlap_leave_the_limit_as_it_was():
    """In a process of its own, since all other tests run under the limit."""
    printed = subprocess.check_output([sys.executable, "-c", OVERLAPPING], text=True)
    assert printed.split() == ["True", "True"]
