"""Products by oneDNN against torch's own in float64. The route is forced, so every x86 processor tests it."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from lipbnn.model import products

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch was built without oneDNN")

library = products.library.__wrapped__
SIZES = st.integers(1, 9)


@pytest.fixture(autouse=True, scope="module")
def onednn_for_all_sizes():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"library": lambda: "oneDNN", "LARGE": 1, "WIDE": 1, "HEAVY": 1}.items():
            patch.setattr(products, name, value)
        yield


def draw(*shapes, transposed=False):
    generator = torch.Generator().manual_seed(0)
    values = [torch.randn(shape, generator=generator) for shape in shapes]
    return [value.mT.contiguous().mT if transposed and value.dim() > 1 else value for value in values]


def derivatives(function, arguments):
    """The value, its gradients, and the gradients of their squares."""
    arguments = [argument.detach().requires_grad_() for argument in arguments]
    value = function(*arguments)
    first = torch.autograd.grad(value.sin().sum(), arguments, create_graph=True)
    return value, *first, *torch.autograd.grad(sum(part.square().sum() for part in first), arguments)


def assert_same(ours, plain, arguments):
    expected = derivatives(plain, [argument.double() for argument in arguments])
    torch.testing.assert_close(derivatives(ours, arguments), expected, check_dtype=False, rtol=1e-3, atol=1e-3)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(SIZES, min_size=1, max_size=2), SIZES, SIZES, st.booleans(), st.booleans())
def test_linear_has_torchs_value_and_two_derivatives(leading, inputs, outputs, has_bias, transposed):
    arguments = draw((*leading, inputs), (outputs, inputs), (outputs,), transposed=transposed)[: 2 + has_bias]
    assert_same(products.linear, functional.linear, arguments)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(SIZES, SIZES, SIZES, SIZES, st.booleans())
def test_columnwise_is_each_samples_own_layer(samples, inputs, outputs, images, shared):
    arguments = draw((samples, outputs, inputs), (samples, outputs), (samples, inputs, images)[shared:])
    assert_same(
        lambda *given: products.columnwise(*given).view(samples, outputs, images),
        lambda weights, biases, columns: weights @ columns + biases[..., None],
        arguments,
    )


@pytest.mark.parametrize("route", ["oneDNN", "torch"])
def test_heavy_layers_are_not_copied_without_gradients(monkeypatch, route):
    monkeypatch.setattr(products, "library", lambda: route)
    flat, columns = draw((3, 24), (5, 2))
    weights, biases = flat[:, :20].view(3, 4, 5), flat[:, 20:]
    with torch.no_grad(), torch.profiler.profile(record_shapes=True) as profile:
        found = products.columnwise(weights, biases, columns)
    assert [3, 4, 5] not in [event.input_shapes[0] for event in profile.events() if event.name == "aten::copy_"]
    torch.testing.assert_close(found.view(3, 4, 2), weights @ columns + biases[..., None])


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
def test_heavy_layers_pass_the_check_of_a_trace():
    """torch traces once with gradients and once without, and refuses two graphs that differ."""
    weights, biases, columns = arguments = tuple(draw((3, 4, 5), (3, 4), (5, 2)))
    found = torch.jit.trace(products.columnwise, arguments)(*arguments)
    torch.testing.assert_close(found.view(3, 4, 2), weights @ columns + biases[..., None])


@pytest.mark.parametrize("transform", [torch.func.jacrev, torch.func.jacfwd])
def test_torch_func_finds_the_weight_as_the_jacobian(transform):
    images, weight, bias = draw((3, 1, 5), (4, 5), (4,))
    found = torch.vmap(transform(lambda image: products.linear(image, weight, bias)))(images)
    torch.testing.assert_close(found.squeeze(), weight.expand(3, 4, 5))


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
def test_a_traced_or_exported_graph_holds_only_standard_operators():
    images, weight = draw((3, 5), (4, 5))
    module = torch.nn.Identity()
    module.forward = lambda images: products.linear(images, weight)
    assert "aten::linear" in str(torch.jit.trace(module, images).graph)
    assert "aten.linear" in torch.export.export(module, (images,)).graph_module.code


def test_multiply_into_fills_a_view():
    (left, right), flat = draw((3, 5), (5, 4), transposed=True), torch.zeros(14)
    products.multiply_into(flat[1:13].view(3, 4), left, right)
    torch.testing.assert_close(flat, functional.pad((left @ right).flatten(), (1, 1)))


@pytest.mark.parametrize(
    ("vendor", "family", "capability", "expected"),
    [
        ("AuthenticAMD", "26", "AVX512", "oneDNN"),
        ("AuthenticAMD", "26", "AVX2", "torch"),
        ("AuthenticAMD", "25", "AVX512", "torch"),
        ("GenuineIntel", "6", "AVX512", "torch"),
        (None, None, "DEFAULT", "torch"),
    ],
)
def test_only_zen_5_leaves_torchs_own_route(monkeypatch, vendor, family, capability, expected):
    monkeypatch.setattr(products, "processor_field", {"vendor_id": vendor, "cpu family": family}.get)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    assert library() == expected
