"""Which images a run sees, and how a user's files are read."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lipbnn.settings.base import Count, Many, Natural, Settings, Text

DIGEST_LENGTH = 16


class Reading(Settings):
    """How a user's files become images. The built-in data sets ignore these."""

    test_fraction: float = Field(0.2, gt=0, lt=1)
    """Share of each class that is set aside, if the files have no test part."""
    split_seed: Natural = 0
    """Seed of that split."""
    value_range: tuple[float, float] | None = None
    """The stored values of black and white."""
    channels: Literal["first", "last"] | None = None
    """Whether an array has them `first` or `last`."""
    image_shape: Many[Count] | None = None
    """Of a CSV's images: [channels,] height, width. By default, a grey square."""
    label_column: Text | None = None
    """A CSV's column of labels. By default, found by name."""
    features: bool | None = None
    """`true` for a table of measurements, `false` for rows of pixels."""
    class_level: Count | None = None
    """Which folder names the class: 1 for `cat/batch1/`, 2 for `batch1/cat/`."""
    many_classes: bool = False
    """Accept labels that look like a quantity or an identifier."""
    random_split: bool = False
    """Split at random, although the files seem to hold a split."""

    @model_validator(mode="after")
    def _no_pixels(self) -> Self:
        for key in ("value_range", "channels", "image_shape"):
            if self.features and getattr(self, key):
                raise ValueError(f"`{key}` is for pixels, and does not go with `features: true`. Remove one of them")
        return self


class DataSettings(Reading):
    train_size: Count | None = None
    """Training images. By default, all."""
    test_size: Count | None = None
    """Test images. A smaller set is part of a larger one. By default, all."""
    validation_size: Natural = 0
    """Training images that are held out and replace the test set."""
    subset_seed: Natural = 0
    """Seed of the shuffle behind these subsets."""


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
