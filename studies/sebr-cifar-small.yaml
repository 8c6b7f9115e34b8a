# yaml-language-server: $schema=study.schema.json
title: SEBR on CIFAR, with very short training
description: >
  A check that the Bayesian VGG16 learns with and without the penalty: one seed, 2,000 training images and 120 steps.
  The authors' start has weight noise far above the means, which takes thousands of steps to overcome, so this one
  has little noise, a low learning rate, normalised inputs and batch norms that start at 1. It is too small to test a
  claim.
cost: about 8 min on two cores
role: part
experiments:
  vgg16:
    title: Does VGG16 learn?
    extends: sebr-cifar.vgg16
    model: {normalize: true}
    data: {train_size: 2000, test_size: 500}
    training:
      epochs: 3
      batch_size: 50
      learning_rate: 2e-4
      milestones: [2]
      restart_optimizer: false
      initial_batch_norm: module
      initial_std: 0.001
      kl_weight: 0.0004  # KL / n weighs what it does on 50,000 images
    seed: 10
    prediction: {samples: 1}
    attacks:
      - {method: pgd_sign, epsilon: 0.01, steps: 2, step_size: 0.007, gradient_samples: 1}
    origins:
      data: reduced
      model.normalize: reduced
      seed: reduced
      training.epochs: reduced
      training.batch_size: reduced
      training.learning_rate: reduced
      training.milestones: reduced
      training.restart_optimizer: reduced
      training.initial_batch_norm: reduced
      training.initial_std: reduced
      training.kl_weight: reduced
      prediction.samples: reduced
      attacks.epsilon: reduced
      attacks.steps: reduced
      attacks.random_start: assumed
