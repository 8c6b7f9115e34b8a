"""Every speed target beside its measured value: python benchmarks/run.py

It needs the `benchmark` extra, MNIST and Fashion-MNIST, and an idle machine.
"""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from operator import ge, le

from lipbnn.machine import processor

Target = tuple[str, str, Callable[[float, float], bool] | None, float]

TARGETS: dict[str, list[Target]] = {
    "study": [
        ("speed_up", "blaas: speed over a script on bayesian-torch", ge, 4),
        ("peak_gigabytes", "blaas: largest job, GB", le, 1.5),
    ],
    "steps": [
        ("sebr_over_plain_mlp-small", "mlp-small: a step with SEBR over one without", le, 1.6),
        ("sebr_over_plain_lenet", "lenet: a step with SEBR over one without", le, 1.2),
        ("adam_over_authors_15", "15 samples: Adam and weights over the authors' recipe", le, 1.7),
        ("adam_over_products_1", "1-sample step with Adam over its matrix products", le, 2),
        ("step_over_products_15", "15-sample step over its matrix products", le, 1.35),
        ("literal_over_step_15", "literal Algorithm 1 over the 15-sample step", None, 15),
        ("step_over_products_1", "1-sample step over its matrix products", le, 2.5),
        ("penalty_share_15", "the penalty's addition to the 15-sample step", le, 0.05),
        ("penalty_share_1", "the penalty's addition to the 1-sample step", le, 0.3),
        ("peak_gigabytes", "mlp-1200 in training, GB", le, 2),
    ],
    "route": [("attack_mlp-1200", "adaptive attack on mlp-1200, over that with MKL", le, 0.7)],
    "adaptive": [
        ("points_above_papers", "accuracy, adaptive − strongest paper attack, points", le, 0),
        ("points_above_autoattack", "accuracy, adaptive − AutoAttack rand, points", le, 1),
        ("time_over_autoattack", "time, adaptive over AutoAttack rand", le, 0.5),
    ],
    "audit": [("points_above_autoattack", "accuracy, lipbnn.audit − AutoAttack standard, points", le, 1)],
    "sampler": [
        ("hmc_over_products", "HMC: a gradient over its matrix products", le, 1.4),
        ("pyro_over_hmc", "HMC: pyro's leapfrog step over ours", ge, 1),
    ],
    "scale": [
        ("dry_run_1000", "dry run of 1,000 runs, s", le, 20),
        ("aggregation_growth", "aggregation, 1,000 runs over 100", None, 10),
    ],
}


def measure(benchmark: str) -> dict[str, float]:
    return import_module(benchmark).measure()


def main() -> None:
    print(processor())
    for benchmark, targets in TARGETS.items():
        # A process each, so that no benchmark inherits another's memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results = pool.submit(measure, benchmark).result()
        for key, label, holds, limit in targets:
            value = results.pop(key)
            relation = "about" if holds is None else "≥" if holds is ge else "≤"
            verdict = "" if holds is None else "met" if holds(value, limit) else "MISSED"
            print(f"{label:<54}{value:8.2f}   {relation + f' {limit:g}':<10}{verdict}")
        print("    " + ", ".join(f"{key} {value:.3g}" for key, value in results.items()), flush=True)


if __name__ == "__main__":
    main()
