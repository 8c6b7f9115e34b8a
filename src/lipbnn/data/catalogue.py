"""The built-in data sets: their sizes, checksums and mirrors."""

from dataclasses import dataclass

from lipbnn.data.extent import Extent


@dataclass(frozen=True)
class BuiltIn:
    extent: Extent
    checksums: dict[str, str]
    """By file name: SHA-256 of the unpacked content, or for CIFAR the archive's MD5, as its author publishes it."""
    mirrors: tuple[str, ...] = ()
    torchvision_name: str = ""
    classes: tuple[str, ...] = ()
    """CIFAR's files name the classes, so numbers stand for them here."""
    unpacked: str = ""
    """The folder that an archive holds."""


_DIGITS = tuple("0123456789")
_CIFAR_EXTENT = Extent(50_000, 10_000, (3, 32, 32))
_CIFAR_MIRRORS = ("https://www.cs.toronto.edu/~kriz/",)

BUILT_IN = {
    "mnist": BuiltIn(
        Extent(60_000, 10_000, (1, 28, 28)),
        {
            "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        },
        (
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
            "http://yann.lecun.com/exdb/mnist/",
        ),
        "MNIST",
        _DIGITS,
    ),
    "fashion-mnist": BuiltIn(
        Extent(60_000, 10_000, (1, 28, 28)),
        {
            "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        },
        (
            "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        ),
        "FashionMNIST",
        ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    "mnist-5k": BuiltIn(
        Extent(4_000, 1_000, (1, 28, 28)),
        {"mnist_5k.csv": "167bbe5fc3dfbce27f9a4c6c1814964f3367677ee226d9811d79cbd41fd5d053"},
        classes=_DIGITS,
    ),
    "cifar10": BuiltIn(
        _CIFAR_EXTENT,
        {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"},
        _CIFAR_MIRRORS,
        "CIFAR10",
        _DIGITS,
        "cifar-10-batches-py",
    ),
    "cifar100": BuiltIn(
        _CIFAR_EXTENT,
        {"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"},
        _CIFAR_MIRRORS,
        "CIFAR100",
        tuple(map(str, range(100))),
        "cifar-100-python",
    ),
}
