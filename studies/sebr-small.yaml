# yaml-language-server: $schema=study.schema.json
title: Spectral expectation bound regularisation, with shorter training
description: >
  The MNIST and Fashion-MNIST tables and figures of Zhang et al., "Robust Bayesian Neural Networks by Spectral
  Expectation Bound Regularization": the paper's networks and all 60,000 training images, but 10 epochs in place of
  50, one sample per step in place of 15, and 2,000 test images. The attacks follow the authors' code: they use the
  mean network's gradient, are not clipped to [0, 1], and are scored on the mean logits of five samples.
cost: about 1.3 h on two cores
statistics: joint
claims: [sebr]
experiments:
  mlp-mnist:
    <<: &small
      data: {test_size: 2000}
      training: {epochs: 10, samples: 1}
      origins: {data.test_size: reduced, training.epochs: reduced, training.samples: reduced}
    title: MLP on MNIST
    description: >
      Table 2 of the paper. The authors' code gives the settings of the MLP on MNIST. LeNet's settings and λ on
      Fashion-MNIST are ours, chosen by sebr-tuning.
    extends: sebr-table2.mlp-mnist
    report: {published: sebr}
  mlp-fashion: {<<: *small, extends: sebr-table2.mlp-fashion, title: MLP on Fashion-MNIST, report: {published: sebr}}
  lenet-mnist: {<<: *small, extends: sebr-table2.lenet-mnist, title: LeNet on MNIST, report: {published: sebr}}
  lenet-fashion:
    <<: *small
    title: LeNet on Fashion-MNIST
    extends: sebr-table2.lenet-fashion
    report: {published: sebr}
  mlp-adversarial:
    <<: *small
    title: MLP with adversarial training
    description: >
      Table 3 of the paper. The radius of the training attack is ours, chosen by sebr-tuning. Each image comes with an
      adversarial twin, so these networks train for 5 epochs, and see as many images as the others.
    training: &halved {epochs: 5, samples: 1}
    extends: sebr.mlp-adversarial
    report: {published: sebr-adversarial}
  lenet-adversarial:
    <<: *small
    title: LeNet with adversarial training
    extends: sebr.lenet-adversarial
    training: *halved
    report: {published: sebr-adversarial}
  lambdas:
    <<: *small
    title: Nine values of λ
    description: Figure 3 of the paper, from one seed.
    extends: sebr.lambdas
    seed: 10
    report: {published: sebr-lambda}
  norms:
    <<: *small
    title: Norms and bounds
    description: Figures 1 and 2 of the paper, from one seed. The paper's curves go on to epoch 50.
    extends: sebr.norms
    seed: 10
    report: {published: sebr-norms}
  uncertainty:
    <<: *small
    title: Uncertainty under FGSM
    description: Figure 4 of the paper.
    extends: sebr.uncertainty
  timing:
    <<: *small
    title: Time per epoch
    description: >
      Table 1 of the paper, which compares the literal estimator of the bound with direct regularisation of the
      expected norm. Our own estimator stands beside them, without the fused step that only it could take. Times
      depend on the hardware, so compare their ratios.
    extends: sebr.timing
    report: {published: sebr-timing}
