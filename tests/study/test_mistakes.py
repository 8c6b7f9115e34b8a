from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lipbnn.data.extent import Extent
from lipbnn.errors import LipbnnError
from lipbnn.settings.study import ExperimentSettings, StudySettings
from lipbnn.study.grid import cells
from lipbnn.study.planning import make_plan
from lipbnn.study.reading.keys import setting_keys

IN_AN_EXPERIMENT = [
    ("trainig: {}", "trainig", "Did you mean 'training'?"),
    ("epochs: 3", "epochs", "belongs under `training:`"),
    ("training.epochs: 3", "training.epochs", "belongs under `training:`"),
    ("training: {seed: 3}", "training.seed", "directly under an experiment"),
    ("training: {learningRate: 1}", "training.learningRate", "Did you mean 'learning_rate'?"),
    ("training: {lr: 1}", "training.lr", "Did you mean 'learning_rate'?"),
    ("training: {epochs:3}", "training.epochs:3", "space after the colon"),
    ("training: {epochs: 1,000}", "training.000", "without commas"),
    ("dataset: mnsit", "dataset", "Did you mean 'mnist'?"),
    ("training: {momentum: 1}", "training.momentum", "should be at least 0 and below 1, not 1."),
    ("training: {epochs: 1.5}", "training.epochs", "should be a whole number, not 1.5."),
    ("training: {epochs: true}", "training.epochs", "should be a number"),
    ("training: {epochs: [1, 2]}", "training.epochs", "make it an axis"),
    ("training: {optimizer: Adam}", "training.optimizer", "'sgd' or 'adam', not 'Adam'. Did you mean 'adam'?"),
    ("training: {momentum: 0.5}", "training", "needs `optimizer: sgd`"),
    ("training: {initial_std: [1, 2, 3]}", "training.initial_std", "at most 2, not 3"),
    ("training: {initial_std: -1}", "training.initial_std", "above 0, not -1"),
    ("training: adam", "training", "should be a mapping"),
    ("prior_variance: 0", "prior_variance", "should be above 0, not 0."),
    ("prior_variance: '0,1'", "prior_variance", "Write decimals with a point"),
    ("prior_variance: 1e999", "prior_variance", "finite"),
    ("seed: []", "seed", "at least one value"),
    ("seed: [1, 2], grid: {seed: 3}", "seed", "also an axis"),
    ("attacks: {method: fgsm, epsilon: 8}", "attacks.epsilon", "For grey levels, write 8/255."),
    ("model: lenett", "model", "Did you mean 'lenet'?"),
    ("model: [mlp, lenet]", "model", "make it an axis"),
    ("model: {options: {a: 1}}", "model.options", "mlp-small takes no options"),
    ("model: {name: parts.py:net, widths: 3}", "model.widths", "only applies to built-in models"),
    ("model: absent.py:net", "model", "no file absent.py"),
    ("model: parts.py:nett", "model", "Did you mean 'net'?"),
    ("model: parts.py:inner", "model", "does not define 'inner'"),
    ("model: broken.py:net", "model", "broken.py, line 2 is not valid Python"),
    ("prior: {name: laplace, options: {a: 1}}", "prior.options", "laplace takes no options"),
    ("prior: {name: scale_mixture, options: {ratio: 1}}", "prior.options.ratio", "above 0 and below 1, not 1."),
    ("penalty: {options: {draws: 3}}", "penalty.options.draws", "Choose from: squared, iterations."),
    ("penalty: {layers: [1, -5]}", "penalty.layers", "1 to 4 or -1 to -4, not -5"),
    ("model: lenet, penalty: {layers: 6}", "penalty.layers", "lenet has 5 layers"),
    ("model: vgg16, penalty: {layers: 15}", "penalty.layers", "vgg16 has 14 layers"),
    ("timing: {penalties: {options: {squared: 3}}}", "timing.penalties.options.squared", "true or false"),
    ("model: mlp-1200, certificate: true", "certificate", "samples to 4 or less"),
    ("model: {input_mean: [0, 0, 0], input_std: 1}", "model.input_mean", "one per channel"),
    ("penalty: jacobian", "penalty", "needs a weight"),
    ("training: {adversarial_epsilon: 8}", "training.adversarial_epsilon", "write 8/255"),
    ("inference: hmc, predictive: true", "predictive", "independent draws"),
    ("model: vgg16, certificate: true", "certificate", "too large to certify"),
    ("data: {train_size: 4001}", "data.train_size", "at most 4000"),
    ("data: {train_size: 4000, validation_size: 1}", "data.train_size", "at most 3999"),
    ("data: {test_size: 1001}", "data.test_size", "at most 1000"),
    ("data: {test_size: 11, validation_size: 10}", "data.test_size", "at most 10"),
    ("data: {validation_size: 4000}", "data.validation_size", "below 4000"),
    ("attacks: [{method: pgd_sing}]", "attacks.method", "Did you mean 'pgd_sign'?"),
    ("attacks: {epsilon: 0.1}", "attacks", "'method' is missing"),
    ("training: {decay: 1/4}", "training.decay", "Write it as 0.25."),
    ("attacks: {method: fgsm, eps: 1}", "attacks.eps", "Did you mean 'epsilon'?"),
    ("attacks: [pgd_sign, {method: pgd_sign, step_size: 1}]", "attacks", "could not tell the two apart"),
    ("grid: {sedd: [1]}", "grid.sedd", "Did you mean 'seed'?"),
    ("grid: {seeds: [1]}", "grid.seeds", "Did you mean 'seed'?"),
    ("grid: {samples: [1]}", "grid.samples", "training.samples, prediction.samples"),
    ("grid: {training.epoch: [1]}", "grid.training.epoch", "Did you mean 'training.epochs'?"),
    ("grid: {epochs: [1, -2]}", "grid.epochs", "at least 0, not -2"),
    ("grid: {seed: [[1, 2]]}", "grid.seed", "not a list"),
    ("grid: {epochs: 1, training.epochs: 2}", "grid.training.epochs", "same setting"),
    ("grid: {way: {a: {epoch: 1}}}", "grid.way.a.epoch", "unknown key"),
    ("grid: {way: {a: {title: A}}}", "grid.way.a.title", "cannot vary"),
    ("grid: {seed: [1], way: {a: {seed: 2}}}", "grid.way", "sets seed, and so does another axis"),
    ("grid: {way: {a: {seed: 1}}, other: {b: {seed: 2}}}", "grid.way", "sets seed, and so does another axis"),
    ("grid: [seed]", "grid", "should be a mapping"),
    ("origins: {trainin: stated}", "origins.trainin", "Did you mean 'training'?"),
    ("origins: {training: guessed}", "origins.training", "'assumed'"),
    ("report: {published: blas}", "report.published", "Did you mean 'blaas'?"),
    ("extends: f", "extends", "no experiment 'f'"),
    ("seed: 1, seed: 2", "seed", "already on line 2"),
]

TEST = "experiments: {sweep: null}\nclaims:\n- id: c\n  words: Words.\n  tests:\n  - {metric: nll, "
IN_A_FILE = [
    ("", "study.yaml: the study has no experiments"),
    ("- a", "study.yaml: should be a mapping"),
    ("experiment: {}", "line 1, experiment: unknown key. Did you mean 'experiments'?"),
    ("title: a\ngrid: {}", "line 2, grid: unknown key here. It belongs directly under an experiment"),
    ("experiments:\n  model: lenet", "line 2, experiments.model: is a setting"),
    ("experiments:\n\te: {}", "line 2: YAML cannot be indented with tabs"),
    ("experiments:\xa0#\n  e: {}", "line 1: this line has a no-break space"),
    ("title: A: B", "line 1: mapping values are not allowed"),
    ("title: [a\ncost: b", "brackets and quotes from line 1 on"),
    ("title: a\x00", "line 1: this is not UTF-8 text"),
    ("title: !!python/name:os.getcwd", "tags are not supported"),
    ('include: "old\\01.yaml"', "line 1, include: `\\0` in double quotes"),
    ("title: &a [*a]", "an anchor contains itself"),
    ("include: absent.yaml", "line 1, include: There is no study file absent.yaml"),
    ("experiments: {e: null}\nchapters: a.ipynb", "line 2, chapters: there is no notebook a.ipynb"),
    (TEST + "below: 1, experiment: swep}", "line 6, claims.tests.experiment: there is no experiment 'swep'. Did you"),
    (TEST + "below: 1, control: {experiment: x}}", "claims.tests.control: there is no experiment 'x'"),
    (TEST + "below: 1, where: {epsilom: 1}}", "where.epsilom: metrics.csv has no column 'epsilom'. Did you mean"),
    (TEST + "below: 1, each: [dataset, rate]}", "claims.tests.each: metrics.csv has no column 'rate'"),
    (TEST + "below: 1, where: {seed: {a: 1}}}", "claims.tests.where.seed: should be a value or a list"),
    (TEST.replace("nll", "nl") + "below: 1}", "line 6, claims.tests.metric: there is no metric 'nl'. Did you mean"),
    (TEST + "below: 1, control: {metric: clean_acuracy}}", "claims.tests.control: there is no metric 'clean_acuracy'"),
    (TEST + "below: 1, above: 1}", "line 6, claims.tests: has both `above` and `below`, so `above` must be"),
    (TEST + "below: 1}\n- {id: c, words: Others., tests: {metric: nll, below: 1}}", "another claim has the id 'c'"),
]


@pytest.mark.parametrize(("keys", "key", "remedy"), IN_AN_EXPERIMENT)
def test_a_mistake_gets_its_file_line_key_and_remedy(write, refusal, keys, key, remedy):
    write("parts.py", "def net():\n    inner = 1")
    write("broken.py", "x = 1\ndef net(:")
    message = refusal(f"experiments:\n  e: {{{keys}}}")
    assert message.startswith(f"study.yaml, line 2, experiments.e.{key}: ") and remedy in message
    assert "\n" not in message


@pytest.mark.parametrize(("text", "expected"), IN_A_FILE)
def test_a_mistake_in_the_file_is_one_line(refusal, text, expected):
    message = refusal(text)
    assert message.startswith("study.yaml") and expected in message and "\n" not in message


@pytest.mark.parametrize(
    "keys",
    [
        "data: {train_size: 3000, validation_size: 1000, test_size: 1000}",
        "model: lenet, penalty: {layers: [5, -5]}",
        "model: parts.py:net, penalty: {layers: 99}, certificate: true, lipschitz: {bracket: true}",
        "attacks: [fgsm, fgsm, {method: fgsm, clip: true}, {method: fgsm, epsilon: 0.2}]",
        "grid: {recipe: {a: null}}, origins: {recipe: assumed, attacks.steps: code, penalty.options.squared: stated}",
    ],
)
def test_what_lies_just_inside_a_limit_passes(write, experiment, keys):
    write("parts.py", "try:\n    from mine import net\nexcept ImportError:\n    pass")
    assert len(experiment(keys).cells) == 1


@pytest.mark.parametrize(
    ("part", "source", "refused"),
    [
        ("penalty", "def own(layers, generator, scale=1): ...", "Did you mean 'scale'?"),
        ("model", "def own(shape, classes, *, scale=1): ...", "Did you mean 'scale'?"),
        ("prior", "class own:\n  def __init__(self, variance, scale=1): ...", "Did you mean 'scale'?"),
        ("prior", "class own:\n  def __init__(self, variance): ...", "Add it to the signature."),
        ("prior", "class own:\n  def __init__(self, variance, scal): ...", None),
        ("prior", "class own(Base): ...", None),
        ("penalty", "def own(layers, generator, **options): ...", None),
        ("penalty", "@wrap\ndef own(layers, generator): ...", None),
        ("penalty", "def own(layers, generator): ...\nown = wrap(own)", None),
    ],
)
def test_a_plug_ins_options_are_checked_where_its_source_tells(write, plan, refusal, part, source, refused):
    write("own.py", source)
    study = f"experiments: {{e: {{{part}: {{name: own.py:own, options: {{scal: 2}}}}}}}}"
    if refused:
        assert refusal(study).endswith(f"{part}.options.scal: own.py:own has no such parameter. {refused}")
    else:
        assert plan(study).runs


def test_lenet_needs_twelve_pixels(monkeypatch, experiment, refusal):
    monkeypatch.setattr(cells, "extent", lambda source: Extent(9, 9, (1, 12, 12)))
    assert experiment("model: lenet").cells
    monkeypatch.setattr(cells, "extent", lambda source: Extent(9, 9, (1, 28, 11)))
    assert experiment("model: vgg16").cells
    assert "at least 12×12 pixels" in refusal("experiments: {e: {model: lenet}}")


def test_a_bad_override_names_its_config_key(refusal):
    assert refusal("experiments: {e: null}", seeds=["-1"]).startswith("config key seeds:")


@pytest.mark.parametrize("name", ["runs", "Data", "downloads", "logs", "reference", "{a}"])
def test_a_name_that_the_results_folder_cannot_take_is_refused(write, name):
    with pytest.raises(LipbnnError, match="Choose another name"):
        make_plan(write(f"{name}.yaml", "experiments: {e: null}"))


WORDS = st.sampled_from(sorted({*setting_keys(), *(key[-1] for key in setting_keys().values()), "x"}))
ANYTHING = st.recursive(
    st.sampled_from([None, True, False, 0, 1, -1, 0.5, "", "mnist", "lenet", "fgsm", "direct", "e"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
EXPERIMENTS = st.dictionaries(st.sampled_from(list(ExperimentSettings.model_fields)), ANYTHING, max_size=2)


@settings(derandomize=True, max_examples=80, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.dictionaries(st.sampled_from(list(StudySettings.model_fields)), ANYTHING, max_size=1),
    EXPERIMENTS,
    EXPERIMENTS,
    st.dictionaries(WORDS, ANYTHING, max_size=2),
)
def test_no_content_gives_a_traceback(plan, head, parent, child, grid):
    experiments = {"child": {"extends": "e", "grid": grid, **child}, "e": parent}
    with suppress(LipbnnError):
        plan(yaml.safe_dump({"experiments": experiments, **head}, sort_keys=False))
