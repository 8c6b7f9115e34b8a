# yaml-language-server: $schema=study.schema.json
title: Prior variance, Lipschitz constants and adversarial robustness
description: >
  Tables 1 and 2 of Blaas & Roberts, "The Effect of Prior Lipschitz Continuity on the Adversarial Robustness of
  Bayesian Neural Networks", at the paper's scale.
cost: about 3 min on two cores
claims: [blaas]
experiments:
  blaas:
    title: Does a tighter prior make the network robust?
    description: >
      The paper names SGD and the number of epochs, but no other optimiser setting. One recipe serves all eight
      columns. It was chosen on MNIST validation images, by the accuracy and Lipschitz rows alone, so Fashion-MNIST
      and the adversarial rows are a check on it.
    model: mlp-small
    data: {train_size: 5000, test_size: 1000}
    training:
      optimizer: sgd
      epochs: 100
      learning_rate: 0.3
      batch_size: 100
      initial_mean_scale: 0.03
      initial_std: 0.05
      std_parameter: log_variance
    grid:
      dataset: [mnist, fashion-mnist]
      prior_variance: [0.01, 0.1, 1, 10]
      seed: [10, 20, 30, 40, 50]
    attacks:
      - {method: [pgd_sign, pgd_gradient, pgd_mean], epsilon: 0.1, steps: 20}
    lipschitz: {prior: true}
    report: {published: blaas}
    origins:
      dataset: stated
      model: stated
      prior: stated
      prior_variance: stated
      seed: stated
      data: assumed
      data.train_size: stated
      data.test_size: stated
      training: assumed
      training.optimizer: stated
      training.epochs: stated
      prediction: stated
      lipschitz: assumed
      attacks: assumed
      attacks.method: stated
      attacks.epsilon: stated
      attacks.steps: stated
      attacks.random_start: stated
