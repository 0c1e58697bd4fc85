from contextlib import contextmanager

import jax


@contextmanager
def count_compilations():
    """Give a list that gains an entry for each compilation. Trace counters would miss some."""
    events = []

    def listen(event, duration, **_):
        if "backend_compile" in event:
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
