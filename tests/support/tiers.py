"""Which tests run under which tier.

CORDON_TIER selects the tier of the whole run; `make check-landlock` runs FOLDERS under Landlock.
Without it, tests run under namespaces, and those in SAMPLE run under Landlock as well.
"""

import os
from fnmatch import fnmatch

CHOSEN = os.environ.get("CORDON_TIER")

SAMPLE = """
"""

# From a difference between the tiers, as in cordon-tiers(7), to the tests that it rules out.
EXCEPTIONS = {}


def listed(test, globs):
    name = test.rpartition("/")[2] if "[" not in test else test.partition("[")[0].rpartition("/")[2]
    whole = name + test[len(test.partition("[")[0]) :]
    return any(fnmatch(name, glob) or whole.startswith(glob) for glob in globs.split())


def runs_under_both(test):
    return not CHOSEN and listed(test, SAMPLE)


def is_excepted(test, tier):
    return (tier or CHOSEN) == "landlock" and any(listed(test, x) for x in EXCEPTIONS.values())
