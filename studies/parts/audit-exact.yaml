# yaml-language-server: $schema=../study.schema.json
title: What does exact verification say of the priors?
description: >
  Blaas & Roberts note that an attack gives only an upper bound on robustness, and call for exact verification. Their
  network is trained with Adam on MNIST, and branch and bound then decides 100 test images for the mean logits of fixed
  draws. Their own predictor has 100 draws and averages probabilities, which is out of a verifier's reach.
  The claims' use of both bounds, their MAP cells and the claim on α² = 1 were added after the results were known.
experiments:
  ten-draws:
    title: Exact verification of ten draws
    description: The predictor of the audit's certificates, at the largest radius at which CROWN still proves much.
    extends: audit-blaas.certificates
    grid: {dataset: [mnist]}
    certificate: {exact: true, samples: 10, epsilon: 0.02, images: 100, radius: false, nodes: 60000}
  one-draw:
    title: Exact verification of one draw
    description: A single network is small enough to decide up to the paper's radius.
    extends: ten-draws
    lipschitz: false
    certificate: {samples: 1, epsilon: [0.01, 0.02, 0.05, 0.1]}
  map:
    title: Exact verification of the MAP network
    description: The mode of the same posterior, which has no sampling noise.
    extends: one-draw
    inference: map
    grid: {prior_variance: [0.1, 1]}
claims:
  - id: exact-missed
    words: The strongest of the paper's three attacks leaves under 5% of the images standing that can be broken.
    source: The doubt of Blaas & Roberts about attacks. The bar of 5% is ours.
    tests:
      - protocol: audit
        metric: missed_share
        upper: missed_share_upper
        where: {variant: pgd}
        each: [experiment, prior_variance, epsilon]
        below: 0.05
        note: Here the attacks know the very draws, which the paper's do not
  - id: exact-order
    words: Under exact verification, α² = 0.1 is more robust than α² = 10 at ε = 0.02.
    source: The ordering of priors in Blaas & Roberts, at a smaller radius than their 0.1
    tests:
      - &order
        protocol: audit
        experiment: [ten-draws, one-draw]
        metric: certified_accuracy
        upper: attacked_accuracy
        where: {epsilon: 0.02}
        treatment: {prior_variance: 0.1}
        control: {prior_variance: 10}
        each: experiment
        above: 0
        note: The true robust accuracy, between its two bounds
  - id: exact-exception
    words: Under exact verification, α² = 1 is more robust than α² = 0.1.
    source: The exception in the MNIST results of Blaas & Roberts, which they suspect to be the attacks' doing
    tests:
      - &exception
        <<: *order
        protocol: ten draws
        experiment: ten-draws
        treatment: {prior_variance: 1}
        control: {prior_variance: 0.1}
        each: epsilon
        guessed: true
      - {<<: *exception, protocol: one draw, experiment: one-draw, where: {}}
      - {<<: *exception, protocol: MAP, experiment: map, where: {}}
