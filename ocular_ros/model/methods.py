"""OCULAR, its baselines and its ablations, as switches on one calibration procedure."""

from typing import Literal, NamedTuple

from ocular_ros.errors import OcularError


class Method(NamedTuple):
    """What a method's tree sees and what its leaves may change."""

    place: Literal["shaped latent", "plain latent", "position"] | None
    """What describes the ground, beside velocity and action."""
    partitions: bool = True
    calibrates: bool = True
    corrects: bool = False

    @property
    def sees(self) -> bool:
        """Whether it uses the camera, and so has an encoder and a fallback for unknown ground."""
        return self.place in ("shaped latent", "plain latent")


DEFAULT_METHOD = "ocular-affine"
METHODS = {
    "nocp": Method(None, partitions=False, calibrates=False),
    "split": Method(None, partitions=False),
    "lucca": Method("position"),
    "ocular-no-vision": Method(None),
    "ocular-plain-autoencoder": Method("plain latent"),
    "ocular-same-map": Method("shaped latent"),
    "ocular": Method("shaped latent"),
    "ocular-affine": Method("shaped latent", corrects=True),
}


def method_named(name: str) -> Method:
    """Look up a method, or raise an OcularError that lists them."""
    if name not in METHODS:
        raise OcularError(f"there is no method {name!r}: choose from {', '.join(METHODS)}")
    return METHODS[name]
