"""Bounded loads to put limits to the test. Each is a command line that ends by itself."""

PYTHON = ["/usr/bin/python3", "-S", "-c"]


def hog(megabytes, hold=0):
    """Fills that much memory, keeps it for `hold` seconds, and prints "survived"."""
    code = f"import time; b = b'x' * ({megabytes} << 20); time.sleep({hold}); print('survived')"
    return [*PYTHON, code]


def forks(count, hold=0):
    """Starts up to `count` children that wait, and prints how many it got."""
    code = f"""
import os, time
reader, writer = os.pipe()
made = 0
try:
    while made < {count}:
        if os.fork() == 0:
            os.close(writer)
            os.read(reader, 1)
            os._exit(0)
        made += 1
except BlockingIOError:
    pass
time.sleep({hold})
print(made)
"""
    return [*PYTHON, code]


def fork_bomb(depth):
    """Doubles `depth` times, tries again whenever it is refused, and then stays for a minute."""
    code = f"""
import os, time
end = time.monotonic() + 60
for _ in range({depth}):
    while time.monotonic() < end:
        try:
            os.fork()
            break
        except BlockingIOError:
            time.sleep(0.2)
time.sleep(max(0, end - time.monotonic()))
"""
    return [*PYTHON, code]
