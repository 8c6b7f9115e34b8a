# yaml-language-server: $schema=study.schema.json
title: Choosing the settings that the papers omit
description: >
  Each experiment states the rule by which a setting is chosen. All are scored on held-out training images, with a seed
  that no other study uses.
cost: about 2 h on two cores
experiments:
  recipes:
    title: SGD recipes for Blaas & Roberts
    description: >
      Take the recipe that misses the fewest of the paper's accuracies and posterior Lipschitz estimates and, among those
      that tie, lies nearest to its clean accuracies.
    extends: blaas.blaas
    data: {validation_size: 10000}
    attacks: []
    dataset: mnist
    seed: 1
    grid:
      recipe:
        a: {training: {learning_rate: 0.2, initial_mean_scale: 0.02, initial_std: 0.05}}
        b: {training: {learning_rate: 0.3, initial_mean_scale: 0.03, initial_std: 0.05}}
        c: {training: {learning_rate: 0.5, initial_mean_scale: 0.03, initial_std: 0.05}}
        d: {training: {learning_rate: 0.3, initial_mean_scale: 0.02, initial_std: 0.011}}
        e: {training: {learning_rate: 0.5, initial_mean_scale: 0.02, initial_std: 0.05}}
        f: {training: {learning_rate: 0.03, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.05}}
        g: {training: {learning_rate: 0.05, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.05}}
        h: {training: {learning_rate: 0.03, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.02}}
        i: {training: {learning_rate: 0.1, momentum: 0.9, initial_mean_scale: 0.01, initial_std: 0.05}}
        j: {training: {learning_rate: 0.06, momentum: 0.9, initial_mean_scale: 0.01, initial_std: 0.02}}
        k: {training: {learning_rate: 0.3, initial_mean_scale: 0.04, initial_std: 0.05}}
        l: {training: {learning_rate: 0.3, initial_mean_scale: 0.05, initial_std: 0.05}}
    report: {published: blaas}
  converged:
    title: Candidates for the audit's well-converging recipe
    description: Take the one with the lowest negative ELBO, summed over the variances.
    extends: recipes
    training: {optimizer: adam, schedule: cosine, initial_mean_scale: 0.1}
    lipschitz: false
    grid:
      recipe: null
      learning_rate: [0.003, 0.01, 0.03]
  lambda-mlp-fashion:
    title: λ for the MLP on Fashion-MNIST
    description: >
      After 5 epochs, take the λ above 0 with the best FGSM accuracy at the paper's medium ε, among those that cost at
      most one point more clean accuracy than the paper's choice did.
    extends: sebr-long.mlp-fashion
    data: {validation_size: 5000}
    seed: 1
    training: {epochs: 5}
    sebr_lambda: [0, 0.01, 0.02, 0.05]
    attacks: {method: fgsm, epsilon: 0.1}
    report: {section: "Which λ for the MLP on Fashion-MNIST?"}
  radius:
    title: The radius of adversarial training
    description: >
      Take the radius at which the MLP without SEBR comes nearest to its column of the paper's Table 3, by the mean
      absolute difference over the seven accuracies.
    extends: sebr-long.mlp-adversarial
    data: {validation_size: 5000}
    seed: 1
    sebr_lambda: 0
    grid:
      training.adversarial_epsilon: [0.01, 0.02, 0.04, 0.07, 0.1, 0.16]
    report: {section: "Which radius for adversarial training?"}
  lambda-lenet-mnist:
    title: λ for LeNet on MNIST
    description: >
      Among the values of λ that at least halve the product of the layers' expected norms, take the one with the
      highest accuracy under the adaptive attack, averaged over ε from 0. If that is the largest, widen the range.
    extends: sebr.lenet-mnist
    data: {validation_size: 5000, test_size: 500}
    seed: 1
    sebr_lambda: [0, 0.0005, 0.002, 0.005, 0.02, 0.05]
    attacks: &curve {method: adaptive, epsilon: [0.035, 0.07, 0.105, 0.14], clip: false, gradient_samples: 3, restarts: 1}
    report: {section: "Which λ for LeNet?"}
  lambda-lenet-fashion:
    title: λ for LeNet on Fashion-MNIST
    description: Take λ by the same rule.
    extends: lambda-lenet-mnist
    dataset: fashion-mnist
    attacks: {<<: *curve, epsilon: [0.02, 0.04, 0.06, 0.08]}
    origins: {dataset: stated}
  strength-prior:
    <<: &validation
      data: {validation_size: 10000}
      seed: 1
      lipschitz: false
      report: {section: "How strong should each defence be?"}
    title: A tighter prior
    description: >
      For each defence, take the strength with the highest accuracy under the adaptive attack, averaged over both data
      sets. Strengths that cost more than 15 points of clean accuracy on either, against α² = 1 alone, do not count.
    extends: defences.prior
    prior_variance: [1, 0.3, 0.1, 0.03]
  strength-decay: {<<: *validation, title: Weight decay, extends: defences.decay}
  strength-sebr: {<<: *validation, title: SEBR, extends: defences.sebr}
  strength-jacobian:
    <<: *validation
    title: Jacobian penalty
    description: To save time, this, PGD training, TRADES and interval training are compared after 25 epochs, not 100.
    extends: defences.jacobian
    training: &short {epochs: 25}
  strength-fgsm: {<<: *validation, title: FGSM training, extends: defences.fgsm}
  strength-pgd: {<<: *validation, title: PGD training, extends: defences.pgd, training: *short}
  strength-trades: {<<: *validation, title: TRADES, extends: defences.trades, training: *short}
  strength-interval: {<<: *validation, title: Interval training, extends: defences.interval, training: *short}
