# yaml-language-server: $schema=study.schema.json
title: Choosing what the SEBR paper omits
description: >
  At the scale of sebr-small, on 5,000 held-out training images, with a seed that no other study uses. Each
  experiment states the rule by which its setting is chosen.
cost: about 1.7 h on two cores
experiments:
  mlp-lambda:
    <<: &held-out
      data: {validation_size: 5000, test_size: null}
      seed: 1
      lipschitz: false
    title: λ for the MLP on Fashion-MNIST
    description: >
      Take the λ with the best FGSM accuracy at the paper's medium ε, among those that cost at most one point more
      clean accuracy than the paper's choice did.
    extends: sebr-small.mlp-fashion
    grid:
      sebr_lambda: &lambdas [0, 0.002, 0.005, 0.01, 0.02, 0.05]
  lenet-mnist:
    <<: *held-out
    title: Optimiser and λ for LeNet on MNIST
    description: Take the optimiser with the best clean accuracy at λ = 0, and then λ by the same rule.
    extends: sebr-small.lenet-mnist
    grid: &lenet
      recipe:
        sgd: {training: {optimizer: sgd, learning_rate: 0.1}}
        adam: {training: {optimizer: adam, learning_rate: 1e-3}}
      sebr_lambda: [0, 0.0005, 0.002, 0.005, 0.02]
  lenet-fashion:
    <<: *held-out
    title: λ for LeNet on Fashion-MNIST
    description: Keep MNIST's optimiser, and take λ by the same rule.
    extends: sebr-small.lenet-fashion
    grid: *lenet
  mlp-radius:
    <<: *held-out
    title: The radius of adversarial training
    description: Take the radius whose accuracies without SEBR lie nearest to the paper's. It serves LeNet too.
    extends: sebr-small.mlp-adversarial
    sebr_lambda: 0
    grid:
      training.adversarial_epsilon: [0.04, 0.1, 0.16]
  mnist-sebr:
    <<: *held-out
    title: The accuracy that the audit's control must match on MNIST
    extends: sebr-small.mlp-mnist
    training: {track_norms: false}
    sebr_lambda: 0.02
  control:
    <<: *held-out
    title: The prior of the audit's control
    description: On each data set, take the prior variance whose clean accuracy lies nearest to SEBR's.
    extends: mnist-sebr
    sebr_lambda: 0
    grid:
      dataset: [mnist, fashion-mnist]
      prior_variance: [0.0001, 0.0003, 0.001, 0.003, 0.006]
