# yaml-language-server: $schema=study.schema.json
title: A first look at prior variance and SEBR
description: >
  A small grid on the 5,000 MNIST digits that come with the installation. It shows every stage of the workflow.
  It is far smaller than either paper's experiments, so its numbers say nothing about their claims.
cost: 1 min on two cores, no network
experiments:
  demo:
    title: Prior variance against SEBR
    dataset: mnist-5k
    model: mlp-small
    data: {test_size: 500}
    training: {optimizer: adam, learning_rate: 3e-3, epochs: 15}
    grid:
      prior_variance: [0.03, 1]
      sebr_lambda: [0, 0.02]
      seed: [10, 20, 30]
    attacks:
      - {method: [pgd_sign, pgd_gradient, pgd_mean], epsilon: 0.1, gradient_samples: 10}
    origins: {model: assumed, data: assumed, training: assumed, attacks: assumed}
  demo-audit:
    title: The audit's tools, on two of those runs
    extends: demo
    data: {test_size: 200}
    prior_variance: 1
    seed: 10
    attacks:
      - {method: pgd_sign, epsilon: 0.1, gradient_samples: 10, masking: true}
      - {method: adaptive, epsilon: 0.1}
    lipschitz: {bracket: true}
    certificate: {images: 50}
claims:
  - id: prior-constant
    words: A wider prior gives the posterior a larger Lipschitz estimate.
    tests:
      - {protocol: demo, experiment: demo, metric: posterior_lipschitz_l2, along: prior_variance, each: sebr_lambda,
         effect: ratio, above: 1}
  - id: sebr-robust
    words: SEBR raises the accuracy under the strongest of three attacks.
    tests:
      - {protocol: demo, experiment: demo, metric: adversarial_accuracy, where: {attack: strongest},
         along: sebr_lambda, each: prior_variance, above: 0}
