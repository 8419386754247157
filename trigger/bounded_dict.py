"""Bounds the size of a plain dictionary, which can then be stored in a checkpoint as it is."""


def insert_bounded[K, V](mapping: dict[K, V], key: K, value: V, max_size: int) -> None:
    """Insert `key` as the newest entry, and evict the oldest if `mapping` then exceeds `max_size` entries."""
    mapping.pop(key, None)
    mapping[key] = value
    if len(mapping) > max_size:
        del mapping[next(iter(mapping))]
