# yaml-language-server: $schema=../study.schema.json
title: What can be proved of the exact predictive?
description: >
  Blaas & Roberts define robustness for the exact posterior predictive. Its robust accuracy is enclosed here between a
  proof and an attack, each wrong on an image with a probability of at most 0.001.
experiments:
  predictive:
    title: The four priors
    description: The posteriors are those trained with Adam. A proof takes at most 1,000 draws.
    extends: audit-blaas.certificates
    data: {test_size: 100}
    attacks: {method: adaptive, epsilon: &radii [0.01, 0.03, 0.05, 0.1]}
    lipschitz: false
    certificate: false
    predictive: {epsilon: *radii, draws: 1000}
    report: &section {section: "What can be proved of the exact predictive?"}
    origins: {data.test_size: reduced, attacks.epsilon: assumed}
  predictive-patient:
    title: The same with more draws
    description: One of those priors with the default of 10,000 draws.
    extends: predictive
    grid: {dataset: [mnist], prior_variance: [0.1]}
    attacks: []
    predictive: {epsilon: [0.01, 0.03, 0.05], draws: 10000}
    report: *section
  predictive-wide:
    title: The wide network of Zhang et al.
    description: One seed of their MLP on MNIST, after shortened training of 10 epochs.
    extends: audit-sebr.constant-mlp-mnist
    data: {test_size: 25}
    seed: 10
    lipschitz: false
    predictive: {epsilon: [0.005, 0.01]}
    report: *section
    origins: {seed: reduced, data.test_size: reduced}
claims:
  - id: predictive-order
    words: For the exact predictive, α² = 0.1 is more robust than α² = 10 at ε = 0.01.
    source: The ordering of priors in Blaas & Roberts, by their Definition 1, at a smaller radius than their 0.1
    tests:
      - &order
        protocol: audit
        experiment: predictive
        metric: predictive_certified_accuracy
        where: {epsilon: 0.01}
        treatment: {prior_variance: 0.1}
        control: {prior_variance: 10}
        each: dataset
        above: 0
        note: The true robust accuracy, between its two bounds
  - id: predictive-order-paper
    words: For the exact predictive, α² = 0.1 is more robust than α² = 10 at the paper's ε = 0.1.
    source: The ordering of priors in Blaas & Roberts, by their Definition 1
    tests:
      - {<<: *order, where: {epsilon: 0.1}}
