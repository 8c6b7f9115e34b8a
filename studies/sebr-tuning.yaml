# yaml-language-server: $schema=study.schema.json
title: Choosing what the SEBR paper omits
description: >
  On 5,000 held-out training images, with a seed that no other study uses. Each experiment states the rule by which
  its setting is chosen. The costlier ones train for five epochs, and the others for the ten of sebr-small.
cost: about 15 min on two cores
role: tuning
experiments:
  lenet-optimizer:
    <<: &held-out
      data: {validation_size: 5000, test_size: null}
      seed: 1
      lipschitz: false
    title: The optimiser for LeNet
    description: Take the optimiser with the best clean accuracy on MNIST.
    extends: sebr-small.lenet-mnist
    sebr_lambda: 0
    grid:
      recipe:
        sgd: {training: {optimizer: sgd, learning_rate: 0.1}}
        adam: {training: {optimizer: adam, learning_rate: 1e-3}}
    attacks: [{method: fgsm, epsilon: 0.08}]
    report: {section: "Which optimiser for LeNet?"}
  lenet-mnist:
    <<: *held-out
    title: λ for LeNet on MNIST
    description: >
      Take the λ above 0 with the best FGSM accuracy at the paper's medium ε, among those that cost at most one point
      more clean accuracy than the paper's choice did.
    extends: sebr-small.lenet-mnist
    grid:
      sebr_lambda: [0, 0.0005, 0.002, 0.005, 0.02]
    attacks: [{method: fgsm, epsilon: 0.08}]
    report: &lenet {section: "Which λ for LeNet?"}
  lenet-fashion:
    <<: *held-out
    title: λ for LeNet on Fashion-MNIST
    description: Take λ by the same rule.
    extends: sebr-small.lenet-fashion
    grid:
      sebr_lambda: [0, 0.0005, 0.002, 0.005, 0.02]
    attacks: [{method: fgsm, epsilon: 0.08}]
    report: *lenet
  mlp-fashion:
    <<: *held-out
    title: λ for the MLP on Fashion-MNIST
    description: Take λ by the same rule.
    extends: sebr-small.mlp-fashion
    training: {epochs: 5}
    grid:
      sebr_lambda: [0, 0.01, 0.02, 0.05]
    attacks: [{method: fgsm, epsilon: 0.1}]
    report: {section: "Which λ for the MLP on Fashion-MNIST?"}
  radius:
    <<: *held-out
    title: The radius of adversarial training
    description: >
      Take the radius at which LeNet's FGSM accuracies without SEBR lie nearest to the paper's, by their mean distance.
      It serves the MLP too.
    extends: sebr-small.lenet-adversarial
    sebr_lambda: 0
    grid:
      training.adversarial_epsilon: [0.04, 0.1, 0.16]
    attacks: [{method: fgsm, epsilon: [0.04, 0.2, 0.44]}]
    report: {section: "Which radius for adversarial training?"}
