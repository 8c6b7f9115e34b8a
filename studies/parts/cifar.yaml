# yaml-language-server: $schema=../study.schema.json
title: SEBR on CIFAR
description: >
  The VGG16 experiments of Zhang et al., with the settings of their code. The paper reports them in a supplement that
  we could not find, so there are no published numbers to compare with.
experiments:
  vgg16:
    title: Does SEBR work on a larger network?
    model: {name: vgg16, normalize: false}
    prior_variance: 0.0225
    penalty: {name: sebr, layers: -1, options: {squared: false}}
    training:
      optimizer: adam
      learning_rate: 0.01
      schedule: step
      milestones: [80, 140, 180]
      restart_optimizer: true
      epochs: 200
      batch_size: 128
      augment: true
      kl_weight: 0.01
      initial_mean: fan_in
      initial_batch_norm: uniform
      initial_std: 0.15
      std_parameter: log_std
    grid:
      dataset: [cifar10, cifar100]
      sebr_lambda: [0, 0.1]
      seed: [10, 20, 30]
    prediction: {samples: 50}
    attacks:
      - {method: pgd_sign, epsilon: [0.002, 0.01, 0.02], steps: 15, step_size: 0.007, gradient_samples: 1,
         random_start: false}
    lipschitz: false
    report: {layout: attacks, spread: max_deviation}
    origins:
      dataset: stated
      model: code
      prior_variance: code
      penalty: code
      sebr_lambda: code
      seed: assumed
      training: code
      prediction: code
      attacks: code
