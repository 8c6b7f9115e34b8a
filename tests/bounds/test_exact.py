"""The verifier against a mixed-integer program and brute force, on tiny networks."""

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds, LinearConstraint, milp

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.crown import Crown, margin_floor
from lipbnn.bounds.exact import search
from lipbnn.bounds.exact.reduction import Reduction
from lipbnn.bounds.radius import label_lead
from lipbnn.bounds.tracing import graph_of


def decide(ensemble, image, label, epsilon, nodes):
    return search.decide(graph_of(ensemble, image[None]), ensemble, Ball.around(image[None], epsilon), label, nodes)


def least_lead(ensemble, image, label, epsilon, leak=0.0):
    """By the big-M program of Tjeng et al. Variables: the pixels, then each unit's positive part and its sign."""
    network = ensemble.network
    layers = [(w.numpy(), b.numpy()) for w, b, _ in network.dense_layers(ensemble.weights.double())]
    mean, std = (part.flatten().double().numpy() for part in (network.input_mean, network.input_std))
    pixels, units = image.flatten().double().numpy(), sum(b.size for _, b in layers[:-1])
    variables, big = np.eye(len(pixels) + 2 * units), 1e3
    fresh, constraints, logits, constant = iter(variables[len(pixels) :]), [], 0, 0
    for draw in range(len(ensemble)):
        rows, offset = variables[: len(pixels)] / std[:, None], -mean / std
        for index, (weight, bias) in enumerate(layers):
            rows, offset = weight[draw] @ rows, weight[draw] @ offset + bias[draw]
            if index < len(layers) - 1:
                positive, on = np.array([(next(fresh), next(fresh)) for _ in offset]).transpose(1, 0, 2)
                constraints += [
                    LinearConstraint(positive - rows, lb=offset),
                    LinearConstraint(positive - rows + big * on, ub=offset + big),
                    LinearConstraint(positive - big * on, ub=0),
                ]
                rows, offset = leak * rows + (1 - leak) * positive, leak * offset
        logits, constant = logits + rows / len(ensemble), constant + offset / len(ensemble)
    low, high = np.clip(pixels - epsilon, 0, 1), np.clip(pixels + epsilon, 0, 1)
    bounds = Bounds([*low, *[0, 0] * units], [*high, *[big, 1] * units])
    program = {"constraints": constraints, "bounds": bounds, "integrality": [0] * len(pixels) + [0, 1] * units}
    rivals = [rival for rival in range(len(constant)) if rival != label]
    return min(milp(logits[label] - logits[k], **program).fun + constant[label] - constant[k] for k in rivals)


def with_lead_changed(ensemble, label, change):
    weights = ensemble.weights.clone()
    ensemble.network.unflatten(weights)[-1][:, label] += change
    return type(ensemble)(ensemble.network, weights)


@pytest.mark.parametrize(
    ("seed", "widths", "samples", "activation"),
    [
        (0, (6, 5), 1, "relu"),
        (1, (5, 4, 4), 1, "relu"),
        (2, (4, 3), 3, "relu"),
        (3, (6,), 2, "relu"),
        (4, (5, 4), 2, "leaky_relu"),
        (5, (), 2, "relu"),
    ],
)
def test_it_decides_on_both_sides_of_the_exact_minimum(make_ensemble, seed, widths, samples, activation):
    ensemble = make_ensemble(seed, widths, activation, samples, pixels=5)
    image, label = torch.rand(5, 1, 1, generator=torch.Generator().manual_seed(seed)), torch.tensor(seed % 3)
    least = least_lead(ensemble, image, int(label), 0.3, leak=0.01 * (activation == "leaky_relu"))

    safe = with_lead_changed(ensemble, label, 0.03 - least)
    assert decide(safe, image, label, 0.3, 5000).answer == "safe"
    if widths:
        assert margin_floor(graph_of(safe, image[None]), Ball.around(image[None], 0.3), label[None]) < 0

    unsafe = with_lead_changed(ensemble, label, -0.01 - least)
    answer, _, found = decide(unsafe, image, label, 0.3, 5000)
    assert answer == "broken"
    found = found.view_as(image)
    assert (found.double() - image).abs().max() <= 0.3
    assert 0 <= found.min() <= found.max() <= 1
    assert label_lead(unsafe.mean_logits(found[None]), label[None]) <= 0


@pytest.mark.parametrize("seed", range(4))
def test_a_breakable_image_is_never_proved_even_if_no_counterexample_is_sought(make_ensemble, monkeypatch, seed):
    monkeypatch.setattr("lipbnn.bounds.exact.search._Search._descend", lambda *arguments: None)
    monkeypatch.setattr("lipbnn.bounds.exact.search.FIRST_NODES", 30)
    ensemble, image, label = make_ensemble(seed, (6, 5), samples=1 + seed), torch.full((2, 1, 1), 0.4), torch.tensor(0)
    grid = (0.4 + torch.cartesian_prod(*[torch.linspace(-0.3, 0.3, 300)] * 2)).view(-1, 2, 1, 1)
    least = label_lead(ensemble.mean_logits(grid), label.expand(len(grid))).min()
    budget = 400 * len(ensemble)
    answer, nodes, _ = decide(with_lead_changed(ensemble, label, -1e-4 - least), image, label, 0.3, budget)
    assert answer == "undecided"
    assert 0 < nodes <= budget


def test_narrowed_intervals_hold_every_value_and_approach_their_range(make_ensemble):
    ensemble = make_ensemble(0, (8, 6, 5), samples=2)
    image = torch.full((1, 2, 1, 1), 0.5)
    graph = graph_of(ensemble, image)
    values = graph.values(torch.cartesian_prod(*[torch.linspace(0.1, 0.9, 300, dtype=torch.float64)] * 2))
    least, most = torch.cat([values[node.sources[0]] for node in graph.activations], -1).aminmax(dim=1, keepdim=True)
    excess = []
    for nodes in (0, 1500):
        reduction = Reduction(Crown(graph, Ball.around(image, 0.4)))
        assert reduction.region(100, nodes)[1] <= nodes
        low, high = (torch.cat(ends, -1) for ends in zip(*reduction.intervals.values(), strict=True))
        assert ((low <= least + 1e-9) & (most - 1e-9 <= high)).all()
        excess.append(((least - low + high - most) * ((least < 0) & (most > 0))).sum())
    assert excess[1] < 0.2 * excess[0]
