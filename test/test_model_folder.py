import hashlib
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from ocular_ros.api import OcularError, evaluate, fit, load, save
from ocular_ros.installed import shipped_model
from ocular_ros.model.safe_pickle import load_plain
from support.synthetic import SETTINGS, transitions


@pytest.fixture
def folder():
    return Path(shutil.copytree(shipped_model(), "model"))


def _swap(folder, name, content):
    """Replace a file and its checksum, as someone who meant to would."""
    manifest, file = folder / "manifest.yaml", folder / name
    old, new = (hashlib.sha256(each).hexdigest() for each in (file.read_bytes(), content))
    manifest.write_text(manifest.read_text().replace(old, new))
    file.write_bytes(content)


@pytest.mark.parametrize("method", ["ocular-affine", "ocular-no-vision", "split"])
def test_a_model_survives_saving_twice(method):
    model, test = fit(transitions(2500, 0), SETTINGS, method), transitions(300, 1)
    save(model, "first")
    save(load("first"), "second")
    for ours, theirs in zip(
        evaluate(model, test).gaussians, evaluate(load("second"), test).gaussians, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    assert isinstance(
        pickle.loads(Path("first/tree.pkl").read_bytes())["tree"], DecisionTreeRegressor
    )


def test_only_force_replaces_a_model_and_other_files_stay(shipped, folder):
    (folder / "runs").mkdir()
    mine = [folder / name for name in ("notes.txt", "runs/one.bag", "report.html")]
    for file in mine:
        file.write_text("mine")
    inodes = [each.stat().st_ino for each in (folder, *mine)]
    with pytest.raises(OcularError, match="--force"):
        save(shipped.at(0.2), folder)
    save(shipped.at(0.2), folder, force=True)
    assert load(folder).settings.alpha == 0.2
    assert [file.read_text() for file in mine] == ["mine"] * 3
    assert [each.stat().st_ino for each in (folder, *mine)] == inodes
    assert list(Path().iterdir()) == [folder]


@pytest.fixture(scope="module")
def blind():
    return fit(transitions(2500, 0), SETTINGS, "split").at(0.2)


def test_a_file_goes_with_its_model_and_one_that_is_not_listed_stays(shipped, blind, folder):
    save(blind, folder, force=True)
    assert {file.name for file in folder.iterdir()} == {"manifest.yaml", "tree.pkl"}
    (folder / "encoder.onnx").write_text("mine")
    save(blind, folder, force=True)
    with pytest.raises(OcularError, match=r"encoder.onnx is not part of the model"):
        save(shipped, folder, force=True)
    assert (folder / "encoder.onnx").read_text() == "mine"


def test_force_replaces_a_damaged_model(shipped, folder):
    (folder / "tree.pkl").write_bytes(b"cut")
    save(shipped, folder, force=True)
    assert load(folder).method == shipped.method


def test_not_even_force_replaces_another_kind_of_folder(shipped):
    Path("photos").mkdir()
    Path("photos/one.jpg").touch()
    with pytest.raises(OcularError, match="not a model folder"):
        save(shipped, "photos", force=True)


@pytest.mark.parametrize("order", [("seeing", "blind"), ("blind", "seeing")])
def test_killing_a_save_at_any_file_operation_leaves_a_whole_model(shipped, blind, order):
    save(shipped, "seeing")
    save(blind, "blind")
    script = """
import os, sys
from ocular_ros.model.folder import load, save
old, new = map(load, sys.argv[1:])
seen = set()
for fatal in range(1, 500):
    save(old, "model", force=True)
    assert sorted(os.listdir("model")) == sorted(os.listdir(sys.argv[1]))
    if not (child := os.fork()):
        events = iter(range(1, 10**6))
        def count(event, _):
            if event.partition(".")[0] in ("open", "os") and next(events) == fatal:
                os._exit(9)
        sys.addaudithook(count)
        save(new, "model", force=True)
        os._exit(0)
    killed = os.waitpid(child, 0)[1]
    seen.add(load("model").settings.alpha)
    if not killed:
        break
print(fatal > 10, killed, sorted(seen))
"""
    result = subprocess.run([sys.executable, "-c", script, *order], capture_output=True, text=True)
    assert result.stdout.strip() == "True 0 [0.1, 0.2]", result.stderr


@pytest.mark.parametrize("name", ["manifest.yaml", "encoder.onnx", "tree.pkl"])
@pytest.mark.parametrize("damage", ["missing", "truncated", "foreign"])
def test_a_bad_file_is_named(folder, name, damage):
    file = folder / name
    if damage == "missing":
        file.unlink()
    elif damage == "truncated":
        file.write_bytes(file.read_bytes()[:200])
    else:
        _swap(folder, name, b"name: something else")
    with pytest.raises(OcularError, match=f"model/{name}"):
        load(folder)


def test_a_newer_format_is_refused(folder):
    manifest = folder / "manifest.yaml"
    manifest.write_text(manifest.read_text().replace("format_version: ", "format_version: 9"))
    with pytest.raises(OcularError, match=r"manifest.yaml.*format is 9.*upgrade"):
        load(folder)


class _Hostile:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    "payload", [_Hostile(), np.array([_Hostile()]), np.array([1], dtype=object)]
)
def test_a_hostile_pickle_runs_no_code(folder, payload):
    _swap(folder, "tree.pkl", pickle.dumps({"tree": payload}, 4))
    with pytest.raises(OcularError, match=r"tree.pkl.*not allowed"):
        load(folder)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("column", "value"),
    [("left_child", 0), ("right_child", 10**6), ("right_child", -1), ("feature", 999)],
)
def test_a_tree_that_would_loop_or_read_out_of_bounds_is_refused(folder, column, value):
    content = load_plain((folder / "tree.pkl").read_bytes())
    content["tree"]["tree_"]["nodes"][column][0] = value
    _swap(folder, "tree.pkl", pickle.dumps(content, 4))
    with pytest.raises(OcularError, match=r"tree.pkl"):
        load(folder)


@pytest.mark.parametrize("core", [b"numpy.core", b"numpy._core"])
def test_both_spellings_of_numpy_are_read(core):
    array = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    written = pickle.dumps([array, np.int64(3)], 3).replace(b"numpy._core", b"numpy.core")
    read = load_plain(written.replace(b"numpy.core", core))
    assert (read[0].tolist(), read[1]) == (array.tolist(), 3)


@given(st.data())
def test_a_mangled_pickle_raises_or_gives_plain_values(data):
    written = bytearray(pickle.dumps({"a": np.arange(4.0), "b": [np.float32(2)]}, 4))
    written[data.draw(st.integers(0, len(written) - 1))] = data.draw(st.integers(0, 255))
    try:
        read = load_plain(bytes(written))
    except Exception as error:
        read = error
    assert not isinstance(read, MemoryError)
    assert not isinstance(read, dict) or not any(
        getattr(v, "dtype", np.dtype(int)).hasobject for v in read.values()
    )


def test_classes_can_be_renamed_in_the_manifest_but_not_alike(folder):
    manifest = folder / "manifest.yaml"
    manifest.write_text(manifest.read_text().replace("asphalt", "Road") + "learning: false\n")
    model = load(folder)
    assert (model.settings.classes.names, model.is_learning) == (("road", "ice", "snow"), False)
    manifest.write_text(manifest.read_text().replace(" ice,", " road,"))
    with pytest.raises(OcularError, match=r"has road twice in classes\.names"):
        load(folder)
    manifest.write_text(manifest.read_text().replace("obstacles:", "obstacle:"))
    with pytest.raises(OcularError, match=r"manifest\.yaml .*did you mean classes\.obstacles\?"):
        load(folder)
