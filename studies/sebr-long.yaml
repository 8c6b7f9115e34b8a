# yaml-language-server: $schema=study.schema.json
title: Spectral expectation bound regularisation, at full length
description: >
  The MLPs in Table 2 of Zhang et al., "Robust Bayesian Neural Networks by Spectral Expectation Bound Regularization",
  with all 50 epochs, 60,000 training and 10,000 test images, but one sample per step in place of 15. The attacks follow
  the authors' code: they use the mean network's gradient, are not clipped to [0, 1], and are scored on the mean logits
  of five samples. Their Table 1 is timed with all 15.
cost: about 4 h on two cores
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
