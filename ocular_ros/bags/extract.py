"""Bags to transitions: of the images, only footprints and a few thumbnails are kept."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from ocular_ros.bags.input_choice import InputChoice
from ocular_ros.bags.reader import Bag
from ocular_ros.errors import OcularError
from ocular_ros.messages.feed import Feed
from ocular_ros.model.provenance import marks_of
from ocular_ros.model.transitions import Transitions
from ocular_ros.settings import Settings
from ocular_ros.stream import Recorder, Stream
from ocular_ros.terrain.backbone import Backbone, backbone_for
from ocular_ros.terrain.photographs import Album, Photograph

Progress = Callable[[float], object]
"""Called with the share of one bag that was done since the last call."""

_MESSAGES_PER_UPDATE = 500
_BYTES_WORTH_WORKERS = 20_000_000
"""Less is read in the second that workers take to start."""


@dataclass(frozen=True)
class Extraction:
    """What one bag held."""

    path: Path
    topics: dict[str, str]
    transitions: Transitions
    photographs: list[Photograph] = field(default_factory=list, kw_only=True)
    dropped: Counter[str]
    foreign_labels: set[str]
    problems: list[str]
    """Missing inputs and faults. A bag that has any must not be calibrated on."""
    notes: list[str]
    """What a user should know, although the bag can be used."""


def read_bag(
    bag: Bag,
    settings: Settings,
    progress: Progress | None = None,
    prepare: Callable[[Stream], object] = lambda _: None,
) -> tuple[Extraction, Feed]:
    """Run an open bag through a stream, with whatever inputs it has; `prepare` sees that first."""
    recorder = Recorder(settings)
    feed = Feed(stream := Stream(settings, on_transition=recorder.add))
    prepare(stream)
    choice = InputChoice(bag, settings, feed.inputs, feed.optional)
    input_of = {topic: name for name, topic in choice.topics.items()}
    total = sum(bag.topics[topic].messages for topic in input_of)
    for count, message in enumerate(bag.messages(input_of), 1):
        feed.push(input_of[message.topic], message.typename, message.raw)
        if progress and count % _MESSAGES_PER_UPDATE == 0:
            progress(_MESSAGES_PER_UPDATE / total)
    problems = choice.problems + stream.faults.prevailing()
    if not problems and settings.terrain.has_camera and not stream.mapper.frames:
        problems.append(
            feed.mount_problem()
            or stream.pairer.clock_problem()
            or "no mask could be paired with a depth image, its labels and odometry"
        )
    passing = [*stream.faults.passing(), stream.pairer.clock_problem(), feed.mount_problem()]
    notes = [f"For part of {bag.path.name}, {each}." for each in passing if each and not problems]
    notes += [f"{each}; give a node the same under `topics`." for each in choice.reasons]
    foreign, dropped = stream.mapper.classes.foreign_labels, +stream.dropped
    found = Extraction(
        bag.path, choice.topics, recorder.result(), dropped, foreign, problems, notes
    )
    return found, feed


def extract(
    path: Path,
    settings: Settings,
    progress: Progress | None = None,
    backbone: Backbone | None = None,
) -> Extraction:
    """The transitions of one bag. A model's `backbone` takes the place of `terrain.weights`.

    Raises:
        OcularError: The bag is damaged, lacks an input or shows a fault; all are listed.
    """
    album, backbone = Album(), backbone or backbone_for(settings.terrain)

    def prepare(stream: Stream) -> None:
        stream.mapper.colour.backbone, stream.mapper.colour.album = backbone, album
        stream.mapper.terrain.finds_obstacles = backbone is not None

    with Bag(path) as bag:
        extraction, _ = read_bag(bag, settings, progress, prepare)
    if extraction.problems:
        raise OcularError("\n  - ".join([f"{path} cannot be used:", *extraction.problems]))
    return replace(extraction, photographs=album.photographs)


def extract_all(
    paths: Sequence[Path],
    settings: Settings,
    progress: Progress = lambda _: None,
    scheduler: str | None = None,
    backbone: Backbone | None = None,
) -> list[Extraction]:
    """Extract each bag, on all cores or on the Dask cluster at `scheduler`, in the order given.

    Raises:
        OcularError: As `extract`, or a bag, or a part of one, is there twice.
    """
    backbone = backbone or backbone_for(settings.terrain)
    extractions = list(_extract_each(paths, settings, progress, scheduler, backbone))
    marks = [set(marks_of(each.transitions).tolist()) - {0} for each in extractions]
    for (one, own), (other, theirs) in combinations(zip(paths, marks, strict=True), 2):
        # Two runs of a simulator may start alike, so a few shared rows prove nothing.
        if 2 * len(own & theirs) > min(len(own), len(theirs)):
            raise OcularError(f"{one} and {other} are one recording: give it once")
    return extractions


def _extract_each(
    paths: Sequence[Path],
    settings: Settings,
    progress: Progress,
    scheduler: str | None,
    backbone: Backbone | None,
) -> Iterator[Extraction]:
    files = (file for path in paths for file in (path, *path.glob("*")) if file.is_file())
    small = sum(file.stat().st_size for file in files) < _BYTES_WORTH_WORKERS
    if not scheduler and (len(paths) == 1 or small):
        yield from (extract(path, settings, progress, backbone) for path in paths)
        return
    import joblib

    with ExitStack() as stack:
        if scheduler:
            _join_cluster(scheduler, stack)
            stack.enter_context(joblib.parallel_config(backend="dask"))
        workers = -1 if scheduler else min(len(paths), joblib.cpu_count())
        jobs = (
            joblib.delayed(extract)(path.absolute(), settings, None, backbone) for path in paths
        )
        for extraction in joblib.Parallel(workers, batch_size=1, return_as="generator")(jobs):
            progress(1.0)
            yield extraction


def _join_cluster(scheduler: str, stack: ExitStack) -> None:
    try:
        from distributed import Client
    except ImportError as error:
        raise OcularError('--scheduler needs Dask: pip install "ocular_ros[cluster]"') from error
    try:
        stack.enter_context(Client(scheduler, timeout=10))
    except (OSError, ValueError) as error:
        raise OcularError(f"no Dask scheduler answers at {scheduler}: {error}") from error
