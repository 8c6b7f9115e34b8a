# yaml-language-server: $schema=study.schema.json
title: Does the prior's effect hold for the true posterior?
description: >
  Blaas & Roberts end with this question, since they fit only a mean-field approximation. Their network, data and four
  prior variances are fitted here by every built-in inference method, and attacked by an attacker who has the scoring
  draws and by one who has not. A sampler whose chains have not converged gives no verdict.
cost: about 1.8 h on two cores
statistics: joint
experiments:
  methods:
    title: The prior's variance under each method
    description: >
      All methods descend with the audit's Adam recipe, and the samplers start from the modes that it finds. Each sampler
      has two chains of 100 draws. With the draws unknown, one chain, or half of the ensemble, scores, and the attacker
      has the other.
    extends: audit-blaas.certificates
    grid:
      inference:
        - vi
        - map
        - ensemble
        - dropout
        - laplace
        - &sghmc {name: sghmc, options: {chains: 2, warmup: 15, draws: 100, steps: 200}}
        - {name: hmc, options: {chains: 2, warmup: 15, draws: 100, steps: 50, target_acceptance: 0.65}}
    attacks: {method: adaptive, epsilon: 0.1, knows: [samples, posterior]}
    lipschitz: {bracket: false}
    certificate: false
    origins: {inference: assumed}
  long-chains:
    title: Longer chains at α² = 0.1
    description: >
      Twice the draws, and trajectories of their full length. The diagnostics of pilot chains showed that
      Fashion-MNIST needs this many, and that α² = 1 and 10 would need far more than the study can spend.
    extends: methods
    prior_variance: 0.1
    inference: &long {name: hmc, options: {chains: 2, warmup: 25, draws: 200, target_acceptance: 0.65}}
  draws:
    title: Do more draws help?
    description: The runs on MNIST at α² = 0.1, with the longer chains, scored by ever more draws.
    extends: methods
    prior_variance: 0.1
    grid:
      dataset: [mnist]
      inference: [vi, laplace, *sghmc, *long]
      prediction.samples: [1, 3, 10, 30, 100]
    lipschitz: false
tables:
  main:
    experiment: methods
    rows: [dataset, inference]
    across: prior_variance
    where: {knows: samples}
    columns: [clean_accuracy, adversarial_accuracy]
    spread: false
claims:
  - id: inference-hmc-constant
    words: Under HMC, α² = 0.01 has a smaller Lipschitz estimate than α² = 0.1.
    source: The closing question of Blaas & Roberts, for their Eq. 10
    tests:
      - {protocol: audit, metric: posterior_lipschitz_l2, treatment: &tightest {experiment: methods, prior_variance: 0.01},
         control: &tight {experiment: long-chains}, where: {inference: hmc}, each: dataset, effect: ratio, below: 1}
  - id: inference-hmc-tightest
    words: Under HMC, α² = 0.01 is more robust than α² = 0.1.
    source: The closing question of Blaas & Roberts
    tests:
      - &known
        protocol: draws known
        metric: adversarial_accuracy
        where: {inference: hmc, attack: adaptive, knows: samples}
        treatment: *tightest
        control: *tight
        each: dataset
        above: 0
      - &unknown {<<: *known, protocol: draws unknown, where: {inference: hmc, attack: adaptive, knows: posterior}}
  - id: inference-true-posterior
    words: Under HMC, α² = 0.1 is more robust than α² = 10.
    source: The closing question of Blaas & Roberts
    tests:
      - {<<: *known, treatment: *tight, control: &widest {experiment: methods, prior_variance: 10}}
      - {<<: *unknown, treatment: *tight, control: *widest}
  - id: inference-hmc-over-vi
    words: At α² = 0.1, HMC is more robust than mean-field variational inference.
    source: Our extension of that question
    tests:
      - {<<: *known, treatment: *tight, control: &vi {experiment: methods, inference: vi, prior_variance: 0.1}}
      - {<<: *unknown, treatment: *tight, control: *vi}
  - id: inference-knowledge
    words: At α² = 0.1, HMC keeps over 20 points more accuracy if the attacker lacks its draws.
    source: Our extension of that question
    tests:
      - {protocol: audit, experiment: long-chains, metric: adversarial_accuracy, where: {attack: adaptive},
         treatment: {knows: posterior}, control: {knows: samples}, each: dataset, above: 0.2}
  - id: inference-every-method
    words: Under every method without chains, α² = 0.1 is more robust than α² = 10.
    source: Our extension of that question
    tests:
      - &chainless
        protocol: draws known
        experiment: methods
        metric: adversarial_accuracy
        where: {inference: &five [vi, map, ensemble, dropout, laplace], attack: adaptive, knows: samples}
        treatment: {prior_variance: 0.1}
        control: {prior_variance: 10}
        each: [dataset, inference]
        above: 0
      - {<<: *chainless, protocol: draws unknown, where: {inference: *five, attack: adaptive, knows: posterior}}
  - id: inference-constant
    words: Under every method without chains, the Lipschitz estimate rises with each step of α².
    source: Eq. 10 of Blaas & Roberts, which bounds the constant only from below
    tests:
      - {protocol: audit, experiment: methods, metric: posterior_lipschitz_l2, where: {inference: *five},
         along: prior_variance, each: [dataset, inference], effect: ratio, above: 1}
