# yaml-language-server: $schema=study.schema.json
title: Prior variance against SEBR
description: >
  The two papers shrink a network's Lipschitz constant in two ways: through the prior, and through a penalty. This
  study crosses them, on the network and with the recipe of the blaas study, whose runs are its λ = 0 column.
cost: 25 min on two cores
experiments:
  prior-vs-sebr:
    title: What does the penalty add to the prior?
    extends: blaas.blaas
    grid:
      sebr_lambda: [0, 0.002, 0.02]
    origins: {sebr_lambda: assumed, penalty: stated}
claims:
  - id: sebr-constant
    words: At every prior variance from 0.1 up, SEBR with λ = 0.02 lowers the posterior's Lipschitz constant.
    tests:
      - {protocol: ours, metric: posterior_lipschitz_l2, where: {prior_variance: [0.1, 1, 10]},
         treatment: {sebr_lambda: 0.02}, control: {sebr_lambda: 0}, each: [dataset, prior_variance], below: 0}
  - id: sebr-robust
    words: At every prior variance from 0.1 up, SEBR with λ = 0.02 raises the accuracy under the strongest attack.
    tests:
      - {protocol: ours, metric: adversarial_accuracy, where: {attack: strongest, prior_variance: [0.1, 1, 10]},
         treatment: {sebr_lambda: 0.02}, control: {sebr_lambda: 0}, each: [dataset, prior_variance], above: 0}
  - id: sebr-beats-prior
    words: SEBR under a wide prior (α² = 1) is more robust than a tighter prior (α² = 0.1) alone.
    tests:
      - {protocol: ours, metric: adversarial_accuracy, where: {attack: strongest}, each: dataset, above: 0,
         treatment: {sebr_lambda: 0.02, prior_variance: 1}, control: {sebr_lambda: 0, prior_variance: 0.1}}
