"""Folders of pictures, IDX files and arrays of images, as people save them."""

import gzip
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tinygrad_nu.tools.data.datasets import Dataset
from tinygrad_nu.tools.data.examples import Form, Layout

Image = pytest.importorskip("PIL.Image")

GREY = (np.arange(24, dtype=np.uint8) * 11).reshape(4, 6)
RGB = np.stack([GREY, 255 - GREY, GREY // 2], -1)
STACK = np.arange(4 * 3 * 5 * 6).reshape(4, 3, 5, 6) % 251
LABELS = np.array([1, 0, 2, 1])


def encoded(image, kind="PNG", **options):
    data = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(data, kind, **options)
    return data.getvalue()


def tagged(image, orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(np.ascontiguousarray(image), kind, exif=exif, quality=100 if kind == "JPEG" else None)


@pytest.fixture
def folder(tmp_path):
    def write(files):
        """A dict of paths to their bytes, or paths that each get a picture."""
        files = dict.fromkeys(files.split(), encoded(GREY)) if isinstance(files, str) else files
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return tmp_path

    return write


def read(path, channels=0, **layout):
    return Dataset(path, Layout(**layout), channels).for_training()


WHITE_CORNER = np.where((GREY == 0)[..., None], 255, RGB)
SAVED = {  # a file's bytes, and what a viewer shows
    "grey": (encoded(GREY), GREY),
    "bits": (encoded(GREY > 99), 255 * (GREY > 99)),
    "palette": (encoded(Image.fromarray(RGB).quantize(32)), RGB),
    "alpha": (encoded(np.dstack([RGB, np.uint8(255) * (GREY > 0)])), WHITE_CORNER),
    "ink in alpha": (encoded(np.dstack([0 * GREY, GREY])), 255 - GREY),
    "clear colour": (encoded(RGB, transparency=(0, 255, 0)), WHITE_CORNER),
    "16 bits": (encoded(GREY.astype(np.uint16) * 257), GREY),
    "12 bits in 16": (encoded(GREY.astype(np.uint16) * 16, "TIFF"), GREY * (16 / 257)),
    "cmyk": (encoded(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=100), RGB),
    "bmp": (encoded(RGB, "BMP"), RGB),
    "larger": (encoded(np.full((40, 9), 77, np.uint8)), np.full((4, 6), 77)),
    "turned jpeg": (tagged(np.rot90(GREY), 6, "JPEG"), GREY),
    "turned png": (tagged(np.rot90(GREY, -1), 8, "PNG"), GREY),
    "turned tiff": (tagged(np.rot90(GREY), 6, "TIFF"), GREY),
    "mirrored": (tagged(GREY[:, ::-1], 2, "PNG"), GREY),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_picture_is_read_as_a_viewer_shows_it(folder, name):
    content, shown = SAVED[name]
    x = read(folder({"a/1.png": content, "b/1.png": encoded(RGB), "b/2.png": encoded(RGB)})).samples
    expected = np.broadcast_to(np.atleast_3d(shown), RGB.shape)
    assert_allclose(np.moveaxis(x[0], 0, -1), expected, atol=2 if name in ("cmyk", "turned jpeg") else 1e-4)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_the_size_is_the_upright_one_and_at_most_64(folder, kind):
    photo = tagged(np.zeros((200, 100, 3), np.uint8), 6, kind)
    path = folder({"a/1.jpg": photo, "b/1.jpg": photo})
    assert read(path).samples.shape == (2, 1, 32, 64)
    assert read(path, 3, size=(5, 7)).samples.shape == (2, 3, 5, 7)


def test_a_model_of_grey_arrays_gets_pictures_in_its_own_form(folder, capsys):
    form = Form((1, 4, 6), pixels=(0, 16), brightness=(1, 3))
    [x] = Dataset(folder({"1.png": encoded(RGB)}) / "1.png", Layout()).for_model(form).samples
    assert_allclose(x[0], np.asarray(Image.fromarray(RGB).convert("L")) / 255 * 16, atol=0.04)
    assert "brighter than any image" in capsys.readouterr().err


UNITS = {
    "bytes": lambda x: x,
    "floats to 255": lambda x: x * 1.0,
    "0 to 1": lambda x: x / 255,
    "-1 to 1": lambda x: x / 127.5 - 1,
    "centred": lambda x: x / 255 - 0.5,
    "16 bits": lambda x: x.astype(np.uint16) * 257,
}


@pytest.mark.parametrize("trained", UNITS)
def test_new_images_get_the_units_of_training_data_that_is_never_black_or_white(folder, trained):
    dull = 40 + RGB[None] // 2
    path = folder({"new.png": encoded(dull[0])})
    np.savez(path / "a.npz", x=UNITS[trained](dull), y=[0])
    np.save(path / "bytes.npy", dull)
    examples = read(path / "a.npz", channels_last=True)
    for name in ("new.png", "bytes.npy", "a.npz"):
        new = Dataset(path / name, Layout()).for_model(examples.form)
        assert_allclose(new.samples, examples.samples, atol=1e-6)
    back = Dataset(path / "a.npz", Layout()).for_model(Form((3, 4, 6), pixels=(0, 255), brightness=(90, 99)))
    assert_allclose(back.samples, np.moveaxis(dull, -1, 1), atol=1e-4)


@pytest.mark.parametrize(
    ("pixels", "brightness", "x"), [((-1, 1), (-0.5, 0), GREY / 255), ((0, 20), (1, 5), 70 * (GREY == 0))]
)
def test_a_bright_array_or_a_hot_pixel_is_not_rescaled(tmp_path, pixels, brightness, x):
    np.save(tmp_path / "a.npy", x[None])
    new = Dataset(tmp_path / "a.npy", Layout()).for_model(
        Form((1, 4, 6), pixels=pixels, brightness=brightness)
    )
    assert_allclose(new.samples[0, 0], x, rtol=1e-6)


@pytest.mark.parametrize("other", ["grey", "12 bits in 16"])
def test_12_bits_get_a_note_only_beside_another_scale(folder, capsys, other):
    read(folder({"a/1.tif": SAVED["12 bits in 16"][0], "b/1.tif": SAVED[other][0]}))
    assert ("1.tif: only 12" in capsys.readouterr().err) == (other == "grey")


def test_strays_are_left_out(folder, capsys):
    litter = ".DS_Store a/Thumbs.db a/._1.png __MACOSX/a/1.png a/.ipynb_checkpoints/1-checkpoint.png"
    folder(f"{litter} a/1.png a/no_suffix b/2.PNG b/3.png cover.png")
    examples = read(folder({"a/notes.txt": b"BMW, P1", "empty/notes.md": b""}))
    assert examples.labels == ["a", "a", "b", "b"]
    said = capsys.readouterr().err
    assert all(name in said for name in ("notes.txt", "cover.png", "no images in 'empty'"))


def test_every_faulty_picture_is_named(folder, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    noise = np.random.default_rng(0).integers(256, size=(30, 30), dtype=np.uint8)
    faulty = {
        "cut.jpg": encoded(noise, "JPEG")[:-200],
        "cut.png": encoded(noise)[:-200],
        "empty.png": b"",
        "page.jpg": b"<html>",
        "phone.heic": b"\0\0\0\x18ftypheic",
        "large.png": encoded(np.zeros((40, 40), np.uint8)),
        "huge.png": encoded(np.zeros((90, 90), np.uint8)),
        "floats.tif": encoded(GREY.astype(np.float32), "TIFF"),
        "chalk.png": encoded(np.dstack([0 * GREY + 255, GREY])),
    }
    folder("a/good.png")
    with pytest.raises(ValueError, match=r"large\.png is too large") as refusal:
        read(folder({f"b/{name}": content for name, content in faulty.items()}))
    assert [name for name in [*faulty, "good.png"] if name in str(refusal.value)] == list(faulty)


@pytest.mark.parametrize(
    ("files", "label", "training", "test"),
    [
        ("pets/pets/cat/1.png pets/pets/dog/1.png", None, "cat dog", None),
        ("train/a/1.png train/b/1.png test/b/1.png val/a/1.png", None, "a b", "b"),
        ("x/Training/a/1.png x/Training/b/1.png x/valid/a/1.png x/test/1.png", None, "a b", "a"),
        (
            "seg_train/seg_train/a/1.png seg_train/seg_train/b/1.png seg_test/seg_test/b/1.png",
            None,
            "a b",
            "b",
        ),
        ("train/a/1.png train/b/1.png test/unknown/1.png", None, "a b", None),
        ("car/1.png train/1.png", None, "car train", None),
        ("train/car/1.png train/train/1.png test/train/1.png", None, "car train", "train"),
        ("cat/2023/1.png dog/2024/1.png", "1", "cat dog", None),
        ("monday/cat/1.png sunday/dog/1.png", "last", "cat dog", None),
    ],
)
def test_classes_and_splits(folder, files, label, training, test):
    data = Dataset(folder(files), Layout(label))
    examples = data.for_training()
    tested = data.own_test(examples)
    assert (examples.labels, tested and tested.labels) == (training.split(), test and [test])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("cat/2023/1.png dog/1.png", "--label 1"),
        ("cat.1.png dog.1.png", "not in a folder that names its class"),
        ("train/cat.1.png test/1.png", "not in a folder that names its class"),
        ("train/a/1.png train_extra/a/1.png", "--test"),
        (".hidden/1.png", "holds no images"),
        ("a/train-images-idx3-ubyte b/train-images-idx3-ubyte", "several data sets"),
    ],
)
def test_an_unclear_folder_is_refused(folder, files, message):
    with pytest.raises(ValueError, match=message):
        read(folder(files))


def test_splits_that_lie_deeper_are_not_mixed_in_silence(folder, capsys):
    read(folder("cover.png x/train/a/1.png x/train/b/1.png x/test/a/1.png"), label="last")
    assert "training on 'test', 'train' alike" in capsys.readouterr().err


def idx(array, code=8, dtype="u1"):
    return (
        bytes([0, 0, code, array.ndim])
        + np.array(array.shape, ">u4").tobytes()
        + array.astype(dtype).tobytes()
    )


@pytest.mark.parametrize(
    ("images", "labels", "content"),
    [
        ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte", gzip.compress(idx(STACK[:, 0]))),
        ("train-images.idx3-ubyte", "train-labels-idx1-ubyte.gz", idx(STACK[:, 0])),
        ("my_images.idx", "my_labels.idx", idx(STACK[:, 0], 13, ">f4")),
    ],
    ids=["packed", "dotted", "floats"],
)
def test_idx(folder, images, labels, content):
    path = folder({images: content, labels: idx(LABELS)})
    for examples in (read(path), read(path / images)):
        assert_array_equal(examples.samples, STACK[:, :1])
        assert examples.labels == ["1", "0", "2", "1"]


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (idx(STACK[:, 0])[:-1], idx(LABELS), "promises an array"),
        (gzip.compress(idx(STACK[:, 0]))[:-9], idx(LABELS), "is damaged"),
        (b"<html>not found", idx(LABELS), "does not begin like one"),
        (idx(STACK[:, 0]), idx(LABELS[:3]), "4 examples but 3 labels"),
        (idx(STACK[:, 0]), None, "no labels beside it"),
        (idx(LABELS), idx(LABELS), "Name the file of images"),
    ],
    ids=["cut", "cut archive", "web page", "lengths", "no labels", "labels"],
)
def test_faulty_idx(folder, images, labels, message):
    with pytest.raises(ValueError, match=message):
        read(folder({"images.idx": images} | ({"labels.idx": labels} if labels else {})))


def test_emnist_is_turned_upright(folder):
    files = {"images-idx3": idx(STACK[:, 0].swapaxes(1, 2)), "labels-idx1": idx(LABELS)}
    path = folder({f"emnist-digits-train-{name}-ubyte": content for name, content in files.items()})
    assert_array_equal(read(path).samples, STACK[:, :1])


LAST = np.moveaxis(STACK, 1, -1)


@pytest.mark.parametrize(
    ("x", "y", "said", "expected"),
    [
        (STACK, LABELS, {}, STACK),
        (LAST, LABELS[:, None], {}, STACK),
        (LAST, np.eye(3)[LABELS], {}, STACK),
        (LAST[:, :4], LABELS, {"channels_last": True}, STACK[:, :, :4]),
        (LAST[:, :4], LABELS, {"channels": 3}, STACK[:, :, :4]),
        (STACK[:, 0], LABELS, {"images": True}, STACK[:, :1]),
        (STACK[:, 0], LABELS, {}, STACK[:, 0]),
        (LAST.reshape(4, -1), LABELS, {"size": (5, 6), "channels": 3, "channels_last": True}, STACK),
        (STACK[:, 0, :, :5].reshape(4, -1), LABELS, {"images": True}, STACK[:, :1, :, :5]),
    ],
)
def test_arrays(tmp_path, capsys, x, y, said, expected):
    np.savez(path := tmp_path / "a.npz", x=x, y=y)
    examples = read(path, **said)
    assert_array_equal(examples.samples, expected)
    assert examples.labels == ["1", "0", "2", "1"]
    assert ("add --images" in capsys.readouterr().err) == (expected.ndim == 3)
    layout = Layout(channels_last=said.get("channels_last"))
    assert_array_equal(Dataset(path, layout).for_model(examples.form).samples, expected)


@pytest.mark.parametrize(
    ("x", "y", "said", "message"),
    [
        (LAST[:, :4], LABELS, {}, "--channels-first or --channels-last"),
        (STACK.reshape(4, -1), LABELS, {"size": (5, 6), "channels": 3}, "Add --channels-first"),
        (STACK.reshape(4, -1), LABELS, {"images": True}, "--size ROWSxCOLUMNS"),
        (STACK, np.ones((4, 2)), {}, "not one-hot"),
        (STACK, LABELS, {"images": False}, "Leave --signals out"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, x, y, said, message):
    np.savez(tmp_path / "a.npz", x=x, y=y)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.npz", **said)


@pytest.mark.parametrize(
    ("x", "said"), [(LAST[:, 0], {}), (LAST[:, 0].reshape(4, -1), {"images": False, "channels": 3})]
)
def test_signals_with_their_channels_last(tmp_path, x, said):
    np.savez(path := tmp_path / "a.npz", x=x, y=LABELS)
    examples = read(path, channels_last=True, **said)
    new = Dataset(path, Layout(channels_last=True)).for_model(examples.form)
    assert_array_equal([examples.samples, new.samples], [STACK[:, :, 0]] * 2)


@pytest.mark.parametrize(
    "arrays",
    [
        {"ids": np.arange(4), "x": STACK, "y": LABELS, "class_names": list("abc"), "version": 2},
        {"x_train": STACK, "y_train": LABELS, "x_test": STACK, "y_test": LABELS, "classes": list("abc")},
    ],
)
def test_other_arrays_are_skipped(tmp_path, capsys, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    assert read(tmp_path / "a.npz").labels == ["1", "0", "2", "1"]
    assert "skipping" in capsys.readouterr().err


def test_examples_never_get_the_labels_of_another_split(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=STACK, y_test=LABELS)
    with pytest.raises(ValueError, match="holds 'x_train"):
        read(tmp_path / "a.npz")


def test_one_hot_labels_need_no_name(tmp_path):
    np.savez(tmp_path / "a.npz", STACK, np.eye(3)[LABELS])
    assert read(tmp_path / "a.npz").labels == ["1", "0", "2", "1"]


def test_one_colour_image_is_not_taken_for_several_grey_ones(tmp_path):
    for image in (LAST[0], STACK[0]):
        np.savez(tmp_path / "a.npz", image)
        with pytest.raises(ValueError, match=r"the model takes images of \(3, 5, 6\)"):
            Dataset(tmp_path / "a.npz", Layout()).for_model(Form((3, 5, 6)))


@pytest.mark.parametrize(
    "names", ["x_train y_train x_test y_test", "train_images train_labels val_images val_labels"]
)
def test_an_archive_with_splits(tmp_path, names):
    x = STACK[:, 0].astype(np.uint8)
    np.savez(tmp_path / "a.npz", **dict(zip(names.split(), [x[:3], LABELS[:3], x[3:], LABELS[3:]])))
    data = Dataset(tmp_path / "a.npz", Layout())
    examples = data.for_training()
    assert_array_equal(examples.samples, x[:3, None])
    for test in (data.own_test(examples), data.for_model(examples.form)):
        assert_array_equal(test.samples, x[3:, None])
