# yaml-language-server: $schema=study.schema.json
title: Prior variance against SEBR
description: >
  The two papers shrink a network's Lipschitz constant in two ways: through the prior, and through a penalty. This
  study crosses them, on the network and with the recipe of the blaas study, whose runs are its λ = 0 column.
cost: about 12 min on two cores
experiments:
  prior-vs-sebr:
    title: What does the penalty add to the prior?
    extends: blaas.blaas
    grid:
      sebr_lambda: [0, 0.002, 0.02]
    origins: {sebr_lambda: assumed, penalty: stated}
  prior-vs-sebr-adam:
    title: And with a better optimiser?
    description: >
      The SGD recipe starts from small weights, which a penalty can drive to zero before they have learnt anything.
      This part of the grid, trained with Adam, tells that apart from what the penalty does to a trained network.
    extends: priors.priors
    prior: gaussian
    grid:
      sebr_lambda: [0, 0.002, 0.02]
    origins: {sebr_lambda: assumed, penalty: stated}
claims:
  - id: sebr-constant
    words: At every prior variance from 0.1 up, SEBR lowers the posterior's Lipschitz estimate (Blaas & Roberts, Eq. 10).
    tests:
      - &constant
        protocol: SGD
        experiment: prior-vs-sebr
        metric: posterior_lipschitz_l2
        where: {prior_variance: [0.1, 1, 10]}
        control: {sebr_lambda: 0}
        treatment: {sebr_lambda: [0.002, 0.02]}
        each: [dataset, prior_variance, sebr_lambda]
        below: 0
      - {<<: *constant, protocol: Adam, experiment: prior-vs-sebr-adam}
  - id: sebr-robust
    words: At every prior variance from 0.1 up, SEBR with λ = 0.02 raises the accuracy under the strongest attack.
    tests:
      - &robust
        protocol: SGD
        experiment: prior-vs-sebr
        metric: adversarial_accuracy
        where: {attack: strongest, prior_variance: [0.1, 1, 10]}
        control: {sebr_lambda: 0}
        treatment: {sebr_lambda: 0.02}
        each: [dataset, prior_variance]
        above: 0
      - {<<: *robust, protocol: Adam, experiment: prior-vs-sebr-adam}
  - id: weak-sebr-robust
    words: At every prior variance from 0.1 up, SEBR with λ = 0.002 raises the accuracy under the strongest attack.
    tests:
      - {<<: *robust, treatment: {sebr_lambda: 0.002}}
      - {<<: *robust, treatment: {sebr_lambda: 0.002}, protocol: Adam, experiment: prior-vs-sebr-adam}
  - id: sebr-beats-prior
    words: SEBR (λ = 0.02) under a wide prior (α² = 1) is more robust than a tighter prior (α² = 0.1) alone.
    tests:
      - &beats
        protocol: SGD
        experiment: prior-vs-sebr
        metric: adversarial_accuracy
        where: {attack: strongest}
        control: {sebr_lambda: 0, prior_variance: 0.1}
        treatment: {sebr_lambda: 0.02, prior_variance: 1}
        each: dataset
        above: 0
      - {<<: *beats, protocol: Adam, experiment: prior-vs-sebr-adam}
