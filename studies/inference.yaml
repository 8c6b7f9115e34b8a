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
    title: Methods without chains
    description: >
      All descend with the audit's Adam recipe. With its draws unknown, half of the ensemble scores, and the attacker has
      the other half.
    extends: audit-blaas.certificates
    grid:
      inference: [vi, map, {name: ensemble, options: {members: 6}}, dropout, laplace]
    attacks: {method: adaptive, epsilon: 0.1, knows: [samples, posterior]}
    lipschitz: {bracket: false}
    certificate: false
    origins: {inference: assumed}
  chains:
    title: Samplers under tight priors
    description: >
      Two chains of 100 draws, each from a mode of its own. With the draws unknown, one chain scores, and the attacker
      has the other.
    extends: methods
    grid:
      prior_variance: [0.01, 0.1]
      inference:
        - &sghmc {name: sghmc, options: {chains: 2, warmup: 15, draws: 100, steps: 200}}
        - &hmc {name: hmc, options: {chains: 2, warmup: 15, draws: 100, steps: 60, target_acceptance: 0.65}}
  wide-chains:
    title: Samplers under wide priors
    description: >
      Two chains of 25 draws. Pilot chains showed that convergence here would take far more than the study can spend.
    extends: methods
    grid:
      prior_variance: [1, 10]
      inference:
        - {name: sghmc, options: {chains: 2, warmup: 15, draws: 25, steps: 200}}
        - {name: hmc, options: {chains: 2, warmup: 15, draws: 25, steps: 60, target_acceptance: 0.65}}
  draws:
    title: Do more draws help?
    description: The runs on MNIST at α² = 0.1, scored by ever more draws.
    extends: methods
    prior_variance: 0.1
    grid:
      dataset: [mnist]
      inference: [vi, *sghmc, *hmc]
      prediction.samples: [1, 3, 10, 30, 100]
    lipschitz: false
