# yaml-language-server: $schema=study.schema.json
title: Does the prior's effect hold for the true posterior?
description: >
  Blaas & Roberts end with this question, since they fit only a mean-field approximation. Their network, data and four
  prior variances are fitted here by every built-in inference method with its default options, and attacked by an
  attacker who has the scoring draws and by one who has not. A sampler whose chains have not converged gives no verdict.
cost: about 3.5 h on two cores
statistics: joint
experiments:
  methods:
    title: The prior's variance under each method
    description: >
      All methods descend with the audit's Adam recipe, and the samplers start from the modes that it finds. With its
      draws unknown, a finite pool is split by chains: one half scores, and the attacker has the other.
    extends: audit-blaas.certificates
    grid:
      inference: [vi, map, ensemble, dropout, laplace, sghmc, hmc]
    attacks: {method: adaptive, epsilon: 0.1, knows: [samples, posterior]}
    lipschitz: {bracket: false}
    certificate: false
    origins: {inference: assumed}
  draws:
    title: Do more draws help?
    description: The runs on MNIST at α² = 1, scored by ever more draws.
    extends: methods
    prior_variance: 1
    grid:
      dataset: [mnist]
      inference: [vi, laplace, sghmc, hmc]
      prediction.samples: [1, 3, 10, 30]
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
  - id: inference-true-posterior
    words: Under HMC, α² = 0.1 is more robust than α² = 10.
    source: The closing question of Blaas & Roberts
    tests:
      - &tighter
        protocol: draws known
        experiment: methods
        metric: adversarial_accuracy
        where: {inference: hmc, attack: adaptive, knows: samples}
        treatment: {prior_variance: 0.1}
        control: {prior_variance: 10}
        each: dataset
        above: 0
      - {<<: *tighter, protocol: draws unknown, where: {inference: hmc, attack: adaptive, knows: posterior}}
  - id: inference-every-method
    words: Under every inference method, α² = 0.1 is more robust than α² = 10.
    source: Our extension of that question
    tests:
      - {<<: *tighter, where: {attack: adaptive, knows: samples}, each: [dataset, inference]}
      - {<<: *tighter, protocol: draws unknown, where: {attack: adaptive, knows: posterior}, each: [dataset, inference]}
  - id: inference-constant
    words: Under every inference method, α² = 0.1 has a smaller Lipschitz estimate than α² = 10.
    source: Eq. 10 of Blaas & Roberts, which bounds the constant only from below
    tests:
      - {protocol: audit, experiment: methods, metric: posterior_lipschitz_l2, treatment: {prior_variance: 0.1},
         control: {prior_variance: 10}, each: [dataset, inference], effect: ratio, below: 1}
