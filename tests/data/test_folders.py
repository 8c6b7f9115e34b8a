import struct
import zlib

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
    assert own.survey(root, Reading(**reading)).extent == extent.Extent(4, 2, dataset.x_train.shape[1:])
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


def png_of_16_bits(image):
    """By the specification, since Pillow writes no such file."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", image.shape[2], image.shape[1], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image.transpose(1, 2, 0).astype(">u2")))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def test_colours_of_sixteen_bits_are_read_whole_or_said_to_be_cut(tmp_path):
    twelve = fill(tmp_path / "12", [png_of_16_bits(image.astype(int) * 16) for image in X])
    with pytest.raises(LipbnnError, match=r"range is unclear.*value_range"):
        own.survey(twelve, Reading())
    assert np.array_equal(images_of(twelve, value_range=(0, 4080)), X)
    sixteen = fill(tmp_path / "16", [png_of_16_bits(image.astype(int) * 257) for image in X])
    assert np.array_equal(images_of(sixteen), X)
    assert "of which 8 are used" in own.survey(sixteen, Reading()).notes[0]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_images_are_turned_upright(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    plain = images_of(fill(tmp_path / "plain", GREY, suffix))
    turned = images_of(fill(tmp_path / "turned", GREY, suffix, exif=exif))
    assert np.array_equal(turned, np.rot90(plain, turns, (2, 3)))


@pytest.mark.parametrize(
    ("train", "test", "note"),
    [
        ("seg_train", "seg_test", ""),
        ("seg_train/seg_train", "seg_test/seg_test", ""),
        ("Training Set", "leavesTest", ""),
        ("trainset", "testset", ""),
        ("trainimages", "testimages", ""),
        ("train", "val", "'val' is the test part"),
    ],
)
def test_the_parts_may_have_other_usual_names(tmp_path, train, test, note):
    for place, image in zip(PLACES, COLOUR, strict=True):
        part, _, rest = place.partition("/")
        put(tmp_path / (train if part == "train" else test) / f"{rest}.png", image)
    assert np.array_equal(images_of(tmp_path), X)
    assert [note in text for text in own.survey(tmp_path, Reading()).notes] == [True] * bool(note)


def lay_out(root, layout):
    """Three images in each folder. A place that ends in `_` starts their names, and one with a point is a file."""
    for place in layout.split():
        for index in range(3):
            if "." in place:
                put(root / place, b"")
            else:
                put(root / f"{place}{'/' * (place[-1] != '_')}{index}.png", COLOUR[index])
    return root


@pytest.mark.parametrize(
    ("layout", "answer", "classes"),
    [
        ("cat/train cat/test dog/train dog/test", {"random_split": True, "class_level": 1}, "cat dog"),
        ("cat cat/x/val dog", {"random_split": True}, "cat dog"),
        ("cat/train_ cat/test_ dog/train_ dog/test_", {"random_split": True}, "cat dog"),
        ("batch1/cat batch1/dog batch2/cat batch2/dog", {"class_level": 2}, "cat dog"),
        ("batch1/cat batch2/dog", {"class_level": 2}, "cat dog"),
        ("north/cat north/dog south/cat south/elk", {"class_level": 2}, "cat dog elk"),
        ("train/a/cat train/a/dog train/b/cat test/c/dog", {"class_level": 2}, "cat dog"),
        ("cars/new cars/old vans/new vans/old", {"class_level": 1}, "cars vans"),
        ("trainval/ash trainval/oak test/ash test/oak", {"class_level": 1}, "test trainval"),
        ("learn/ash holdout/oak", {"class_level": 1}, "holdout learn"),
        ("cat dog test", {"class_level": 1}, "cat dog test"),
        ("cat dog unlabeled", {"class_level": 1}, "cat dog unlabeled"),
        ("train/images train/masks test/images test/masks", {"class_level": 1}, "images masks"),
        ("north/cat north/dog south/Cat south/Dog", {"class_level": 1}, "north south"),
        ("lab/cat lab/dog field/cats field/dogs", {"class_level": 1}, "field lab"),
        ("lab/puppy lab/elk field/puppies field/owl", {"class_level": 1}, "field lab"),
        ("lab/red_fox lab/elk field/Red-Foxes field/owl", {"class_level": 1}, "field lab"),
        ("cat dog more/cat", {"class_level": 1}, "cat dog more"),
        ("bus test_tube train", {"class_level": 1}, "bus test_tube train"),
        ("a b labels.csv", {"class_level": 1}, "a b"),
    ],
)
def test_an_ambiguous_layout_is_refused_with_the_key_that_settles_it(tmp_path, layout, answer, classes):
    with pytest.raises(LipbnnError, match=f"`{next(iter(answer))}: "):
        own.survey(lay_out(tmp_path, layout), Reading())
    assert own.load(tmp_path, Reading(**answer)).classes == tuple(classes.split())


@pytest.mark.parametrize(
    ("layout", "classes"),
    [
        ("cat/persian cat/siamese dog/pug", "cat dog"),
        ("n01/images n02/images", "n01 n02"),
        ("cat/photo cat/photos dog/pug", "cat dog"),
        ("cat/1_12 cat/Jan cat/HER2- dog/11_2 dog/Jane dog/HER2+", "cat dog"),
        ("cat/batch1 cat/e dog/batch2 dog/s", "cat dog"),
        ("cat_images dog_images labels.txt", "cat_images dog_images"),
        ("train/test_tube train/valid test/test_tube test/valid train.csv", "test_tube valid"),
    ],
)
def test_a_plain_layout_needs_no_key(tmp_path, layout, classes):
    assert own.load(lay_out(tmp_path, layout), Reading()).classes == tuple(classes.split())


def test_a_link_that_leads_back_does_not_hide_the_tables_beside_it(tmp_path):
    for part in ("train", "test"):
        (tmp_path / f"{part}.csv").write_text("label,pixel1,pixel2,pixel3,pixel4\n" + "0,0,0,0,255\n1,255,0,0,0\n" * 3)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "data").symlink_to("..")
    assert own.load(tmp_path, Reading(features=False)).y_test.tolist() == [0, 1] * 3


def test_only_an_answer_that_changes_the_labels_changes_the_digest(tmp_path):
    lay_out(tmp_path, "cat/persian cat/siamese dog/pug")
    answers = [{}, {"class_level": 1, "random_split": True, "many_classes": True}, {"class_level": 2}]
    plain, confirmed, other = (own.survey(tmp_path, Reading(**answer)).digest for answer in answers)
    assert plain == confirmed != other


def test_a_folder_around_the_data_is_not_taken_for_a_class(tmp_path):
    fill(tmp_path / "archive")
    with pytest.raises(LipbnnError, match=r"Name .*archive as the data set"):
        own.survey(tmp_path, Reading())


def test_an_image_needs_no_suffix(tmp_path):
    (fill(tmp_path) / "train/car/0.png").rename(tmp_path / "train/car/0")
    assert np.array_equal(images_of(tmp_path), X)


def test_a_link_that_leads_in_a_circle_is_named(tmp_path):
    (fill(tmp_path) / "train/car/again").symlink_to(tmp_path / "train/car")
    with pytest.raises(LipbnnError, match="again is a link"):
        own.survey(tmp_path, Reading())


@pytest.mark.parametrize("inside", [".", "train"])
def test_without_a_test_folder_the_classes_are_split_even_one_called_train(tmp_path, inside):
    for index, image in enumerate(COLOUR):
        put(tmp_path / inside / ("car", "train")[index % 2] / f"{index}.png", image)
    dataset = own.load(tmp_path, Reading(test_fraction=0.3, split_seed=4))
    assert (dataset.classes, sorted(dataset.y_test), dataset.split_seed) == (("car", "train"), [0, 1], 4)


def test_stray_files_are_named_and_leave_the_digest_alone_unlike_a_moved_image(tmp_path):
    before = own.survey(fill(tmp_path), Reading()).digest
    strays = [
        ".DS_Store",
        "README.md",
        "__MACOSX/a/0.png",
        "train/.cache/0.png",
        "train/car/._0.png",
        "Test/car/Thumbs.db",
        "Test/car/0.png:Zone.Identifier",
        "Test/car/sizes.xlsx",
        "Test/car/LICENSE",
    ]
    for stray in strays:
        put(tmp_path / stray, b"stray")
    put(tmp_path / "val/car/0.png", COLOUR[0])
    assert own.survey(tmp_path, Reading()).digest == before
    assert np.array_equal(images_of(tmp_path), X)
    assert own.survey(tmp_path, Reading()).notes == (
        "These files and folders are left out: README.md, Test/car/LICENSE, Test/car/sizes.xlsx, train/.cache/, val/.",
    )
    (tmp_path / "train/car/1.png").rename(tmp_path / "train/train/-.png")
    assert own.survey(tmp_path, Reading()).digest != before


@pytest.mark.parametrize(
    ("place", "content", "message"),
    [
        ("Test/car/big.png", Image.new("RGB", (5, 7)), r"mixed sizes: .*0.png is 4×2, but .*big.png is 7×5"),
        ("train/car/cut.png", b"\x89PNG", "cut.png cannot be read as an image"),
        ("train/car/clear.png", Image.new("RGBA", (2, 4)), "clear.png has transparent pixels"),
        ("train/car/deep.png", Image.new("I;16", (2, 4)), "only one has 8 bits"),
        ("train/car/photo.heic", b"", "photo.heic cannot be read as an image"),
        ("train/loose.png", COLOUR[0], "loose.png has no class"),
        ("train/bus/.keep", b"", "bus has no images"),
        ("Test/bus/0.png", COLOUR[0], "'bus' has test images but no training image"),
        ("test_old/car/0.png", COLOUR[0], "what the folder 'test_old' is for"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(tmp_path, place, content, message):
    put(fill(tmp_path) / place, content)
    with pytest.raises(LipbnnError, match=message):
        own.load(tmp_path, Reading())


def test_too_much_data_is_refused_before_an_image_is_decoded(tmp_path, monkeypatch):
    fill(tmp_path, [Image.new("P", (20, 20))] * 6)
    monkeypatch.setattr("lipbnn.settings.limits.PIXEL_VALUES", 2000)
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda image: pytest.fail("decoded"))
    with pytest.raises(LipbnnError, match="more than the limit of 2,000"):
        own.load(tmp_path, Reading())
