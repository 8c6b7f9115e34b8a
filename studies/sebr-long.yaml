# yaml-language-server: $schema=study.schema.json
title: Spectral expectation bound regularisation, at full length
description: >
  Tables 2 and 3 of Zhang et al., "Robust Bayesian Neural Networks by Spectral Expectation Bound Regularization", with
  the MLP's 50 epochs, 60,000 training and 10,000 test images, but one sample per step in place of the MLP's 15. The attacks
  follow the authors' code: they use the mean network's gradient, are not clipped to [0, 1], and are scored on the mean
  logits of five samples. Their Table 1 is timed with all 15.
cost: about 6.5 h on two cores
statistics: joint
claims: [sebr]
experiments:
  mlp-mnist:
    <<: &long
      training: {samples: 1}
      origins: {training.samples: reduced}
    title: MLP on MNIST
    description: Table 2 of the paper. The authors' code gives the settings of the MLP on MNIST.
    extends: sebr-table2.mlp-mnist
    grid:
      seed: [10, 20, 30, 40, 50]
    report: {published: sebr}
  mlp-fashion: {<<: *long, extends: sebr-table2.mlp-fashion, title: MLP on Fashion-MNIST, report: {published: sebr}}
  lenet-mnist:
    <<: &matched
      model: {name: lenet-bn, input_mean: 0.5, input_std: 0.5}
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
      report: {published: sebr}
      origins: {model.name: assumed}
    title: LeNet on MNIST
    description: >
      The paper leaves its LeNet to a supplement that we could not find. sebr-long-tuning chose ours, and its training,
      to match the paper's column without SEBR, so only the column with SEBR is a check. No λ clearly helped this network
      on validation images, and the chosen one is so small that it may do nothing. So a miss here says little about the
      authors' own LeNet.
    extends: sebr-table2.lenet-mnist
    sebr_lambda: &lambda [0, 0.00002]
  lenet-fashion:
    <<: *matched
    title: LeNet on Fashion-MNIST
    extends: sebr-table2.lenet-fashion
    sebr_lambda: *lambda
  mlp-adversarial:
    <<: *long
    title: MLP with adversarial training
    description: >
      Table 3 of the paper, which does not give the training radius. sebr-long-tuning chose each network's to match the
      paper's column without SEBR, so only the column with SEBR is a check. Each keeps its λ of Table 2.
    extends: sebr.mlp-adversarial
    training: {samples: 1, adversarial_epsilon: 0.04}
    report: &table3 {section: "Does it add to adversarial training?", published: sebr-adversarial}
  lenet-adversarial:
    title: LeNet with adversarial training
    extends: lenet-mnist
    training: {adversarial_epsilon: 0.04, adversarial_clip: false}
    attacks:
      - {method: [fgsm, pgd_released], epsilon: [0.04, 0.2, 0.44]}
    report: *table3
  timing:
    title: Time per epoch
    description: >
      Table 1 of the paper, with its 15 samples per step. A step's time needs no trained network. Run this on an idle
      machine, with one core.
    extends: sebr.timing
    data: {test_size: 100}
    training: {epochs: 0, track_norms: false}
    report: {published: sebr-timing}
    origins: {data.test_size: reduced, training.epochs: reduced}
