import numpy as np
import pytest
from PIL import ExifTags, Image

from lipbnn.data import extent, own
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

X = np.random.default_rng(0).integers(0, 256, (6, 3, 4, 2), np.uint8)
COLOUR = [Image.fromarray(image.transpose(1, 2, 0)) for image in X]
GREY = [Image.fromarray(image[0]) for image in X]
PLACES = ["train/car/0", "train/car/1", "train/train/0", "train/train/more/1", "Test/car/0", "Test/train/0"]


def put(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content) if isinstance(content, bytes) else content.save(path, **options)


def fill(root, images=COLOUR, suffix=".png", **options):
    for place, image in zip(PLACES, images, strict=True):
        put(root / f"{place}{suffix}", image, **options)
    return root


def images_of(root, **reading):
    dataset = own.load(root, Reading(**reading))
    assert own.survey(root, Reading(**reading)) == extent.Extent(4, 2, dataset.x_train.shape[1:])
    assert [*dataset.y_train, *dataset.y_test] == [0, 0, 1, 1, 0, 1]
    assert dataset.classes == ("car", "train")
    return np.concatenate([dataset.x_train, dataset.x_test])


@pytest.mark.parametrize(
    ("images", "suffix", "expected"),
    [
        (COLOUR, ".PNG", X),
        (COLOUR, ".bmp", X),
        (COLOUR, ".gif", X),
        ([image.convert("RGBA") for image in COLOUR], ".tiff", X),
        (GREY, ".pgm", X[:, :1]),
        ([image.convert("P") for image in GREY], ".png", X[:, :1]),
        ([GREY[0], *COLOUR[1:]], ".png", np.concatenate([X[:1, [0, 0, 0]], X[1:]])),
        ([Image.fromarray(image[0] % 9) for image in X], ".png", X[:, :1] % 9),
    ],
)
def test_images_are_the_same_however_they_are_saved(tmp_path, images, suffix, expected):
    assert np.array_equal(images_of(fill(tmp_path, images, suffix)), expected)


def test_sixteen_bits_need_a_range(tmp_path):
    fill(tmp_path, [Image.fromarray(image[0].astype(np.uint16) * 16) for image in X])
    with pytest.raises(LipbnnError, match="range is unclear"):
        images_of(tmp_path)
    assert np.array_equal(images_of(tmp_path, value_range=(0, 4080)), X[:, :1])


def test_photos_are_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    plain = images_of(fill(tmp_path / "plain", suffix=".jpg"))
    turned = images_of(fill(tmp_path / "turned", suffix=".jpg", exif=exif))
    assert np.array_equal(turned, np.rot90(plain, -1, (2, 3)))


@pytest.mark.parametrize("inside", [".", "train"])
def test_without_a_test_folder_the_classes_are_split_even_one_called_train(tmp_path, inside):
    for index, image in enumerate(COLOUR):
        put(tmp_path / inside / ("car", "train")[index % 2] / f"{index}.png", image)
    dataset = own.load(tmp_path, Reading(test_fraction=0.3, split_seed=4))
    assert (dataset.classes, sorted(dataset.y_test), dataset.split_seed) == (("car", "train"), [0, 1], 4)


def test_stray_files_change_nothing_but_moving_an_image_does(tmp_path):
    before = own.checksums(fill(tmp_path))
    strays = [
        ".DS_Store",
        "README.md",
        "__MACOSX/a/0.png",
        "train/.cache/0.png",
        "train/car/._0.png",
        "Test/car/Thumbs.db",
    ]
    for stray in strays:
        put(tmp_path / stray, b"stray")
    put(tmp_path / "val/car/0.png", COLOUR[0])
    assert own.checksums(tmp_path) == before
    assert np.array_equal(images_of(tmp_path), X)
    (tmp_path / "train/car/1.png").rename(tmp_path / "train/train/-.png")
    assert own.checksums(tmp_path) != before


@pytest.mark.parametrize(
    ("place", "content", "message"),
    [
        ("Test/car/big.png", Image.new("RGB", (5, 7)), r"mixed sizes: .*0.png is 4×2, but .*big.png is 7×5"),
        ("train/car/cut.png", b"\x89PNG", "cut.png cannot be read as an image"),
        ("train/car/clear.png", Image.new("RGBA", (2, 4)), "clear.png has transparent pixels"),
        ("train/car/deep.png", Image.new("I;16", (2, 4)), "only one has 8 bits"),
        ("train/car/photo.heic", b"", "photo.heic is no image of a known kind"),
        ("train/loose.png", COLOUR[0], "loose.png has no class"),
        ("train/bus/.keep", b"", "bus has no images"),
        ("Test/bus/0.png", COLOUR[0], "'bus' has test images but no training image"),
        ("extra/car/0.png", COLOUR[0], "what the folder 'extra' is for"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(tmp_path, place, content, message):
    put(fill(tmp_path) / place, content)
    with pytest.raises(LipbnnError, match=message):
        own.load(tmp_path, Reading())


def test_too_much_data_is_refused_before_an_image_is_decoded(tmp_path, monkeypatch):
    fill(tmp_path, [Image.new("P", (20, 20))] * 6)
    monkeypatch.setattr("lipbnn.data.extent.MAX_VALUES", 2000)
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda image: pytest.fail("decoded"))
    with pytest.raises(LipbnnError, match="more than the limit of 2,000"):
        own.load(tmp_path, Reading())
