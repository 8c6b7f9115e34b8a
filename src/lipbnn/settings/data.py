"""Which images a run sees, and how a user's files are read."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lipbnn.settings.base import Count, Many, Natural, Settings, Text

DIGEST_LENGTH = 16


class Reading(Settings):
    """How a user's files become images. The built-in data sets ignore these."""

    test_fraction: float = Field(0.2, gt=0, lt=1)
    """Share of each class that is set aside for testing, if the files have no test part."""
    split_seed: Natural = 0
    """Seed of that split."""
    value_range: tuple[float, float] | None = None
    """The stored values that mean black and white. Needed when the files leave it unclear."""
    channels: Literal["first", "last"] | None = None
    """Where an array keeps its channels. Needed when its shape leaves it unclear."""
    image_shape: Many[Count] | None = None
    """Height and width, or channels, height and width, of the images in a CSV. By default, a grey square."""
    label_column: Text | None = None
    """The CSV column that holds the labels. By default, the one whose name leaves no doubt, such as `label`."""
    features: bool | None = None
    """`true` for a table of measurements, each scaled to [0, 1] by its training range. `false` for rows of pixels.
    Needed when a table is not plainly one of images."""
    class_level: Count | None = None
    """Which level of folders names the classes: 1 for `cat/batch1/`, 2 for `batch1/cat/`. Needed when either could."""
    many_classes: bool = False
    """`true` if labels that look like a quantity or an identifier are classes all the same."""
    random_split: bool = False
    """`true` to set a test part aside at random, although the files seem to hold a split of their own."""

    @model_validator(mode="after")
    def _no_pixels(self) -> Self:
        for key in ("value_range", "channels", "image_shape"):
            if self.features and getattr(self, key):
                raise ValueError(f"`{key}` is for pixels, and does not go with `features: true`. Remove one of them")
        return self


class DataSettings(Reading):
    train_size: Count | None = None
    """Number of training images. By default, all."""
    test_size: Count | None = None
    """Number of test images. By default, all. A smaller test set is a subset of a larger one."""
    validation_size: Natural = 0
    """Hold out this many training images and evaluate on them in place of the test set."""
    subset_seed: Natural = 0
    """Seed of the shuffle from which the subsets are taken. All runs with the same value see the same images."""


class Source(Settings):
    """A data set, identified by its content."""

    name: str
    """A built-in data set's name, or the name of a user's file or folder."""
    digest: str
    """Hash of the content and of the way it is read."""
    path: str | None = None
    """Where a user's data lies."""
    reading: Reading = Reading()
    test_only: bool = False
    """Only its test images are read, without labels. It can serve as outliers."""
    survey: str = Field("", exclude=True)
    """Hash of the notes on what is left out. They may change while the images stay the same."""
