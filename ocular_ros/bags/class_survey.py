"""Proposes the classes of a bag's masks: their names, the obstacles, and what means unknown."""

from collections.abc import Mapping

from ocular_ros.bags.reader import Bag
from ocular_ros.bags.sightings import Sightings
from ocular_ros.messages import cdr
from ocular_ros.messages.clues import ClassClues
from ocular_ros.settings import ClassSettings

_MASKS_READ = 300


def read_clues(bag: Bag, topics: Mapping[str, str]) -> ClassClues:
    """From the label table, and from masks spread over the bag."""
    masks, labels = topics.get("semantic_segmentation", ""), topics.get("semantic_labels", "")
    clues = ClassClues(masks)
    for each in bag.messages([labels], cdr.INPUT_TYPES["semantic_labels"]):
        clues.add_labels(each.raw, each.typename)
    for number, each in enumerate(bag.messages([masks], cdr.INPUT_TYPES["semantic_segmentation"])):
        if not number % (bag.topics[masks].messages // _MASKS_READ + 1):
            clues.add_mask(each.raw, each.typename)
    return clues


def without_unknown(
    classes: ClassSettings, clues: ClassClues, sightings: Sightings, given: tuple[int, ...]
) -> ClassSettings:
    """Those of the guessed `classes` that are any, with the others' values as `unknown`."""
    if not classes.mask_values:
        return classes
    raised, own_body = (
        {name for name, flag in zip(sightings.names, flags, strict=True) if flag}
        for flags in (sightings.is_raised, sightings.is_own_body)
    )
    rows = list(zip(classes.names, classes.mask_values, strict=True))
    unknown = given or tuple(
        value
        for name, value in rows
        # 0 is often a wall, but 255 also marks the borders of one.
        if name in own_body or (clues.is_doubtful(value) and not (value == 0 and name in raised))
    )
    kept = [row for row, (_, value) in enumerate(rows) if value not in unknown]
    column = "ids" if classes.ids else "colors"
    fields = {name: [getattr(classes, name)[row] for row in kept] for name in ("names", column)}
    if unknown:
        # Another bag may well show the usual ones.
        usual = [each for each in classes.unknown_values if each not in classes.mask_values]
        fields["unknown"] = list(given) or sorted({*unknown, *usual})
    return ClassSettings.model_validate(fields) if kept else classes


def obstacles_among(classes: ClassSettings, sightings: Sightings) -> list[str]:
    """The classes that stand above the ground, and are not listed as passable."""
    return [
        name
        for name, is_raised in zip(sightings.names, sightings.is_raised, strict=True)
        if is_raised and name in classes.names and name not in classes.passable
    ]
