# yaml-language-server: $schema=study.schema.json
title: Does the finding hold for other priors?
description: >
  Blaas & Roberts ask whether their results carry over from the Gaussian to other priors. Here a Laplace prior and a
  mixture of a wide and a narrow Gaussian are scaled to the same variances. Training uses the Adam recipe of the audit,
  which reaches a far better ELBO than SGD does.
cost: about 4 min on two cores
experiments:
  priors:
    title: Three priors of equal variance
    extends: blaas.blaas
    dataset: mnist
    training: {optimizer: adam, learning_rate: 0.01, schedule: cosine, initial_mean_scale: 0.1}
    grid:
      prior: [gaussian, laplace, scale_mixture]
      seed: [10, 20, 30]
    origins: {prior: assumed, training.optimizer: assumed, seed: reduced}
claims:
  - id: priors-constant
    words: Under each prior, every step up in variance raises the posterior's Lipschitz estimate (Blaas & Roberts, Eq. 10).
    tests:
      - {protocol: ours, metric: posterior_lipschitz_l2, along: prior_variance, each: prior, above: 0}
  - id: priors-loss
    words: Under each prior, every step up in variance raises the adversarial loss.
    tests:
      - {protocol: ours, metric: adversarial_loss, where: {attack: strongest}, along: prior_variance, each: prior,
         above: 0}
  - id: priors-accuracy
    words: Under each prior, α² = 0.1 is more accurate under attack than α² = 10.
    tests:
      - {protocol: ours, metric: adversarial_accuracy, where: {attack: strongest}, each: prior, above: 0,
         treatment: {prior_variance: 0.1}, control: {prior_variance: 10}}
