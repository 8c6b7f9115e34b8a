"""Settings of the Python process in which Snakemake runs, without which a large grid wastes its time there."""

import atexit
import gc
import threading


def collect_garbage_seldom() -> None:
    """A DAG is built of many objects that all stay. At the end, the system frees them faster than Python does."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def end_without_timers() -> None:
    """Python would wait out the minute of the profiles' `max-jobs-per-timespan`, whose timers outlive the work."""

    def cancel() -> None:
        threading.main_thread().join()
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer) and _is_snakemakes(thread):
                thread.cancel()

    threading.Thread(target=cancel, daemon=True).start()


def _is_snakemakes(timer: threading.Timer) -> bool:
    """A host workflow may have timers of its own."""
    return str(getattr(timer.function, "__module__", "")).startswith("snakemake.scheduling")
