# yaml-language-server: $schema=study.schema.json
title: Does the prior's effect hold for the true posterior?
description: >
  Blaas & Roberts end with this question, since they fit only a mean-field approximation. Their network, data and four
  prior variances are fitted here by every built-in inference method, and attacked by an attacker who has the scoring
  draws and by one who has not. A sampler whose chains have not converged gives no verdict. Each verdict is about a
  predictor of at most 100 draws. An attacker who lacks a sampler's draws has only its other chain, and is weaker for it.
cost: about 1.4 h on two cores
experiments:
  methods:
    title: Methods without chains
    description: >
      All descend with the audit's Adam recipe. With its draws unknown, half of the ensemble scores, and the attacker has
      the other half.
    extends: parts/audit-blaas.certificates
    grid:
      inference: [vi, map, {name: ensemble, options: {members: 6}}, dropout, laplace]
    attacks: {method: adaptive, epsilon: 0.1, knows: [samples, posterior]}
    lipschitz: {bracket: false}
    certificate: false
    origins: {inference: assumed, attacks.epsilon: stated}
  chains:
    title: Short chains
    description: >
      Two chains of 25 draws, each from 20 epochs of descent. With the draws unknown, one chain scores, and the attacker
      has the other.
    extends: methods
    training: {epochs: 20}
    report: {layout: attacks}
    grid:
      inference:
        - {name: sghmc, options: {chains: 2, warmup: 15, draws: 25, steps: 200}}
        - {name: hmc, options: {chains: 2, warmup: 15, draws: 25, steps: 40, target_acceptance: 0.65}}
  long-tightest:
    title: Long chains at α² = 0.01
    description: >
      The study's gradients go where pilot chains, judged by their diagnostics alone, promised to converge: to α² = 0.1,
      and on MNIST also to α² = 0.01.
    extends: methods
    dataset: mnist
    prior_variance: 0.01
    inference: {name: hmc, options: {chains: 2, warmup: 20, draws: 100, steps: 50, target_acceptance: 0.65}}
    report: {section: Long chains}
  long-tight:
    title: Long chains at α² = 0.1
    extends: long-tightest
    dataset: [mnist, fashion-mnist]
    prior_variance: 0.1
    inference: &long {name: hmc, options: {chains: 2, warmup: 15, draws: 100, steps: 170, target_acceptance: 0.65}}
    origins: {dataset: stated, prior_variance: stated}
  draws:
    title: Do more draws help?
    description: The runs on MNIST at α² = 0.1, with the long chains, scored by ever more draws.
    extends: methods
    dataset: mnist
    prior_variance: 0.1
    grid:
      inference: [vi, dropout, *long]
      prediction.samples: [1, 3, 10, 30, 100]
    lipschitz: false
    report: {layout: attacks}
tables:
  long:
    title: HMC's long chains
    experiment: [long-tightest, long-tight]
    rows: [dataset, prior_variance]
    columns: [clean_accuracy, adversarial_accuracy, posterior_lipschitz_l2]
  known:
    title: Every method, with the draws known, and short chains
    experiment: [methods, chains]
    rows: [dataset, inference]
    across: prior_variance
    where: {knows: samples}
    columns: [clean_accuracy, adversarial_accuracy]
    spread: false
  unknown:
    title: Every method, with the draws unknown, and short chains
    experiment: [methods, chains]
    rows: [dataset, inference]
    across: prior_variance
    where: {knows: posterior}
    columns: [adversarial_accuracy]
claims:
  - id: inference-hmc-constant
    words: Under HMC on MNIST, α² = 0.01 has a smaller Lipschitz estimate than α² = 0.1.
    source: The closing question of Blaas & Roberts, for their Eq. 10
    tests:
      - {protocol: audit, metric: posterior_lipschitz_l2, treatment: &tightest {experiment: long-tightest},
         control: &tight {experiment: long-tight}, where: {dataset: mnist}, effect: ratio, below: 1}
  - id: inference-hmc-tightest
    words: Under HMC on MNIST, α² = 0.01 is more robust than α² = 0.1.
    source: The closing question of Blaas & Roberts
    tests:
      - &known
        protocol: draws known
        metric: adversarial_accuracy
        where: {dataset: mnist, inference: hmc, attack: adaptive, knows: samples}
        treatment: *tightest
        control: *tight
        above: 0
      - &unknown
        <<: *known
        protocol: draws unknown
        where: {dataset: mnist, inference: hmc, attack: adaptive, knows: posterior}
  - id: inference-true-posterior
    words: Under HMC on MNIST, α² = 0.1 is more robust than α² = 10.
    source: The closing question of Blaas & Roberts
    tests:
      - {<<: *known, treatment: *tight, control: &widest {experiment: chains, prior_variance: 10}}
      - {<<: *unknown, treatment: *tight, control: *widest}
  - id: inference-hmc-over-vi
    words: At α² = 0.1, HMC is more robust than mean-field variational inference.
    source: Our extension of that question
    tests:
      - &over-vi
        <<: *known
        where: {attack: adaptive, knows: samples}
        treatment: *tight
        control: {experiment: methods, inference: vi, prior_variance: 0.1}
        each: dataset
      - {<<: *over-vi, protocol: draws unknown, where: {attack: adaptive, knows: posterior}}
  - id: inference-knowledge
    words: At α² = 0.1, HMC keeps over 20 points more accuracy if the attacker lacks its draws.
    source: Our extension of that question
    tests:
      - {protocol: audit, experiment: long-tight, metric: adversarial_accuracy, where: {attack: adaptive},
         treatment: {knows: posterior}, control: {knows: samples}, each: dataset, above: 0.2}
  - id: inference-every-method
    words: Under every method without chains, α² = 0.1 is more robust than α² = 10.
    source: Our extension of that question
    tests:
      - &chainless
        protocol: draws known
        experiment: methods
        metric: adversarial_accuracy
        where: {attack: adaptive, knows: samples}
        treatment: {prior_variance: 0.1}
        control: {prior_variance: 10}
        each: [dataset, inference]
        above: 0
      - {<<: *chainless, protocol: draws unknown, where: {attack: adaptive, knows: posterior}}
  - id: inference-constant
    words: Under every method without chains, the Lipschitz estimate rises with each step of α².
    source: Eq. 10 of Blaas & Roberts, which bounds the constant only from below
    tests:
      - {protocol: audit, experiment: methods, metric: posterior_lipschitz_l2, along: prior_variance,
         each: [dataset, inference], effect: ratio, above: 1}
