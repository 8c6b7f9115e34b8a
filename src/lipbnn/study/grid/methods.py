"""What an inference method makes of the rest of an experiment: what it refuses, and what it does not read."""

from functools import reduce
from pathlib import Path

from lipbnn.data import weight_files
from lipbnn.errors import LipbnnError
from lipbnn.settings.attack import Attack, AttackSettings
from lipbnn.settings.bounds import CHAIN
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.inference import ChainOptions, InferenceSettings
from lipbnn.settings.run import short_name
from lipbnn.settings.study import PGD_ATTACKS, ExperimentSettings
from lipbnn.settings.training import DEFENCE_OPTIONS, TrainingSettings
from lipbnn.study.grid.checks import with_checked_options
from lipbnn.study.reading.places import Where
from lipbnn.study.reading.plugin_source import lacks_method


def checked_inference(settings: ExperimentSettings, where: Where) -> InferenceSettings:
    inference = with_checked_options(settings.inference, where, "inference")
    name, method = short_name(inference.name), inference.method
    for key in method.refuses:
        value = reduce(getattr, key.split("."), settings)
        if any(value) if isinstance(value, tuple) else value:
            raise where(*key.split(".")).error(
                f"cannot be combined with `inference: {name}`, which {method.because}. "
                f"Leave it out, or give {name} an experiment of its own."
            )
    if (defence := settings.training.adversarial_method) != "fgsm" and (
        "adversarial_epsilon" not in settings.training.model_fields_set
    ):
        raise where("training", "adversarial_method").error(
            f"{defence} needs a radius, such as `adversarial_epsilon: 0.1`. A radius of 0 trains without a defence."
        )
    if settings.training.adversarial_epsilon > 1:
        raise where("training", "adversarial_epsilon").error(
            f"should be at most 1, as images lie in [0, 1]. For grey levels, write "
            f"{settings.training.adversarial_epsilon:g}/255."
        )
    if settings.penalty.name == "jacobian" and "sebr_lambda" not in settings.model_fields_set:
        raise where("penalty").error(
            "jacobian needs a weight, such as `sebr_lambda: 0.03`. A weight of 0 trains without a penalty."
        )
    if method.tempers and not settings.training.kl_weight:
        raise where("training", "kl_weight").error(f"should be above 0, since `inference: {name}` needs a prior.")
    if settings.timing and name != "vi":
        raise where("timing").error(f"times the steps of `inference: vi`, not those of {name}. Set it to false.")
    if settings.predictive and isinstance(inference.resolved, ChainOptions):
        raise where("predictive").error(f"the exact predictive {CHAIN}")
    prior = plugin_parts(settings.prior.name)
    if method.needs_density and prior and lacks_method(Path(prior[0]), prior[1], "log_density"):
        raise where("prior").error(
            f"`inference: {name}` needs the prior's density. Give {prior[1]} a method `log_density(self, weights)` "
            "that returns the log density of each weight."
        )
    if inference.name == "trained":
        return _with_files_found(inference, settings.seed[0], where)
    return inference


def _with_files_found(inference: InferenceSettings, seed: int, where: Where) -> InferenceSettings:
    """With paths as seen from the working directory, and the files' hash, so that edited files name another run."""
    place, options = where("inference", "options", "weights"), inference.resolved
    patterns = [weight_files.pattern(written, place.folder) for written in options.weights]
    try:
        found = weight_files.content_hash(weight_files.matches(patterns, seed))
    except LipbnnError as error:
        raise place.error(str(error)) from None
    if options.sha256 not in ("", found):
        raise where("inference", "options", "sha256").error(f"differs from that of the files, which is {found}.")
    return inference.model_copy(update={"options": inference.options | {"weights": patterns, "sha256": found}})


def training_for(inference: InferenceSettings, training: TrainingSettings) -> TrainingSettings:
    """With the keys that the method does not read at their defaults, and `sampling` as the defence has it."""
    unread = TrainingSettings.model_fields.keys() - set(inference.method.training)
    unread |= set() if training.defence else {"adversarial_method", *DEFENCE_OPTIONS}
    sampling = {"trades": "weights", "interval": "local"}.get(training.defence or "", training.sampling)
    defaults = {key: TrainingSettings.model_fields[key].default for key in unread}
    return training.model_copy(update={"sampling": sampling} | defaults)


def applies(attack: Attack, entry: AttackSettings, inference: InferenceSettings, where: Where, index: int) -> bool:
    """An attack on a mean network that does not exist is left out of the three of PGD, and refused otherwise."""
    if attack.gradient != "mean_network" or attack.method == "adaptive" or inference.draws in (None, 1):
        return True
    if attack.method in PGD_ATTACKS and set(PGD_ATTACKS) <= set(entry.method) and not entry.gradient:
        return False
    raise where("attacks", index).error(
        f"{short_name(attack.method)} attacks the mean network, and the draws of `inference: {inference.name}` lie "
        "around no one network. Remove it, or set `gradient: expected_loss`."
    )
