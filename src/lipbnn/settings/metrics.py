"""The names in the `metric` column of `metrics.csv`, so that a misspelt one is refused before any job starts."""

_UNCERTAINTIES = tuple(f"{kind}_uncertainty" for kind in ("total", "aleatoric", "epistemic", "misclassified"))

ACCURACIES = (
    *("train_accuracy", "clean_accuracy", "adversarial_accuracy", "net_adversarial_accuracy"),
    *("certified_accuracy", "attacked_accuracy", "certificate_clean_accuracy"),
)
METRICS = (
    *ACCURACIES,
    *("nll", "negative_elbo", "margin", "logit_margin", "adversarial_loss", "masking_gap", "masking_flagged"),
    *(prefix + name for prefix in ("", "adversarial_") for name in ("brier", "ece", *_UNCERTAINTIES)),
    *(f"{source}_lipschitz_{norm}" for source in ("prior", "posterior") for norm in ("l2", "linf")),
    "prior_lipschitz_l2_by_samples",
    *("product_bound", "frobenius_bound", "prior_product_bound", "prior_frobenius_bound"),
    *("bracket_pairs", "bracket_lower", "bracket_upper", "bracket_product", "bracket_width"),
    *("certificate_logit_margin", "radius_lower", "radius_upper"),
    *("seconds_per_step", "seconds_per_epoch"),
)
