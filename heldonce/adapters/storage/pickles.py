"""Loading pickles without changing the classes that are in use.

cloudpickle gives each class that it pickles by value an id. Loading one whose id is still known
overwrites the live class, which in a notebook is the user's own.
"""

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cloudpickle import cloudpickle

_alone = threading.RLock()


@contextmanager
def new_classes() -> Iterator[None]:
    """Make each pickled class anew, also where another library does the loading."""
    with _alone:
        known = cloudpickle._lookup_class_or_track
        cloudpickle._lookup_class_or_track = lambda _, made: made
        try:
            yield
        finally:
            cloudpickle._lookup_class_or_track = known


def loads(content: bytes) -> Any:
    with new_classes():
        return pickle.loads(content)


def without_class_id(reduced: Any) -> Any:
    """Drop the id from a class's reduction, so that no other loader overwrites a live class."""
    makers = {cloudpickle._make_skeleton_class: 4, cloudpickle._make_skeleton_enum: 5}
    if reduced is NotImplemented or (at := makers.get(reduced[0])) is None:
        return reduced
    maker, arguments, *rest = reduced
    return maker, (*arguments[:at], None, *arguments[at + 1 :]), *rest
