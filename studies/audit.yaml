# yaml-language-server: $schema=study.schema.json
title: Which claims survive?
description: >
  The runs of the blaas and sebr-small studies, under an adaptive attack, masking checks, certificates and controls.
  Our scale and assumptions differ from the authors': Blaas & Roberts do not give their optimiser settings, and the
  SEBR networks here train for a fifth of the paper's epochs with one sample per step. A verdict is about these runs.
  Feng et al., "Attacking Bayes", have challenged claims of this kind before.
cost: 1.5 h on two cores after blaas and sebr-small
include: [blaas, sebr-small]
experiments:
  recipes:
    title: Does the prior's effect survive a better optimiser and a stronger attack?
    description: >
      The grid of Blaas & Roberts, trained with the SGD recipe that matches their table and with Adam. Both maximise
      the same ELBO, so the lower negative ELBO marks the better posterior.
    extends: blaas.blaas
    grid:
      recipe:
        sgd: {}
        adam:
          training: {optimizer: adam, learning_rate: 1e-3, initial_mean_scale: 0.1}
    attacks:
      - {method: pgd_sign, epsilon: 0.1, masking: true}
      - {method: [pgd_gradient, pgd_mean, adaptive], epsilon: 0.1}
    lipschitz: {bracket: true}
    origins: {recipe: assumed}
  certificates:
    title: Does the margin offset the constant?
    description: >
      Accuracy and the robustness radius of Definition 1, bounded from below by a certificate and from above by an
      attack, for the posteriors trained with Adam.
    extends: recipes
    training: {optimizer: adam, learning_rate: 1e-3, initial_mean_scale: 0.1}
    grid: {recipe: null, seed: [10, 20, 30]}
    attacks: []
    certificate: true
    origins: {recipe: null, training.optimizer: assumed, seed: reduced}
  prior-samples:
    title: Is the prior's constant real?
    description: >
      Under a prior with mean zero, the mean logits are exactly zero. If Eq. 10 then measures only the error of the
      Monte Carlo mean, it will fall as 1/√T.
    extends: blaas.blaas
    prior_variance: 1
    attacks: []
    lipschitz: {prior_samples: [10, 1000, 10000]}
  audit-mlp-mnist:
    title: MLP on MNIST
    description: >
      The runs of sebr-small under the authors' attacks and under the adaptive one, first with their threat model and
      predictor, then clipped to [0, 1] and against the posterior predictive. The control has no penalty, but a prior
      tight enough to match SEBR's clean accuracy on validation images.
    extends: sebr-small.mlp-mnist
    data: {test_size: 1000}
    grid:
      sebr_lambda: null
      defence:
        none: {}
        sebr: {sebr_lambda: 0.02}
        tight prior: {prior_variance: 0.001}
    prediction: {samples: 100, average: probabilities}
    attacks:
      - &released {method: [fgsm, pgd_released, adaptive], epsilon: [0.04, 0.16], clip: false,
                   prediction: {samples: 5, average: logits}}
      - {method: adaptive, epsilon: 0.16}
    lipschitz: {samples: 10, bracket: true, bracket_samples: 5}
    report: &report {section: "Does SEBR's gain survive a stronger attack?"}
    origins: &ours {prediction: assumed, attacks: assumed}
  audit-mlp-fashion:
    title: MLP on Fashion-MNIST
    extends: sebr-small.mlp-fashion
    data: {test_size: 1000}
    grid:
      sebr_lambda: null
      defence:
        none: {}
        sebr: {sebr_lambda: 0.02}
        tight prior: {prior_variance: 0.001}
    prediction: {samples: 100, average: probabilities}
    attacks:
      - {<<: *released, epsilon: [0.04, 0.1]}
      - {method: adaptive, epsilon: 0.1}
    lipschitz: {samples: 10, bracket: true, bracket_samples: 5}
    report: *report
    origins: *ours
  audit-lenet-mnist:
    title: LeNet on MNIST
    extends: sebr-small.lenet-mnist
    data: {test_size: 1000}
    prediction: {samples: 100, average: probabilities}
    attacks:
      - {<<: *released, epsilon: [0.04, 0.08]}
      - {method: adaptive, epsilon: 0.08}
    report: *report
    origins: *ours
  audit-mlp-adversarial:
    title: MLP with adversarial training
    extends: sebr-small.mlp-adversarial
    data: {test_size: 1000}
    attacks:
      - {<<: *released, epsilon: 0.22}
    report: {section: "Does it survive after adversarial training?"}
    origins: {attacks: assumed}
  audit-masking:
    title: Do the authors' attacks overstate robustness?
    extends: sebr-small.mlp-mnist
    data: {test_size: 1000}
    attacks:
      - {method: [fgsm, pgd_released], epsilon: 0.16, masking: true}
    lipschitz: false
    report: {section: "Do the authors' attacks overstate robustness?"}
