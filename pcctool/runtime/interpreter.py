"""Settings for the interpreters that pcctool owns: the command line's and its workers'."""

import atexit
import gc


def spare_collections() -> None:
    """Keep the garbage collector off the objects that importing torch and Numba makes, which never become garbage.

    Going over them while they load, and again at exit, would take a quarter of a short command's time.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 1000)  # young objects are collected as often as ever
    atexit.register(gc.freeze)
