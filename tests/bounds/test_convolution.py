"""Convolutions' norms against the SVD of their explicit matrices."""

from math import prod

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

from lipbnn.bounds import convolution
from lipbnn.bounds.convolution import Geometry, convolution_norm, exact_norm, periodic_norm
from lipbnn.bounds.lipschitz.products import constants
from lipbnn.bounds.tracing import graph_of
from tests.bounds.random_modules import as_ensemble, exact_logits


def pairs(least, most):
    return st.tuples(*[st.integers(least, most)] * 2)


def random_kernel(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def by_svd(kernel, geometry):
    shape, *options = geometry
    basis = torch.eye(prod(shape), dtype=torch.float64).view(-1, *shape)
    return torch.linalg.svdvals(nn.functional.conv2d(basis, kernel, None, *options).flatten(1))[0].item()


@settings(max_examples=60)
@given(pairs(1, 3), pairs(1, 7), pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 3), st.integers(1, 2))
def test_the_exact_norm_is_the_svds_and_the_periodic_one_never_below(widths, sides, taps, stride, padding, gap, groups):
    kernel = random_kernel(groups * widths[0], widths[1], *taps, seed=sum(sides))
    geometry = Geometry((groups * widths[1], *sides), stride, padding, gap, groups)
    assume(min(geometry.output(kernel)) > 0)
    truth = by_svd(kernel, geometry)
    assert exact_norm(kernel, geometry).item() == pytest.approx(truth, rel=1e-9, abs=1e-7)
    assert periodic_norm(kernel, geometry).item() >= truth * (1 - 1e-9)


@pytest.mark.parametrize(
    ("sides", "stride", "groups"), [((2, 2), 1, 1), ((2, 3), 1, 2), ((3, 3), 2, 2), ((1, 1), 1, 1)]
)
def test_an_image_within_the_kernel_gets_its_exact_norm_from_the_explicit_matrix(monkeypatch, sides, stride, groups):
    monkeypatch.delattr(convolution, "gram_norm")
    kernel, geometry = random_kernel(6, 4, 3, 3), Geometry((4 * groups, *sides), (stride,) * 2, (1, 1), (1, 1), groups)
    assert convolution_norm(kernel, geometry).item() == pytest.approx(by_svd(kernel, geometry), rel=1e-12)


@pytest.mark.parametrize(("taps", "stride", "padding", "gap"), [(3, 1, 1, 1), (5, 1, 0, 1), (4, 2, 1, 1), (3, 2, 2, 2)])
def test_on_a_large_image_the_periodic_norm_is_near(monkeypatch, taps, stride, padding, gap):
    monkeypatch.setattr(convolution, "EXACT_UNITS", 0)
    kernel = random_kernel(2, 1, taps, taps)
    geometry = Geometry((1, 22, 22), (stride,) * 2, (padding,) * 2, (gap,) * 2, 1)
    assert 1 <= convolution_norm(kernel, geometry).item() / by_svd(kernel, geometry) < 1.06


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("padding", [(1, 2), "same"])
def test_the_product_bound_of_one_convolution_with_batch_norm_is_its_norm(mode, padding):
    layer, norm = nn.Conv2d(2, 3, (3, 4), padding=padding, padding_mode=mode), nn.BatchNorm2d(3)
    layer.weight.data, norm.running_var = random_kernel(3, 2, 3, 4).float(), torch.tensor([0.5, 1, 4])
    ensemble = as_ensemble(nn.Sequential(layer, norm, nn.Flatten()).eval(), (2, 5, 6), draws=2)
    matrices = exact_logits(ensemble, torch.eye(60)) - exact_logits(ensemble, torch.zeros(1, 60))
    found = constants(graph_of(ensemble, torch.ones(1, 2, 5, 6)))
    torch.testing.assert_close(found, torch.linalg.matrix_norm(matrices, 2))
