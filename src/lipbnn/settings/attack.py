"""How images are attacked, and by which predictor the result is scored."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, JsonValue, field_validator

from lipbnn.settings.base import Count, Many, Natural, NonNegative, Positive, Settings
from lipbnn.settings.component import known_name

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
    """T, the number of weight samples behind a prediction."""
    average: Average = "probabilities"
    """Average the samples' probabilities (the posterior predictive) or their logits."""
    shared: bool = True
    """Whether all images meet the same samples. If not, as in the code of Zhang et al., the dense layers of a
    mean-field posterior draw for each image, and all else for every 100 images. A finite set of draws is always shared.
    This changes how far an accuracy varies from draw to draw, and not its mean."""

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

    method: Many[str]
    """A method that [Attacks](docs/methods/attacks.md) lists, such as `adaptive`, or `file.py:function`."""
    epsilon: Many[NonNegative] = (0.1,)
    """Radii of the ball, on the scale of images in [0, 1], such as `0.1` or `8/255`."""
    norm: Norm = "inf"
    """The ball's norm."""
    knows: Many[Knows] = ()
    """The attacker has the very `samples` that score the result, or only others from the same `posterior`.
    By default `samples` if the posterior is a finite set of draws, and `posterior` otherwise."""
    steps: Count | None = None
    """Gradient steps."""
    step_size: Positive | None = None
    """Length of a step."""
    random_start: bool | None = None
    """Start from a uniform draw in the ball."""
    clip: bool | None = None
    """Keep the adversarial images in [0, 1]."""
    gradient: Gradient | None = None
    """Ascend the samples' mean loss, the loss of their averaged prediction, or the loss of the mean network.
    `adaptive` always follows the prediction."""
    gradient_samples: Count | None = None
    """Fresh samples behind each gradient."""
    restarts: Count | None = None
    """Starts of `adaptive` for each loss."""
    queries: Natural | None = None
    """Rounds of the gradient-free search of `adaptive`."""
    prediction: PredictionSettings | None = None
    """The predictor that scores this attack. By default, the experiment's if it sets one, or else the method's.
    It replaces theirs whole, so give all keys that differ from the defaults."""
    masking: bool = False
    """Run the checks for masked gradients on this attack."""
    per_image: bool = False
    """Keep each image's prediction and uncertainties, for histograms."""
    options: dict[str, JsonValue] = {}
    """Anything else that your own attack needs."""

    @field_validator("method")
    @classmethod
    def _known(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        return _distinct(tuple(known_name(method, METHODS, "attack") for method in methods))

    @field_validator("epsilon")
    @classmethod
    def _sorted(cls, radii: tuple[float, ...]) -> tuple[float, ...]:
        return _distinct(tuple(sorted(radii)))

    def resolve(self, prediction: PredictionSettings | None = None) -> tuple[Attack, ...]:
        """One `Attack` per method and kind of knowledge. `prediction` is the experiment's, if it sets one."""
        inherited = {"prediction": prediction} if prediction else {}
        given = self.model_dump(exclude_none=True, exclude={"method", "knows"})
        return tuple(
            Attack(method=name, knows=knows, **{**METHODS.get(name, {}), **inherited, **given})
            for knows in dict.fromkeys(self.knows or [None])
            for name in self.method
        )


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("should have at least one value")
    return tuple(dict.fromkeys(values))
