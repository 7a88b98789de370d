"""Join the values of several sources."""

from collections.abc import Iterable, Mapping

from pyjags_lite.formats.values import Values


def copy_item(source: Values, name: str, target: Values, new_name: str) -> None:
    target.refuse(new_name, source.unusable.get(name, ""))  # also forgets what the name held before
    if name in source.arrays:
        del target.unusable[new_name]
        target.arrays[new_name] = source.arrays[name]
    if name in source.labels:
        target.labels[new_name] = source.labels[name]
    if name in source.ordered:
        target.ordered.add(new_name)


def overlay(target: Values, source: Values) -> list[str]:
    """Add the source's items to the target, and return the names that they replace."""
    replaced = [name for name in source.names if name in target.arrays or name in target.unusable]
    for name in source.names:
        copy_item(source, name, target, name)
    target.rng |= source.rng
    return replaced


def merged(sources: Iterable[tuple[str, Values]], new_names: Mapping[str, str]) -> Values:
    """The items of all the titled sources. A name that two give differently is an error if it is used."""
    joined = Values()
    origins: dict[str, str] = {}
    for title, values in sources:
        for name in values.names:
            new_name, origin = new_names.get(name, name), f"{name} in {title}"
            if new_name not in origins:
                copy_item(values, name, joined, new_name)
            elif not _same(values, name, joined, new_name):
                joined.refuse(new_name, f"{origins[new_name]} and {origin} both give {new_name}\nRename or remove one.")
            origins.setdefault(new_name, origin)
        joined.rng |= values.rng
    return joined


def _same(one: Values, name: str, other: Values, other_name: str) -> bool:
    if name not in one.arrays or other_name not in other.arrays:
        return False
    first, second = one.arrays[name], other.arrays[other_name]
    same_labels = one.labels.get(name) == other.labels.get(other_name)
    return same_labels and first.shape == second.shape and first.tobytes() == second.tobytes()
