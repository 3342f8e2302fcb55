"""The terrain classes, and how a mask shows them. An empty list means "not given"."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field, StringConstraints, model_validator

from ocular_ros.settings.group import Group

MAX_NAMES = 256
MAX_CLASSES = 32
"""That a map and a model can hold. Calibration merges any more names than these."""
OTHER = "other"
"""The class into which it merges the ids that were only ever specks."""

MaskValue = Annotated[int, Field(ge=-(2**31), lt=2**32)]
ClassName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]
Alias = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[^=]+=[^=]+$")]
Colour = Annotated[str, StringConstraints(to_lower=True, pattern=r"^#?[0-9a-fA-F]{6}$")]


class ClassSettings(Group):
    """Terrain classes and how to recognise them in a mask."""

    names: tuple[ClassName, ...] = Field(
        default=(),
        description="Class names, in any letter case. Repeat one to give it several ids.",
    )
    ids: tuple[MaskValue, ...] = Field(
        default=(), description="Mask value of each name; omit when a label table is published."
    )
    colors: tuple[Colour, ...] = Field(
        default=(),
        description="Palette colour of each name, as quoted '#rrggbb', for colour masks.",
    )
    unknown: tuple[MaskValue, ...] = Field(
        default=(),
        description="Mask values that say nothing of the ground, unless a class has them; "
        "if empty, 0 and 255, or black in a palette.",
    )
    aliases: tuple[Alias, ...] = Field(
        default=(), description="Label-table entries read as another class, each as 'label=class'."
    )
    obstacles: tuple[ClassName, ...] = Field(
        default=(), description="Classes the robot must not touch, even where they lie flat."
    )
    passable: tuple[ClassName, ...] = Field(
        default=(),
        description="Classes that are no obstacle although they are raised, such as tall grass.",
    )
    merged: tuple[Annotated[str, StringConstraints(pattern="=")], ...] = Field(
        default=(),
        description="Written by calibration into its model: the names that it merged, each as "
        "'name=class'.",
    )

    @property
    def distinct(self) -> tuple[str, ...]:
        """Each class once; class i has the code i + 1 in maps and footprints."""
        return tuple(dict.fromkeys(self.names))

    @property
    def mask_values(self) -> tuple[int, ...]:
        """The id of each name, or its colour as 0xRRGGBB; empty if a label table gives them."""
        return self.ids or tuple(int(colour.lstrip("#"), 16) for colour in self.colors)

    @property
    def class_of_alias(self) -> dict[str, str]:
        """The class that each aliased label stands for."""
        return _pairs((*self.merged, *self.aliases))

    @property
    def unknown_values(self) -> tuple[int, ...]:
        """`unknown`, or its default."""
        return self.unknown or ((0,) if self.colors else (0, 255))

    def merging(self, entries: tuple[str, ...]) -> "ClassSettings":
        """With the first name of each 'name=class' replaced by the second, in all its roles."""
        if not entries:
            return self
        class_of = _pairs(entries)

        def renamed(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(class_of.get(name, name) for name in names)

        aliases = _pairs(self.aliases)
        return self.model_copy(
            update={
                "names": renamed(self.names),
                "obstacles": tuple(dict.fromkeys(renamed(self.obstacles))),
                "passable": tuple(dict.fromkeys(renamed(self.passable))),
                "aliases": tuple(map("{}={}".format, aliases, renamed(aliases.values()))),
                "merged": entries,
            }
        )

    def followed_by(
        self, names: tuple[str, ...], source: "ClassSettings | None" = None
    ) -> "ClassSettings":
        """With those of `names` that are new, at the end so that no code changes, as far as fit.

        Their ids or colours come from `source`. Without one, these classes lose theirs too.
        """
        known, values = {*self.names, *_pairs(self.merged)}, source.mask_values if source else ()
        rows = [
            row
            for row, name in enumerate(names)
            if name not in known and not (values and values[row] in self.mask_values)
        ]
        room = MAX_CLASSES - len(self.distinct)
        fitting = list(dict.fromkeys(names[row] for row in rows))[:room]
        if not (rows := [row for row in rows if names[row] in fitting]):
            return self
        more = {"names": (*self.names, *(names[row] for row in rows)), "ids": (), "colors": ()}
        if source and values:
            column = "ids" if source.ids else "colors"
            more[column] = (*getattr(self, column), *(getattr(source, column)[n] for n in rows))
        return self.model_copy(update=more)

    @model_validator(mode="after")
    def _consistent(self) -> "ClassSettings":
        if self.ids and self.colors:
            raise ValueError("give classes.ids or classes.colors, not both")
        if len(self.distinct) > MAX_NAMES:
            raise ValueError(f"classes.names is limited to {MAX_NAMES} classes")
        values = self.mask_values
        setting = "classes.ids" if self.ids else "classes.colors"
        if len(set(values)) != len(values):
            raise ValueError(f"{setting} lists a value twice")
        if both := sorted(set(self.obstacles) & set(self.passable)):
            raise ValueError(f"{both} cannot be in both classes.obstacles and classes.passable")
        if not self.names:  # The model folder supplies them, and this check then runs again.
            return self
        if values and len(values) != len(self.names):
            raise ValueError(f"{setting} has {len(values)} values for {len(self.names)} names")
        for setting, used in (
            ("obstacles", self.obstacles),
            ("passable", self.passable),
            ("aliases", self.class_of_alias.values()),
        ):
            if strangers := sorted(set(used) - set(self.names)):
                raise ValueError(f"classes.{setting} names {strangers}, not in classes.names")
        return self


def _pairs(entries: Iterable[str]) -> dict[str, str]:
    return {
        left.strip(): right.strip() for left, right in (each.rsplit("=", 1) for each in entries)
    }
