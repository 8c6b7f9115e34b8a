"""A module is either read rightly, or refused by the name of what it does."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from lipbnn.bounds.graph import stacked
from lipbnn.bounds.nodes import Dense
from lipbnn.bounds.tracing import UnboundableError, graph_of, trace
from lipbnn.model.posterior import Ensemble
from tests.bounds.random_modules import as_ensemble, exact_logits

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit|Implicit dimension|To copy construct)")
SHAPE = (2, 4, 4)
IMAGES = 0.8 * torch.rand(4, *SHAPE, generator=torch.Generator().manual_seed(0))
"""No pixel is above 0.9, so the check on these images sees nothing that happens only there."""


class Around(nn.Module):
    def __init__(self, step, end=lambda logits: logits):
        super().__init__()
        self.step, self.end, self.layer = step, end, nn.Linear(32, 4)
        self.layer.weight.data = torch.randn(4, 32, generator=torch.Generator().manual_seed(1))

    def forward(self, x):
        flat = self.step(x).flatten(1)
        return self.end(functional.linear(flat, self.layer.weight[:, : flat.shape[1]], self.layer.bias))


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return 2 * x


class Rounded(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()


def through_a_view(x):
    y = x - 0.5
    y.view(len(y), -1).relu_()
    return y


def aliased(x):
    y = x - 0.5
    same = y.contiguous()
    return functional.relu(y, inplace=True) + same


def into_a_constant(x):
    total = torch.ones_like(x)
    total += x
    total /= 3
    total *= 2
    total -= x.tanh()
    return total


def with_a_side_line(x):
    x.softmax(1).argmax(1)
    return x


def on_a_part(x):
    x[:, :1].sub_(0.9).relu_()
    return x


def under_a_part(x):
    part = x[:, :1]
    x.relu_()
    return part


def into_a_part_of_a_constant(x):
    total = torch.zeros_like(x)
    total[:, :1].add_((x[:, :1] - 0.9).relu())
    return x + total


def assigned(x):
    x[x > 0.9] = 0
    return x


def bright(x):
    return (x - 0.9).relu()


@pytest.mark.parametrize(
    "step",
    [
        through_a_view,
        aliased,
        into_a_constant,
        with_a_side_line,
        Doubled.apply,
        lambda x: x - torch.full(SHAPE, 0.5).type_as(x) * torch.ones(1).to(x).expand_as(x),
        lambda x: x * x.clone().fill_(3) + x.new_ones(SHAPE),
        lambda x: functional.max_pool2d(x, np.int64(2)),
        lambda x: functional.adaptive_avg_pool2d(x, 1).squeeze(),
        lambda x: x.flatten(2).mean(2) + x.sum((2, 3)),
        lambda x: functional.pad(x[..., 1:, :3], (-1, 1, 0, 1)),
        lambda x: -x.flatten(1) @ torch.arange(64).view(32, 2).to(x),
    ],
)
def test_an_unusual_module_is_read_rightly(step):
    ensemble = as_ensemble(Around(step), SHAPE)
    points = torch.rand(20, 32, generator=torch.Generator().manual_seed(2), dtype=torch.float64)
    torch.testing.assert_close(graph_of(ensemble, IMAGES)(points), exact_logits(ensemble, points), atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (functional.gelu, "`gelu`"),
        (nn.ReLU6(), "`hardtanh`"),
        (lambda x: x.clamp(max=0.9), "`clamp`"),
        (lambda x: x * x, "`mul` of two tensors"),
        (lambda x: 1 / (x + 1), "`rdiv`|`reciprocal`"),
        (lambda x: x.transpose(2, 3), "`transpose`"),
        (lambda x: torch.cat([x[:, :1], x[:, 1:]], 1), "`cat`"),
        (lambda x: functional.pad(x[..., 1:], (1, 0), value=1), "`pad` with a value"),
        (lambda x: functional.linear(x, torch.eye(4)), "`linear` on each part"),
        (lambda x: x + x.mean(1, keepdim=True), "`add` with broadcasting"),
        (lambda x: functional.elu_(x, 1.0, 1.0, 2.0), "`elu`"),
        (lambda x: x.half().float(), "`half`"),
        (lambda x: x.to(torch.bfloat16).float(), "`to` .* changes the type"),
        (Rounded.apply, "`round`"),
        # In place
        (on_a_part, "in place"),
        (under_a_part, "in place"),
        (into_a_part_of_a_constant, "in place"),
        (assigned, "`gt`"),
        (lambda x: x + torch.empty_like(x).bernoulli_(bright(x)), "`bernoulli`"),
        (lambda x: x + torch.empty_like(x).fill_(bright(x).max()), "`max`"),
        # Outside of torch's sight
        (lambda x: x + torch.from_numpy(bright(x).detach().numpy()), "`numpy`"),
        (lambda x: x + torch.tensor(bright(x).tolist()), "`tolist`"),
        (lambda x: x + x.new_tensor(bright(x)), "`new_tensor`"),
        (lambda x: x + torch.full_like(x, bright(x).max()), "`max`"),
        (lambda x: x + torch.jit.script(bright)(x), "`sub` in TorchScript"),
        # Steered by the image
        (lambda x: -x if x.max() > 0.9 else x, "`max`"),
        (lambda x: -x if torch.is_nonzero(bright(x).max()) else x, "`max`"),
        (lambda x: -x if len(bright(x).nonzero()) else x, "`nonzero`"),
        (lambda x: x + x[x > 0.9].numel(), "`gt`"),
        (lambda x: x + torch.ones(32)[: (x > 0.9).sum()].sum(), "`gt`"),
        # Over the batch
        (lambda x: x - x.mean(0), "`mean` other than"),
        (lambda x: x + x.flip(0), "`flip`"),
        (lambda x: x + x[:1], "`getitem`"),
        (lambda x: x / len(x), "other logits"),
        (nn.BatchNorm2d(2, track_running_stats=False), "`batch_norm` with the statistics of the batch"),
        (lambda x: functional.batch_norm(x, torch.zeros(2), torch.ones(2), training=True), "statistics of the batch"),
    ],
)
def test_what_cannot_be_bounded_is_refused_by_name(step, words):
    with pytest.raises(UnboundableError, match=words):
        graph_of(as_ensemble(Around(step), SHAPE), IMAGES)


@pytest.mark.parametrize("end", [nn.LogSoftmax(1), functional.log_softmax, lambda z: z.log_softmax(-1).log_softmax(1)])
def test_a_log_softmax_at_the_end_is_left_out_only_where_leads_suffice(end):
    ensemble, points = as_ensemble(Around(nn.Identity(), end), SHAPE), IMAGES.flatten(1).double()
    found = graph_of(ensemble, IMAGES, leads_only=True)(points)
    torch.testing.assert_close(found.log_softmax(2), exact_logits(ensemble, points))
    with pytest.raises(UnboundableError, match="`log_softmax`"):
        graph_of(ensemble, IMAGES)


@pytest.mark.parametrize(
    "end", [lambda z: z.view(-1, 2).log_softmax(1).view(-1, 4), lambda z: z.log_softmax(1).to(torch.half).float()]
)
def test_another_log_softmax_is_not_left_out(end):
    ensemble = as_ensemble(Around(nn.Identity(), end), SHAPE)
    with pytest.raises(UnboundableError, match="`log_softmax`"):
        trace(ensemble.network, ensemble.weights[0], leads_only=True)


def test_each_draw_keeps_its_own_random_shift():
    shifts = [0]
    ensemble = as_ensemble(Around(lambda x: functional.pad(x, (shifts[0], 3 - shifts[0]))[..., 1:5]), SHAPE)
    graphs, truth, points = [], [], IMAGES.flatten(1).double()
    for shifts[0] in (1, 2):
        graphs.append(trace(ensemble.network, ensemble.weights[0]))
        truth.append(exact_logits(ensemble, points))
    torch.testing.assert_close(stacked(graphs, torch.float64)(points), torch.cat(truth))


def test_draws_that_run_other_layers_are_refused():
    module = Around(nn.Identity())
    network = as_ensemble(module, SHAPE).network
    network.body.end = lambda logits: logits.relu() if network.body.layer.bias[0] > 0 else logits
    with pytest.raises(UnboundableError, match="other layers in one draw"):
        graph_of(Ensemble(network, torch.tensor([[1.0], [-1.0]]).repeat(1, network.size)), IMAGES)


def test_only_a_weight_that_serves_once_has_a_slot():
    tied = nn.Linear(32, 32)
    ensemble = as_ensemble(nn.Sequential(nn.Flatten(), tied, nn.Tanh(), tied, nn.Linear(32, 2)), SHAPE)
    nodes = trace(ensemble.network, ensemble.weights[0]).nodes
    assert [node.slots for node in nodes if isinstance(node, Dense)] == [(None, None), (None, None), (2, 3)]
