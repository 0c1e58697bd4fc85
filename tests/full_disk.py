import resource
from contextlib import contextmanager


@contextmanager
def full_disk(room):
    """No file may grow past this size, so that writes fail part way."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
