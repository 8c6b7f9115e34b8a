# yaml-language-server: $schema=study.schema.json
title: What does exact verification say of the priors?
description: >
  Blaas & Roberts note that an attack gives only an upper bound on robustness, and call for exact verification. Their
  network is trained with Adam on MNIST, and branch and bound then decides 100 test images for the mean logits of fixed
  draws. Their own predictor has 100 draws and averages probabilities, which is out of a verifier's reach.
cost: about 40 min on two cores
experiments:
  ten-draws:
    title: Ten draws
    description: The predictor of the audit's certificates, at the largest radius at which CROWN still proves much.
    extends: audit-blaas.certificates
    grid: {dataset: [mnist]}
    certificate: {exact: true, samples: 10, epsilon: 0.02, images: 100, radius: false, nodes: 60000}
  one-draw:
    title: One draw
    description: A single network is small enough to decide up to the paper's radius.
    extends: ten-draws
    lipschitz: false
    certificate: {samples: 1, epsilon: [0.01, 0.02, 0.05, 0.1]}
  map:
    title: The MAP network
    description: The mode of the same posterior, which has no sampling noise.
    extends: one-draw
    inference: map
    grid: {prior_variance: [0.1, 1]}
claims:
  - id: exact-missed
    words: The strongest of the paper's three attacks leaves under 5% of the images standing that can be broken.
    source: The doubt of Blaas & Roberts about attacks. The bar of 5% is ours.
    tests:
      - {protocol: audit, experiment: ten-draws, metric: missed_share, where: {variant: pgd}, each: prior_variance,
         below: 0.05, note: "Counterexamples that were found. Undecided images could add to them."}
      - {protocol: audit, experiment: one-draw, metric: missed_share, where: {variant: pgd},
         each: [prior_variance, epsilon], below: 0.05, note: The same for one draw}
  - id: exact-order
    words: Exact verification proves α² = 0.1 more robust than α² = 10 at ε = 0.02.
    source: The ordering of priors in Blaas & Roberts, at a smaller radius than their 0.1
    tests:
      - &order
        protocol: audit
        experiment: ten-draws
        metric: certified_accuracy
        where: {epsilon: 0.02}
        treatment: {prior_variance: 0.1}
        control: {prior_variance: 10, metric: attacked_accuracy}
        above: 0
        note: The tighter prior's lower bound, less the wider one's upper bound
      - {<<: *order, experiment: one-draw}
