# yaml-language-server: $schema=study.schema.json
title: Does SEBR do more than shrink the weights?
description: >
  SEBR, a tighter prior and weight decay, each from weak to strong, on the small network of Blaas & Roberts with Adam.
  All trade clean for robust accuracy, so they are compared as frontiers, under the adaptive attack. Zhang et al. run no
  such control, and the claims are ours.
cost: about 10 min on two cores
experiments:
  frontier-sebr:
    title: SEBR
    extends: parts/audit-blaas.certificates
    prior_variance: 1
    grid:
      sebr_lambda: &strengths [0, 0.0006, 0.002, 0.006, 0.02]
      seed: [10, 20, 30, 40, 50]
    attacks: {method: adaptive, epsilon: 0.1}
    lipschitz: false
    certificate: false
    report: {section: Clean against robust accuracy}
    origins: {sebr_lambda: assumed, seed: assumed, prior_variance: assumed}
  frontier-decay:
    title: Weight decay
    description: On 5,000 images, λ pulls on the means as a prior of variance 1 / (5,000 λ) does.
    extends: frontier-sebr
    penalty: weight_decay
  frontier-prior:
    title: A tighter prior
    extends: frontier-sebr
    sebr_lambda: 0
    grid:
      prior_variance: [1, 0.3, 0.1, 0.03, 0.01]
claims:
  - id: frontier-prior
    words: At the paper's λ, SEBR is more robust than each of five priors alone.
    tests:
      - {protocol: adaptive, metric: adversarial_accuracy, where: {attack: adaptive}, above: 0,
         treatment: &sebr {experiment: frontier-sebr, sebr_lambda: 0.02, prior_variance: 1},
         control: {experiment: frontier-prior}, each: [dataset, prior_variance]}
  - id: frontier-decay
    words: At the paper's λ, SEBR is more robust than weight decay at four strengths, or none.
    tests:
      - {protocol: adaptive, metric: adversarial_accuracy, where: {attack: adaptive}, above: 0,
         treatment: *sebr, control: {experiment: frontier-decay}, each: [dataset, sebr_lambda]}
