"""What `lipbnn.audit` refuses, and the cause that it names."""

import re

import numpy as np
import pytest
import torch
from torch import nn

import lipbnn
from tests.evaluation.audit.models import IMAGES, LABELS, Applying, OwnNorm, linear, values


def nan_for_the_second_image(images):
    return images / (images != IMAGES[1])


def by_place(logits):
    return logits * (1 + torch.arange(len(logits)) % 4)[:, None]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": linear(nn.Softmax(1))}, "returns probabilities"),
        ({"model": linear(Applying(lambda x: (x, 0)))}, "not to a tuple"),
        ({"model": linear(classes=1)}, "two or more classes"),
        ({"model": linear(Applying(lambda x: x / 0))}, "not finite"),
        ({"model": linear(Applying(lambda x: x - x.mean(0)))}, "other logits in another batch"),
        ({"model": linear(first=Applying(torch.Tensor.detach))}, "no gradient with respect to its images"),
        ({"model": [linear(), linear(classes=3)]}, "different numbers of classes"),
        ({"model": [linear(), linear(nn.Softmax(1))]}, "Member 1 of the model returns probabilities"),
        ({"model": linear(Applying(lambda x: 100 * x.softmax(1)))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100).softmax(1)), nn.LogSoftmax(1))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: 9**x / (9**x).sum(1, keepdim=True)), nn.LogSoftmax(1))}, "the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100).log_softmax(1).exp() - 1))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100).softmax(1).sqrt()))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: x.softmax(1)[:, :2]), classes=3)}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100).softmax(1)[:, [1, 0]].log_softmax(1)))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100)[None].softmax(2).mean(0).log_softmax(1)))}, "the softmax"),
        ({"model": linear(nn.Sigmoid())}, "Remove the sigmoid"),
        ({"model": linear(Applying(by_place))}, "in another place"),
        ({"model": linear(Applying(by_place), nn.Dropout(0.1)).train()}, "in another place"),
        ({"model": linear(Applying(lambda x: x.view(4, -1, 2).flatten(0, 1)))}, "fails on images"),
        ({"model": linear(first=Applying(nan_for_the_second_image))}, "the first of which is number 1"),
        ({"model": linear(OwnNorm(noise=0.1)).train()}, "in another batch"),
        ({"model": linear().state_dict()}, "not OrderedDict"),
        ({"model": lambda x: (1000 * linear()(x)).softmax(1).log()}, "probabilities that round to 0"),
        ({"model": nn.Flatten}, "not a class"),
        ({"model": lambda x: linear()(x).softmax(1)}, "returns probabilities"),
        ({"model": lambda x: linear()(x).softmax(1).log_softmax(1)}, "Remove the softmax"),
        ({"model": torch.no_grad()(lambda x: linear()(x))}, "no gradient with respect to its images"),
        ({"model": lambda x: linear()(x), "images": IMAGES.double()}, "as you passed them: in torch.float64"),
        ({"model": []}, "not an empty list"),
        ({"images": IMAGES[..., :2]}, "fails on images [8, 1, 3, 2]"),
        ({"images": (255 * IMAGES).byte()}, "Divide 8-bit images by 255"),
        ({"images": IMAGES - 0.5}, "Pass them unnormalised"),
        ({"images": IMAGES * np.nan}, "should lie in [0, 1]"),
        ({"images": IMAGES * np.nan, "bounds": None}, "should be finite"),
        ({"images": IMAGES - 0.5, "bounds": (0, None)}, "within their bounds, but at [0, 0, 0]"),
        ({"images": IMAGES * 1e6, "bounds": None}, "epsilon 0.03 is lost"),
        ({"bounds": 1}, "a pair (lower, upper)"),
        ({"bounds": (1, 0)}, "no lower bound above"),
        ({"bounds": (np.nan, 1)}, "no NaN"),
        ({"bounds": ("low", 1)}, "bounds should be a tensor or an array"),
        ({"bounds": ([0, 0], 1)}, "broadcast to one image [1, 3, 3], not [2]"),
        ({"bounds": (-1, 1), "epsilon": 3}, "at most 2, which spans the bounds"),
        ({"images": IMAGES[:0]}, "one image or more"),
        ({"images": "mnist"}, "a tensor or an array"),
        ({"labels": torch.eye(2)[LABELS]}, "one class for each of the 60 images"),
        ({"labels": LABELS + 1}, "labels go up to 2, but the model has 2 classes"),
        ({"labels": LABELS / 2}, "whole numbers"),
        ({"epsilon": 8}, "write 8/255"),
        ({"epsilon": -1}, "epsilon should be greater than or equal to 0, not -1"),
        ({"norm": 1}, "norm should be 'inf' or 2, not 1"),
        ({"knows": "all"}, "knows should be 'samples' or 'posterior'"),
        ({"samples": 0}, "samples should be greater than or equal to 1"),
    ],
)
def test_what_would_make_a_number_wrong_is_refused(change, message):
    with pytest.raises(lipbnn.LipbnnError, match=re.escape(message)):
        values(**{"model": linear(), **change})
