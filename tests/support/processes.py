"""Whether processes that a test started are still alive, told by a lock that they hold."""

import fcntl


def is_held(lock):
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
