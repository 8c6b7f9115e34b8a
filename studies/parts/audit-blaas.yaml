# yaml-language-server: $schema=../study.schema.json
title: Which claims of Blaas & Roberts survive?
description: >
  The runs of the blaas study, and the same grid trained with Adam, under an adaptive attack, masking checks and
  certificates. The paper does not give its optimiser settings, so a verdict is about our two recipes.
include: [blaas]
experiments:
  recipes:
    title: Does the prior's effect survive a better optimiser and a stronger attack?
    description: >
      The grid of Blaas & Roberts, trained with the SGD recipe that matches their table and with Adam. Both maximise
      the same ELBO, so the lower negative ELBO marks the better posterior. Adam's rate was chosen by that measure alone.
    extends: blaas.blaas
    grid:
      recipe:
        sgd: {}
        adam:
          training: &adam {optimizer: adam, learning_rate: 0.01, schedule: cosine, initial_mean_scale: 0.1}
    attacks:
      - {method: pgd_sign, epsilon: 0.1, masking: true}
      - {method: [pgd_gradient, pgd_mean, adaptive], epsilon: 0.1}
    lipschitz: {bracket: true}
    origins: {recipe: assumed, training.optimizer: assumed, attacks.method: assumed, attacks.steps: assumed}
  certificates:
    title: Does the margin offset the constant?
    description: >
      Accuracy and the robustness radius of Definition 1, bounded from below by a certificate and from above by an
      attack, for the posteriors trained with Adam. In place of the predictive, both sides use the mean logits of 10
      fixed samples, on 200 test images.
    extends: recipes
    training: *adam
    grid: {recipe: null, seed: [10, 20, 30]}
    attacks: []
    certificate: true
    origins: {seed: reduced}
  prior-samples:
    title: Is the prior's constant real?
    description: >
      Under a prior with mean zero, the mean logits are exactly zero. If Eq. 10 then measures only the error of the
      Monte Carlo mean, it will fall as 1/√T.
    extends: blaas.blaas
    prior_variance: 1
    attacks: []
    lipschitz: {prior_samples: [10, 1000, 10000]}
