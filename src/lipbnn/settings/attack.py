"""How images are attacked, and by which predictor the result is scored."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, JsonValue

from lipbnn.settings.base import Count, Distinct, Many, Natural, NonNegative, Positive, Rising, Settings
from lipbnn.settings.component import one_of

Average = Literal["probabilities", "logits"]
Gradient = Literal["expected_loss", "predictive", "mean_network"]
Knows = Literal["samples", "posterior"]
Entropy = Literal["total", "aleatoric", "epistemic"]

ONE_CHAIN = (
    "gives the attacker other chains than those that score the result, and these draws come from one chain. "
    "Run two or more, or set `knows: samples`."
)


def _as_norm(value: Any) -> Any:
    """`2`, `L2`, `inf`, `Linf` and YAML's `.inf`."""
    return {"2": 2, "2.0": 2, "inf": "inf"}.get(str(value).lower().removeprefix("l"), value)


Norm = Annotated[Literal["inf", 2], BeforeValidator(_as_norm)]


class PredictionSettings(Settings):
    samples: Count = 100
    """T, the weight samples behind a prediction."""
    average: Average = "probabilities"
    """The samples' `probabilities` (the posterior predictive) or `logits`."""
    shared: bool = True
    """All images meet the same samples, as they always do with a finite set of draws. Otherwise a mean-field
    posterior's dense layers draw for each image, and all else for every 100."""

    @property
    def tags(self) -> dict[str, Any]:
        """What decides the law of an image's prediction."""
        return {"samples": self.samples, "average": self.average}


class Attack(Settings):
    """One method with every setting filled in. This is what an attack function receives."""

    method: str
    epsilon: tuple[float, ...]
    steps: int = 20
    step_size: float | None = None
    """None stands for 2.5 ε / steps, or in `adaptive` for a first step of 2 ε."""
    random_start: bool = True
    clip: bool = True
    gradient: Gradient = "expected_loss"
    gradient_samples: int = 30
    restarts: int = 1
    queries: int = 0
    prediction: PredictionSettings = PredictionSettings()
    masking: bool = False
    per_image: bool = False
    options: dict[str, JsonValue] = {}
    norm: Norm = "inf"
    rescale: bool = False
    """Whether the mean network's logits are brought to a fixed spread before its loss is taken."""
    knows: Knows | None = None
    """None until the posterior is known. An attack function never sees that."""

    def for_pool(self, draws: int | None) -> Self:
        """With the default of `knows` filled in, for a posterior with so many draws, or with no limit to them."""
        return self.model_copy(update={"knows": self.knows or ("samples" if draws else "posterior")})

    def threat(self, epsilon: float) -> tuple[Any, ...]:
        """Attacks compete only if this is the same."""
        return epsilon, self.norm, self.clip, self.knows, *self.prediction.tags.values()


_RELEASED = {
    "clip": False,
    "gradient": "mean_network",
    "prediction": {"samples": 5, "average": "logits", "shared": False},
}
_FGSM = {**_RELEASED, "steps": 1, "step_size": 1e5, "random_start": False}
METHODS: dict[str, dict[str, Any]] = {
    "pgd_sign": {},
    "pgd_gradient": {"step_size": 1},
    "pgd_mean": {"gradient": "mean_network"},
    "fgsm": _FGSM,
    "fgsm_rescaled": {**_FGSM, "rescale": True},
    "pgd_released": {**_RELEASED, "steps": 15, "step_size": 1e5},
    "adaptive": {"gradient": "predictive", "steps": 30, "gradient_samples": 8, "restarts": 2, "queries": 100},
}


class AttackSettings(Settings):
    """An entry of `attacks`. What it leaves out comes from the method."""

    method: Distinct[Annotated[str, one_of(METHODS, "attack")]]
    """A [built-in attack](docs/methods/attacks.md), or `file.py:function`."""
    epsilon: Rising[NonNegative] = (0.1,)
    """Radii for images in [0, 1], such as `8/255`."""
    norm: Norm = "inf"
    """Of the ball."""
    knows: Many[Knows] = ()
    """The attacker has the scoring `samples`, or only others from the `posterior`. By default,
    `samples` for a finite set of draws, or else `posterior`."""
    steps: Count | None = None
    """Gradient steps."""
    step_size: Positive | None = None
    """Length of a step. `adaptive` starts at 2 ε instead. By default, 2.5 ε / steps."""
    random_start: bool | None = None
    """Start uniformly in the ball."""
    clip: bool | None = None
    """Keep the images in [0, 1]."""
    gradient: Gradient | None = None
    """Ascend the samples' `expected_loss`, or the loss of the `predictive` or of the `mean_network`. `adaptive` always
    follows the predictive."""
    gradient_samples: Count | None = None
    """Fresh samples behind each gradient."""
    restarts: Count | None = None
    """Starts of `adaptive` for each loss."""
    queries: Natural | None = None
    """Rounds of the gradient-free search of `adaptive`."""
    prediction: PredictionSettings | None = None
    """The predictor that scores this attack. It replaces the default whole. By default, the experiment's if set, or
    else the method's."""
    masking: bool = False
    """Run the [masking checks](docs/methods/attacks.md#masking-checks)."""
    per_image: bool = False
    """Keep each image's prediction and uncertainties, for histograms."""
    options: dict[str, JsonValue] = {}
    """For your own attack."""

    def resolve(self, prediction: PredictionSettings | None = None) -> tuple[Attack, ...]:
        """One `Attack` per method and kind of knowledge. `prediction` is the experiment's, if it sets one."""
        inherited = {"prediction": prediction} if prediction else {}
        given = self.model_dump(exclude_none=True, exclude={"method", "knows"})
        return tuple(
            Attack(method=name, knows=knows, **{**METHODS.get(name, {}), **inherited, **given})
            for knows in dict.fromkeys(self.knows or [None])
            for name in self.method
        )
