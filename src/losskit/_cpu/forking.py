"""Make a fork wait for compilation.

A child forked in the middle of it would inherit the compiler's locks, held by a thread it lacks.
"""

import os
import threading

compiling = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )
