# yaml-language-server: $schema=study.schema.json
title: Matching the baselines of the SEBR paper
description: >
  The paper of Zhang et al. gives neither their LeNet nor the radius of their adversarial training, and we could not find
  its supplement. Each is chosen so that the network without SEBR comes nearest to their column, by the mean absolute
  difference over its seven accuracies. Only the column with SEBR is then a check. All runs have 50 epochs, 5,000 held-out
  training images and a seed that no other study uses.
cost: about 4 h on two cores
role: tuning
experiments:
  lenet:
    <<: &held-out
      data: {validation_size: 5000, test_size: null}
      seed: 1
      sebr_lambda: 0
    title: Which LeNet, and which training?
    description: >
      One choice serves both data sets. The network with batch norm, and the recipe named cifar, are those of the first
      author's later code, with 50 epochs in place of 200 and no augmentation. The recipe named mlp has the MLP's prior
      and start.
    extends: sebr-table2.lenet-mnist
    grid:
      dataset: [mnist, fashion-mnist]
      network:
        lenet: {model: lenet}
        lenet-bn: {model: &network {name: lenet-bn, input_mean: 0.5, input_std: 0.5}}
      recipe:
        mlp: {}
        cifar: &recipe
          prior_variance: 0.0225
          training:
            learning_rate: 0.01
            schedule: step
            milestones: [20, 35, 45]
            restart_optimizer: true
            batch_size: 128
            sampling: weights
            kl_weight: 0.01
            initial_mean: fan_in
            initial_batch_norm: uniform
            initial_std: 0.15
            std_parameter: log_std
    attacks:
      - {method: [fgsm, pgd_released], epsilon: [0.04, 0.06, 0.08, 0.1, 0.14]}
    report: {section: "Which LeNet is nearest to the paper's?"}
  lambda:
    <<: [*held-out, *recipe]
    title: λ for that LeNet
    description: >
      For each data set, take the λ above 0 with the best FGSM accuracy at the paper's medium ε, among those that cost at
      most one point more clean accuracy than the paper's choice did. If that is the range's edge, or the smallest λ above
      0 and no better than 0, widen the range. That 0 counts as the lower edge was decided after the sweep.
    extends: sebr-table2.lenet-mnist
    model: *network
    sebr_lambda: [0, 0.00002, 0.0001, 0.0005, 0.002, 0.005, 0.02, 0.05, 0.2]
    dataset: [mnist, fashion-mnist]
    attacks: {method: fgsm, epsilon: 0.08}
    report: {section: "Which λ for LeNet?"}
  radius:
    <<: *held-out
    title: The radius of the MLP's adversarial training
    extends: sebr.mlp-adversarial
    training: {samples: 1}
    grid:
      training.adversarial_epsilon: [0.01, 0.02, 0.04, 0.07, 0.1, 0.16]
    report: &radius {section: "Which radius for adversarial training?"}
  radius-lenet:
    <<: [*held-out, *recipe]
    title: The radius of LeNet's adversarial training
    extends: sebr.lenet-adversarial
    model: *network
    grid:
      training.adversarial_epsilon: [0.01, 0.02, 0.04, 0.07, 0.1, 0.16]
    report: *radius
