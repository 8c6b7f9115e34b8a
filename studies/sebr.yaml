# yaml-language-server: $schema=study.schema.json
title: Spectral expectation bound regularisation
description: >
  Every table and figure of Zhang et al., "Robust Bayesian Neural Networks by Spectral Expectation Bound
  Regularization", at the paper's scale. The attacks follow the authors' code: they use the mean network's gradient,
  are not clipped to [0, 1], and are scored on the mean logits of five samples.
cost: a GPU or a cluster
statistics: joint
include: [sebr-table2, sebr-cifar]
experiments:
  mlp-adversarial:
    title: MLP with adversarial training
    extends: mlp-mnist
    training: {adversarial_epsilon: 0.04, adversarial_clip: false, track_norms: false}
    lipschitz: false
    report: {section: "Does it add to adversarial training?", published: sebr-adversarial}
    origins: &adversarial {training.adversarial_epsilon: assumed, training.adversarial_clip: assumed}
  lenet-adversarial:
    title: LeNet with adversarial training
    extends: lenet-mnist
    training: {adversarial_epsilon: 0.04, adversarial_clip: false}
    attacks:
      - {method: [fgsm, pgd_released], epsilon: [0.04, 0.2, 0.44]}
    report: {section: "Does it add to adversarial training?", published: sebr-adversarial}
    origins: *adversarial
  lambdas:
    title: How does robustness depend on λ?
    description: Figure 3 of the paper.
    extends: mlp-mnist
    grid:
      sebr_lambda: [0, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1]
    attacks:
      - method: fgsm
        epsilon: [0, 0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18, 0.2, 0.22, 0.24, 0.26, 0.28, 0.3]
      - method: pgd_released
        epsilon: [0, 0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18, 0.2]
    lipschitz: false
    report: {section: "How does robustness depend on λ?", published: sebr-lambda}
    origins: {sebr_lambda: stated}
  norms:
    title: Does the bound follow the norm?
    description: Figures 1 and 2 of the paper.
    extends: mlp-mnist
    grid:
      sebr_lambda: [0, 0.01]
    attacks: []
    lipschitz: false
    report: {section: "Does the bound follow the norm?", published: sebr-norms}
    origins: {sebr_lambda: stated}
  uncertainty:
    title: Does SEBR lower the uncertainty?
    description: Figure 4 of the paper.
    extends: mlp-mnist
    attacks:
      - {method: fgsm, epsilon: 0.1, per_image: true}
    lipschitz: false
    report: {section: "Does SEBR lower the uncertainty?"}
  timing:
    title: What does the penalty cost?
    description: >
      Table 1 of the paper, which compares the literal estimator of the bound with direct regularisation of the
      expected norm. Our own estimator stands beside them, without the fused step that only it could take. Times
      depend on the hardware, so compare their ratios.
    extends: mlp-mnist
    sebr_lambda: 0.02
    attacks: []
    lipschitz: false
    timing: {steps: 20}
    report: {section: "What does the penalty cost?", published: sebr-timing}
