"""Merges the many ids of a general network into the few classes that its masks can tell apart."""

from collections.abc import Sequence
from pathlib import Path

from ocular_ros.bags.extract import read_bag
from ocular_ros.bags.reader import Bag
from ocular_ros.bags.sightings import Sightings
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.settings.classes import MAX_CLASSES, OTHER

_FEW = 8
"""So many classes are taken as they are listed: someone has most likely chosen them by hand."""
_SHOWN = 6


def merge_classes(bags: Sequence[Path | str], settings: Settings) -> Settings:
    """The settings to read and calibrate these bags with, if they list more than a few classes.

    Raises:
        OcularError: A bag is damaged.
    """
    if settings.terrain.source != "masks" or len(settings.classes.distinct) <= _FEW:
        return settings
    sightings = Sightings(settings)
    for path in bags:
        with Bag(Path(path)) as bag:
            read_bag(bag, sightings.settings, prepare=sightings.watch)
    return settings.model_copy(update={"classes": merged(settings.classes, sightings)})


def merged(classes: ClassSettings, sightings: Sightings) -> ClassSettings:
    """Names of one terrain take that of the commonest, and specks share one, within each role.

    If there are still too many, the names that were never seen, and then the rarest, join those.
    """
    names = classes.distinct
    if len(names) <= _FEW:
        return classes
    number_of = {name: number for number, name in enumerate(sightings.names)}
    numbers = [number_of[name] for name in names]
    counts = dict(zip(names, sightings.census.sum(axis=0)[numbers].tolist(), strict=True))
    groups = dict(zip(names, sightings.groups()[numbers].tolist(), strict=True))
    roles = {name: (name in classes.obstacles, name in classes.passable) for name in names}
    rest_of = {(True, False): f"{OTHER} obstacles", (False, True): f"{OTHER} passable"}
    rest = {name: _unused(rest_of.get(roles[name], OTHER), names) for name in names}
    leaders: dict[tuple[int, tuple[bool, bool]], str] = {}
    class_of = {}
    for name in (commonest := sorted(names, key=lambda each: -counts[each])):
        if groups[name] >= 0 and "=" not in name:
            class_of[name] = leaders.setdefault((groups[name], roles[name]), name)
        else:
            class_of[name] = rest[name] if counts[name] or len(names) > MAX_CLASSES else name
    for rarest in reversed(commonest):
        if len(set(class_of.values())) <= MAX_CLASSES:
            break
        class_of = {name: rest[name] if to == rarest else to for name, to in class_of.items()}
    members = list(class_of.values())
    entries = (f"{name}={class_of[name]}" for name in names if members.count(class_of[name]) > 1)
    return classes.merging(tuple(each for each in entries if len(set(each.rsplit("=", 1))) > 1))


def merges_in_words(classes: ClassSettings) -> list[str]:
    """A line for each class that stands for several names."""
    members: dict[str, list[str]] = {}
    for name, _, merged_into in (each.rpartition("=") for each in classes.merged):
        members.setdefault(merged_into, []).append(name)
    lines = []
    for name, others in members.items():
        more = f" and {len(others) - _SHOWN} more" if len(others) > _SHOWN else ""
        lines.append(f"{name} also stands for {', '.join(others[:_SHOWN])}{more}")
    return lines


def _unused(name: str, names: Sequence[str]) -> str:
    return _unused(name + "_", names) if name in names else name
