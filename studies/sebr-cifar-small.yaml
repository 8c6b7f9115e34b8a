# yaml-language-server: $schema=study.schema.json
title: SEBR on CIFAR, with shorter training
description: >
  A check that the Bayesian VGG16 learns with and without the penalty: 5,000 training images, one seed and the
  schedule compressed to 60 epochs. It is too small to test a claim.
cost: a GPU
experiments:
  vgg16:
    title: Does VGG16 learn?
    extends: sebr-cifar.vgg16
    data: {train_size: 5000, test_size: 1000}
    training: {epochs: 60, milestones: [42, 54], kl_weight: 0.001}  # KL / n weighs what it does on 50,000 images
    seed: 10
    origins:
      {data: reduced, training.epochs: reduced, training.milestones: reduced, training.kl_weight: reduced, seed: reduced}
