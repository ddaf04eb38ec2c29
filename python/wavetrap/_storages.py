"""What we know of a torch storage. It is kept on the storage's Python object, which lives as long as the storage."""

from typing import Any

from wavetrap import _native

# Whether its tensors claim to be on the card.
ON_CARD = "_wavetrap_on_card"
# The offset before which every word has been written, for as long as some word has not.
WRITTEN_UP_TO = "_wavetrap_written_up_to"


def start_unwritten(storage: Any) -> None:
    """It has the filler in it, in all places or in some."""
    setattr(storage, WRITTEN_UP_TO, 0)


def may_be_unwritten(storage: Any) -> bool:
    """Looks at each word once, however many launches ask."""
    start = getattr(storage, WRITTEN_UP_TO, None)
    if start is None:
        return False
    rest = storage.nbytes() - start
    found = _native.first_unwritten(storage.data_ptr() + start, rest) if rest > 0 else None
    setattr(storage, WRITTEN_UP_TO, None if found is None else start + found)
    return found is not None
