# yaml-language-server: $schema=study.schema.json
title: Which claims of Zhang et al. survive?
description: >
  The runs of the sebr-small study under an adaptive attack, masking checks and a control. They train for a fifth of
  the paper's epochs with one sample per step, and a verdict is about these runs. To save time, the adaptive attack
  has one start and three samples per gradient, so the true accuracies can only be lower. The networks with
  adversarial training are not audited.
cost: about 2 h on two cores
role: part
statistics: joint
include: [sebr-small]
experiments:
  audit-mlp-mnist:
    title: MLP on MNIST
    description: >
      The runs of sebr-small under the authors' attacks and under the adaptive one, first with their threat model and
      predictor, then clipped to [0, 1] and against the posterior predictive. The control has no penalty, but a tighter
      prior. It is a fair control only as far as its clean accuracy matches SEBR's, so check that first.
    extends: sebr-small.mlp-mnist
    data: {test_size: 1000}
    grid:
      sebr_lambda: null
      defence:
        none: {}
        sebr: {sebr_lambda: 0.02}
        tight prior: {prior_variance: 0.006}
    prediction: {samples: 100, average: probabilities}
    attacks:
      - &released {method: [fgsm, pgd_released, adaptive], epsilon: 0.16, clip: false,
                   gradient_samples: 3, restarts: 1, prediction: {samples: 5, average: logits}}
      - &adaptive {method: adaptive, epsilon: 0.16, gradient_samples: 3, restarts: 1}
    lipschitz: {samples: 10, bracket: true, bracket_samples: 5}
    report: &report {section: "Does SEBR's gain survive a stronger attack?"}
    origins: &ours {prediction: assumed, attacks: assumed, prior_variance: assumed}
  audit-small-radius:
    title: MLP on MNIST at the small ε
    description: At the medium ε, hardly any image withstands the unclipped attack. Here there is room for a gain.
    extends: sebr-small.mlp-mnist
    data: {test_size: 1000}
    attacks:
      - {<<: *released, epsilon: 0.04}
    lipschitz: false
    report: *report
    origins: {attacks: assumed}
  audit-mlp-fashion:
    title: MLP on Fashion-MNIST
    extends: sebr-small.mlp-fashion
    data: {test_size: 1000}
    prediction: {samples: 30, average: probabilities}
    attacks:
      - {<<: *released, epsilon: 0.1}
      - {<<: *adaptive, epsilon: 0.1}
    lipschitz: {samples: 10, bracket: true, bracket_samples: 5}
    report: *report
    origins: *ours
  audit-lenet-mnist:
    title: LeNet on MNIST
    extends: sebr-small.lenet-mnist
    data: {test_size: 1000}
    prediction: {samples: 30, average: probabilities}
    attacks:
      - {<<: *released, epsilon: 0.08}
      - {<<: *adaptive, epsilon: 0.08}
    report: *report
    origins: *ours
  audit-masking:
    title: Do the authors' attacks overstate robustness?
    extends: sebr-small.mlp-mnist
    data: {test_size: 1000}
    attacks:
      - {method: [fgsm, pgd_released], epsilon: 0.16, masking: true}
    lipschitz: false
    report: {section: "Do the authors' attacks overstate robustness?"}
