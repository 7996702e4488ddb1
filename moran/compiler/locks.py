"""The compiler's locks. A fork waits for them, since a child that inherited one held would hang."""

import os
import threading

from numba.core.compiler_lock import global_compiler_lock

compiling = global_compiler_lock  # Numba's own, so that a fork waits for its compiling too
interning = threading.RLock()

if hasattr(os, "register_at_fork"):
    for lock in (interning, compiling):  # a fork takes them in the reverse order, as callers do
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
