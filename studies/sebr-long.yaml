# yaml-language-server: $schema=study.schema.json
title: Spectral expectation bound regularisation, with one sample per step
description: >
  Zhang et al., "Robust Bayesian Neural Networks by Spectral Expectation Bound Regularization", for a CPU. Tables 2 and 3
  have the authors' 50 epochs and all images, but one sample per step in place of 15. Their attacks follow their code:
  they use the mean network's gradient, are not clipped to [0, 1], and are scored on the mean logits of five samples.
cost: about 6.5 h on two cores
claims: [sebr]
figures: {main: mlp-mnist-epsilon}
experiments:
  mlp-mnist:
    <<: &long
      training: {samples: 1}
      origins: {training.samples: reduced}
    title: MLP on MNIST
    description: Table 2 of the paper. The authors' code gives the settings of the MLP on MNIST.
    extends: sebr.mlp-mnist
    grid:
      seed: [10, 20, 30, 40, 50]
    report: &table2 {published: sebr}
  mlp-fashion: {<<: *long, extends: sebr.mlp-fashion, title: MLP on Fashion-MNIST, report: *table2}
  lenet-mnist:
    title: LeNet on MNIST
    description: >
      The paper leaves LeNet's settings to a supplement that we could not find. Ours are those of the authors' MNIST code,
      and nothing is fitted to their numbers. λ is from the tuning study.
    extends: sebr.lenet-mnist
    report: *table2
  lenet-fashion: {extends: sebr.lenet-fashion, title: LeNet on Fashion-MNIST, report: *table2}
  mlp-adversarial:
    <<: *long
    title: MLP with adversarial training
    description: >
      Table 3 of the paper, which does not give the training radius. The tuning study chose it to match the paper's
      column for the MLP without SEBR, so only the column with SEBR is a check. LeNet takes the same radius.
    extends: sebr.mlp-adversarial
    report: &table3 {published: sebr-adversarial}
  lenet-adversarial: {extends: sebr.lenet-adversarial, title: LeNet with adversarial training, report: *table3}
  lambdas:
    <<: &short
      seed: 10
      data: {test_size: 2000}
      training: {epochs: 10, samples: 1}
      origins: {data.test_size: reduced, training.epochs: reduced, training.samples: reduced}
    title: Nine values of λ
    description: Figure 3 of the paper, from one seed and shortened training, with 10 epochs in place of 50.
    extends: sebr.lambdas
    report: {published: sebr-lambda}
  norms:
    <<: *short
    title: Norms and bounds
    description: Figures 1 and 2 of the paper, from one seed and shortened training. The paper's curves go on to epoch 50.
    extends: sebr.norms
    report: {published: sebr-norms}
  epistemic:
    title: Does SEBR lower the uncertainty?
    description: Figure 4 of the paper, with each of its three measures of epistemic uncertainty.
    extends: mlp-mnist
    data: {test_size: 1000}
    prediction: {samples: 20, shared: true}
    attacks: {method: fgsm, epsilon: 0.1, per_image: true}
    epistemic: true
    lipschitz: false
    report: {section: "Does SEBR lower the uncertainty?"}
    origins: {data.test_size: reduced, attacks.epsilon: stated}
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
