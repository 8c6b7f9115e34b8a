# yaml-language-server: $schema=study.schema.json
title: Table 2 of the SEBR paper
description: >
  The main table of Zhang et al., "Robust Bayesian Neural Networks by Spectral Expectation Bound Regularization", at
  the paper's scale. The attacks follow the authors' code: they use the mean network's gradient, are not clipped to
  [0, 1], and are scored on the mean logits of five samples.
cost: a GPU or a cluster
role: part
statistics: joint
claims: [sebr]
experiments:
  mlp-mnist:
    title: MLP on MNIST
    description: The authors' code gives the settings of the MLP on MNIST.
    dataset: mnist
    model: mlp-1200
    prior_variance: 0.01
    training:
      optimizer: sgd
      learning_rate: 0.1
      epochs: 50
      batch_size: 100
      samples: 15
      sampling: local
      initial_mean: uniform
      initial_mean_scale: 0.1
      initial_std: [0.048587, 0.126928]  # softplus(-3) and softplus(-2)
      track_norms: true
    grid:
      sebr_lambda: [0, 0.02]
      seed: [10, 20, 30]
    prediction: {samples: 5, average: logits}
    attacks:
      - {method: fgsm, epsilon: [0.04, 0.16, 0.3]}
      - {method: pgd_released, epsilon: [0.04, 0.16, 0.22]}
    lipschitz: {samples: 5}
    report: {section: "Does SEBR make a network robust?", layout: attacks, spread: max_deviation, published: sebr}
    origins:
      dataset: stated
      model: code
      prior_variance: code
      penalty: stated
      sebr_lambda: code
      seed: assumed
      data: code
      training: code
      prediction: code
      lipschitz: assumed
      attacks: code
      attacks.epsilon: stated
  mlp-fashion:
    title: MLP on Fashion-MNIST
    description: The settings are MNIST's, and sebr-tuning chose λ.
    extends: mlp-mnist
    dataset: fashion-mnist
    training: {track_norms: false}
    grid:
      sebr_lambda: [0, 0.05]
    attacks:
      - {method: [fgsm, pgd_released], epsilon: [0.04, 0.1, 0.2]}
    lipschitz: false
    report: {published: sebr}
    origins: {sebr_lambda: assumed, prior_variance: assumed, training: assumed}
  lenet-mnist:
    title: LeNet on MNIST
    description: The network and its training are our guess, and sebr-tuning chose the optimiser and λ.
    extends: mlp-mnist
    model: lenet
    training: {optimizer: adam, learning_rate: 1e-3, samples: 1, track_norms: false}
    grid:
      sebr_lambda: [0, 0.005]
    attacks:
      - {method: [fgsm, pgd_released], epsilon: [0.04, 0.08, 0.14]}
    lipschitz: false
    report: {published: sebr}
    origins: {model: assumed, model.name: stated, sebr_lambda: assumed, prior_variance: assumed, training: assumed}
  lenet-fashion:
    title: LeNet on Fashion-MNIST
    extends: lenet-mnist
    dataset: fashion-mnist
    grid:
      sebr_lambda: [0, 0.02]
    attacks:
      - {method: fgsm, epsilon: [0.04, 0.08, 0.1]}
      - {method: pgd_released, epsilon: [0.04, 0.06, 0.08]}
    report: {published: sebr}
