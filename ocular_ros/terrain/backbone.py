"""A pretrained network that turns a colour image into features of its patches.

It is the first stage of MobileNetV4-Conv-Small (Qin et al., 2024) with timm's ImageNet weights.
Each feature sees little more than its own patch, so a wall does not tint the ground before it.
The image is first divided by its local colour. Exposure, shadows and the tint of the light then
move only the last three features, by amounts that calibration can allow for.
"""

import math
from functools import cache
from pathlib import Path

import numpy as np

from ocular_ros.arrays import Array, Floats
from ocular_ros.errors import InstallError, OcularError
from ocular_ros.inference import OnnxModel
from ocular_ros.settings.robot import TerrainSettings

HUB_MODEL = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
BACKBONE_FILE, _WEIGHTS_FILE = "backbone.onnx", "model.safetensors"
PATCH = 8
"""Pixels along a side, in an image of `_PIXELS`."""
COLOURS = 3
"""The last features of a patch: the logs of brightness, red over blue, and green over both."""
FEATURES = 32 + COLOURS
_PIXELS = 320 * 240
_NORM_EPSILON = 1e-5
_LAYERS = (("conv_stem", "bn1"), *((f"blocks.0.{n}.conv", f"blocks.0.{n}.bn1") for n in (0, 1)))
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_GREY = 0.45
"""ImageNet's mean brightness, which the image is given once its colour has been divided out."""
_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
backbone (uint8[1, height, width, 3] image) => (float[1, rows, columns, features] patches) {
    planes = Transpose<perm = [0, 3, 1, 2]>(image)
    given = Cast<to = 1>(planes)
    pixels = Add(given, black)
    averaged = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(pixels)
    light = Resize<mode = "linear">(averaged, , patch)
    evened = Div(pixels, light)
    centred = Sub(evened, mean)
    x0 = Mul(centred, scale)
    y0 = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x0, weight0, bias0)
    x1 = Relu(y0)
    y1 = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x1, weight1, bias1)
    x2 = Relu(y1)
    y2 = Conv(x2, weight2, bias2)
    x3 = Relu(y2)
    texture = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x3)
    logs = Log(averaged)
    colour = Conv(logs, opponents)
    both = Concat<axis = 1>(texture, colour)
    patches = Transpose<perm = [0, 2, 3, 1]>(both)
}
"""


class Backbone(OnnxModel):
    """Maps an RGB image (height x width x 3, uint8) to rows x columns x FEATURES, float32."""

    def __call__(self, image: Array) -> Floats:
        """The patches cover the whole image, and are about as many whatever its size."""
        import cv2  # Slow to load, and masks do not need it.

        height, width = image.shape[:2]
        scale = math.sqrt(_PIXELS / (height * width)) / PATCH
        size = [max(round(side * scale), 1) * PATCH for side in (width, height)]
        resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return np.asarray(self.run(["patches"], image=resized[None])[0][0])

    def check(self) -> None:
        """Raise a ValueError unless it gives the features that a map can hold."""
        if (shape := self(np.zeros((3, 4, 3), np.uint8)).shape)[2:] != (FEATURES,):
            raise ValueError(f"it gives features of the shape {shape}")


def backbone_for(terrain: TerrainSettings) -> Backbone | None:
    """For `rgb`: from the folder that `weights` names, or from the model hub if that is empty.

    Raises:
        OcularError: The weights cannot be had, or are another network's.
    """
    if terrain.source != "rgb":
        return None
    if not (weights := terrain.weights):
        return _from_hub()
    folder = Path(weights).expanduser()
    files = [file for name in (BACKBONE_FILE, _WEIGHTS_FILE) if (file := folder / name).is_file()]
    if not files:
        raise OcularError(
            f"terrain.weights is {weights!r}, which is no folder with {_WEIGHTS_FILE} of "
            f"{HUB_MODEL}, nor that of a model with terrain.source rgb"
        )
    return _from_file(files[0])


@cache
def _from_hub() -> Backbone:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise _not_installed(error) from error
    try:
        file = hf_hub_download(HUB_MODEL, _WEIGHTS_FILE)
    except Exception as error:  # The client's errors depend on its version and its transport.
        raise OcularError(
            f"terrain.source is rgb, and {HUB_MODEL} cannot be fetched from the model hub "
            f"({error}): copy its {_WEIGHTS_FILE} into a folder, and name that in terrain.weights"
        ) from error
    return _from_file(Path(file))


def _from_file(file: Path) -> Backbone:
    try:
        backbone = Backbone(file.read_bytes() if file.name == BACKBONE_FILE else _converted(file))
        backbone.check()
    except InstallError:
        raise
    except Exception as error:  # Foreign bytes can fail in any way, and each way means the same.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise OcularError(f"{file} does not hold {HUB_MODEL}: {cause}") from error
    return backbone


def _converted(file: Path) -> bytes:
    """The ONNX network of timm's weights, with each batch norm folded into its convolution."""
    try:
        from onnx import numpy_helper, parser
        from safetensors.numpy import load_file
    except ImportError as error:
        raise _not_installed(error) from error
    stored, per_channel = load_file(file), (3, 1, 1)
    constants: dict[str, Array] = {
        "mean": np.reshape(_IMAGENET_MEAN, per_channel) / _GREY,
        "scale": _GREY / np.reshape(_IMAGENET_SPREAD, per_channel),
        "patch": np.array([1, 1, PATCH, PATCH]),
        "black": np.array(4.0),  # Below this, a pixel's colour is noise.
        "opponents": np.reshape([[1 / 3] * 3, [1, 0, -1], [-0.5, 1, -0.5]], (3, *per_channel)),
    }
    for number, (convolution, norm) in enumerate(_LAYERS):
        gain = stored[f"{norm}.weight"] / np.sqrt(stored[f"{norm}.running_var"] + _NORM_EPSILON)
        constants[f"weight{number}"] = stored[f"{convolution}.weight"] * gain[:, None, None, None]
        constants[f"bias{number}"] = stored[f"{norm}.bias"] - gain * stored[f"{norm}.running_mean"]
    model = parser.parse_model(_GRAPH)
    model.graph.initializer.extend(
        numpy_helper.from_array(values.astype(np.float32), name)
        for name, values in constants.items()
    )
    return bytes(model.SerializeToString())


def _not_installed(error: ImportError) -> InstallError:
    return InstallError(
        f'terrain.source rgb needs {error.name} for its weights: pip install "ocular_ros[train]"'
    )
