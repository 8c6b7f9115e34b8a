# yaml-language-server: $schema=study.schema.json
title: Can a Bayesian network be provably robust?
description: >
  Two small networks are trained on interval bounds under their posterior's own noise, with the full KL. The robust
  accuracy of their exact predictive is then enclosed from both sides. Each has a twin that is trained in the ordinary
  way. The claims are ours, and the settings were chosen on 1,000 of 5,000 validation images.
cost: about 15 min on two cores
experiments:
  mlp:
    title: The small MLP
    description: >
      Inputs are centred on 0.1, so that a dark pixel, which an attacker can only brighten that far, adds little noise.
    dataset: mnist
    model: {name: mlp-small, input_mean: 0.1, input_std: 1.5}
    prior_variance: 0.1
    data: {test_size: 1000}
    training:
      epochs: 150
      batch_size: 250
      learning_rate: 0.006
      schedule: cosine
      sampling: local
      initial_mean: fan_in
      initial_std: 0.005
      std_parameter: log_variance
    grid:
      method:
        Ordinary: {}
        Interval:
          training: &interval
            {adversarial_method: interval, adversarial_epsilon: 0.1, adversarial_ramp: 0.3, adversarial_clean_share: 0}
      seed: [10, 20, 30]
    attacks: []
    lipschitz: false
    predictive: &proof {epsilon: 0.1, images: 1000, draws: 3000}
    detection: {outliers: fashion-mnist}
    report: {section: Training on interval bounds}
    origins:
      model: assumed
      model.name: stated
      prior_variance: assumed
      seed: reduced
      training: assumed
      predictive: assumed
      predictive.epsilon: stated
  cnn:
    title: The small CNN
    description: To save time, its ordinary twin is not certified.
    extends: mlp
    model: {name: cnn-small, input_mean: [], input_std: []}
    training: {epochs: 8, batch_size: 100, learning_rate: 0.01, initial_std: 0.01}
    grid:
      method:
        Ordinary: {predictive: false}
        Interval: {training: *interval, predictive: {<<: *proof, draws: 300}}
    origins: {predictive.epsilon: stated}
tables:
  provable:
    title: What is proved, and what it costs
    rows: [model, method]
    columns:
      - clean_accuracy
      - predictive_certified_accuracy
      - predictive_attacked_accuracy
      - ece
      - outlier_auroc
claims:
  - id: provable-mlp
    words: With the full KL, the small MLP's exact predictive is proved right on over 75% of MNIST at ε = 0.1.
    tests:
      - {protocol: proof, experiment: mlp, metric: predictive_certified_accuracy, where: {method: Interval},
       upper: predictive_certified_accuracy, above: 0.75}
  - id: provable-cnn
    words: With the full KL, the small CNN's exact predictive is proved right on over 90% of MNIST at ε = 0.1.
    tests:
      - {protocol: proof, experiment: cnn, metric: predictive_certified_accuracy, where: {method: Interval},
       upper: predictive_certified_accuracy, above: 0.9}
