# yaml-language-server: $schema=study.schema.json
title: Choosing the settings that the papers omit
description: >
  Each experiment states the rule by which a setting is chosen. All are scored on held-out training images, with a seed
  that no other study uses.
role: tuning
experiments:
  lambda-lenet-mnist:
    title: λ for LeNet on MNIST
    description: >
      Among the values of λ that at least halve the product of the layers' expected norms, take the one with the
      highest accuracy under the adaptive attack, averaged over ε from 0. If that is the largest, widen the range.
    extends: sebr-table2.mlp-mnist
    model: lenet
    training: {samples: 1}
    data: {validation_size: 5000, test_size: 500}
    seed: 1
    sebr_lambda: [0, 0.0005, 0.002, 0.005, 0.02, 0.05]
    attacks: &curve {method: adaptive, epsilon: [0.035, 0.07, 0.105, 0.14], clip: false, gradient_samples: 3, restarts: 1}
    lipschitz: false
    report: {section: "Which λ for LeNet?"}
  lambda-lenet-fashion:
    title: λ for LeNet on Fashion-MNIST
    description: Take λ by the same rule.
    extends: lambda-lenet-mnist
    dataset: fashion-mnist
    attacks: {<<: *curve, epsilon: [0.02, 0.04, 0.06, 0.08]}
