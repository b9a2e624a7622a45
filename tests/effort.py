"""`.ci/run` sets PLAIT_THOROUGH=1, and `make test` does not.

With it, randomised checks are repeated more often, and a command gets a fresh interpreter in place of a fork.
"""

import os

THOROUGH = os.environ.get("PLAIT_THOROUGH") == "1"


def repeats(quick, thorough):
    return thorough if THOROUGH else quick
