import pytest

from lipbnn import shipped
from lipbnn.settings import limits

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 9)
)
CHAIN = "experiments:\n" + "".join(f"  e{index}: {{extends: e{index + 1}}}\n" for index in range(2000)) + "  e2000:"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("model: {name: mlp, widths: [1000000, 1000000]}", "widths: should be at most 100,000"),
        ("model: {name: mlp, widths: [90000, 90000]}", "weights on mnist-5k, and the limit is 1,000,000,000"),
        ("training: {epochs: 1e12}", "epochs: should be at most 1,000,000"),
        ("grid: {epochs: [1, 1e300]}", "epochs: should be at most 1,000,000"),
        ("prediction: {samples: 1000000000}", "samples: should be at most 1,000,000"),
        ("lipschitz: {prior_samples: [1, 2000000]}", "prior_samples: should be at most 1,000,000"),
        ("attacks: [{method: adaptive, restarts: 10001}]", "restarts: should be at most 10,000"),
        ("training: {batch_size: 1e10}", "batch_size: should be at most 1,000,000,000"),
        (f"seed: {10**41}", "seed: should be at most 1e+40"),
        pytest.param(f"seed: {'9' * 5000}", "seed: this number has 5,000 digits", id="a long seed"),
        pytest.param(f"model: {{widths: {[1] * 1001}}}", "more layers than the limit", id="many layers"),
    ],
)
def test_a_setting_past_its_limit_is_refused(refusal, keys, message):
    assert message in refusal(f"experiments: {{e: {{{keys}}}}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [(BOMB, "limit of 200,000 values"), ("a: " + "[" * 200 + "]" * 200, "50 levels"), (CHAIN, "limit of 100")],
    ids=["aliases", "depth", "extends"],
)
def test_a_file_past_a_limit_is_refused(refusal, text, message):
    assert message in refusal(text)


def test_a_value_at_its_limit_is_taken(experiment):
    run = experiment(f"seed: {2**128}, training: {{epochs: 1e6}}").cells[0].run
    assert (run.seed, run.training.epochs) == (2**128, 10**6)


def test_the_docs_state_every_limit():
    page = (shipped.ROOT / "docs/reference/limits.md").read_text(encoding="utf-8").replace("10⁴⁰", f"{10**40:,}")
    assert all(f"| {value:,} |" in page for value in vars(limits).values() if isinstance(value, int))
    for name, value in limits.BY_NAME.items():
        assert any(f"`{name}`" in line and f"| {value:,} |" in line for line in page.splitlines()), name
