# yaml-language-server: $schema=study.schema.json
title: Spectral expectation bound regularisation
description: >
  Every table and figure of Zhang et al., "Robust Bayesian Neural Networks by Spectral Expectation Bound
  Regularization", at the paper's scale, and their largest gain under stronger attacks. Their attacks follow their code:
  they use the mean network's gradient, are not clipped to [0, 1], and are scored on the mean logits of five samples.
cost: a GPU or a cluster
include: [parts/cifar]
claims: [sebr]
figures: {main: rescaled-epsilon}
experiments:
  mlp-mnist:
    title: MLP on MNIST
    description: The authors' code gives the settings of the MLP on MNIST.
    dataset: mnist
    model: mlp-1200
    prior_variance: 0.01
    training:
      optimizer: sgd
      learning_rate: 0.1
      epochs: 50
      batch_size: 100
      samples: 15
      sampling: local
      initial_mean: uniform
      initial_mean_scale: 0.1
      initial_std: [0.048587, 0.126928]  # softplus(-3) and softplus(-2)
      track_norms: true
    grid:
      sebr_lambda: [0, 0.02]
      seed: [10, 20, 30]
    prediction: {samples: 5, average: logits, shared: false}
    attacks:
      - {method: fgsm, epsilon: [0.04, 0.16, 0.3]}
      - {method: pgd_released, epsilon: [0.04, 0.16, 0.22]}
    lipschitz: {samples: 5}
    report: {section: "Does SEBR make a network robust?", layout: attacks, spread: max_deviation, published: sebr}
    origins:
      dataset: stated
      model: code
      prior_variance: code
      penalty: stated
      sebr_lambda: code
      seed: assumed
      data: code
      training: code
      prediction: code
      lipschitz: assumed
      attacks: code
      attacks.epsilon: stated
      # Their code has nothing like these.
      data.subset_seed: assumed
      training.decay: assumed
      training.initial_batch_norm: assumed
      training.adversarial_method: assumed
      training.adversarial_clip: assumed
      attacks.gradient_samples: assumed
      attacks.restarts: assumed
      attacks.queries: assumed
      attacks.masking: assumed
      attacks.per_image: assumed
  mlp-fashion:
    title: MLP on Fashion-MNIST
    description: The settings are MNIST's, and λ is ours, from the tuning study.
    extends: mlp-mnist
    dataset: fashion-mnist
    training: {track_norms: false}
    grid:
      sebr_lambda: [0, 0.05]
    attacks:
      - {method: [fgsm, pgd_released], epsilon: [0.04, 0.1, 0.2]}
    lipschitz: false
    report: {published: sebr}
    origins: {dataset: stated, sebr_lambda: assumed, prior_variance: assumed, training: assumed, attacks.epsilon: stated}
  lenet-mnist:
    title: LeNet on MNIST
    description: >
      The paper leaves LeNet's settings to a supplement that we could not find. Ours are those of the authors' MNIST code,
      with one sample per step, and nothing is fitted to their numbers. λ is from the tuning study.
    extends: mlp-mnist
    model: lenet
    training: {samples: 1}
    grid:
      sebr_lambda: [0, 0.005]
      seed: [10, 20, 30, 40, 50]
    attacks:
      - {method: [fgsm, pgd_released], epsilon: [0.04, 0.08, 0.14]}
    lipschitz: false
    report: {published: sebr}
    origins: {model.name: stated, prior_variance: assumed, training: assumed, attacks.epsilon: stated}
  lenet-fashion:
    title: LeNet on Fashion-MNIST
    extends: lenet-mnist
    dataset: fashion-mnist
    grid:
      sebr_lambda: [0, 0.02]
    attacks:
      - {method: fgsm, epsilon: [0.04, 0.08, 0.1]}
      - {method: pgd_released, epsilon: [0.04, 0.06, 0.08]}
    report: {published: sebr}
    origins: {dataset: stated, attacks.epsilon: stated}
  mlp-adversarial:
    title: MLP with adversarial training
    description: >
      Table 3 of the paper, which does not give the training radius. The tuning study chose it to match the paper's
      column without SEBR, so only the column with SEBR is a check.
    extends: mlp-mnist
    training: {adversarial_epsilon: 0.04, adversarial_clip: false, track_norms: false}
    lipschitz: false
    report: {section: "Does it add to adversarial training?", published: sebr-adversarial}
  lenet-adversarial:
    title: LeNet with adversarial training
    description: The training radius is the MLP's, and λ is that of Table 2.
    extends: lenet-mnist
    training: {adversarial_epsilon: 0.04, adversarial_clip: false}
    attacks:
      - {method: [fgsm, pgd_released], epsilon: [0.04, 0.2, 0.44]}
    report: {section: "Does it add to adversarial training?", published: sebr-adversarial}
    origins: {attacks.epsilon: stated}
  lambdas:
    title: How does robustness depend on λ?
    description: Figure 3 of the paper.
    extends: mlp-mnist
    grid:
      sebr_lambda: [0, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1]
    attacks:
      - method: fgsm
        epsilon: [0, 0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18, 0.2, 0.22, 0.24, 0.26, 0.28, 0.3]
      - method: pgd_released
        epsilon: [0, 0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18, 0.2]
    lipschitz: false
    report: {section: "How does robustness depend on λ?", published: sebr-lambda}
    origins: {sebr_lambda: stated, attacks.epsilon: stated}
  norms:
    title: Does the bound follow the norm?
    description: Figures 1 and 2 of the paper.
    extends: mlp-mnist
    grid:
      sebr_lambda: [0, 0.01]
    attacks: []
    lipschitz: false
    report: {section: "Does the bound follow the norm?", published: sebr-norms}
    origins: {sebr_lambda: stated}
  uncertainty:
    title: Does SEBR lower the uncertainty?
    description: Figure 4 of the paper.
    extends: mlp-mnist
    attacks:
      - {method: fgsm, epsilon: 0.1, per_image: true}
    lipschitz: false
    report: {section: "Does SEBR lower the uncertainty?"}
    origins: {attacks.epsilon: stated}
  timing:
    title: What does the penalty cost?
    description: >
      Table 1 of the paper, which compares the literal estimator of the bound with direct regularisation of the
      expected norm. Our own estimator stands beside them, without the fused step that only it could take. Times
      depend on the hardware, so compare their ratios.
    extends: mlp-mnist
    sebr_lambda: 0.02
    attacks: []
    lipschitz: false
    timing: {steps: 20}
    report: {section: "What does the penalty cost?", published: sebr-timing}
  rescaled:
    title: MLP on MNIST
    description: >
      Rescaled FGSM divides each image's logits by a constant before it takes the gradient. That changes no prediction,
      but a saturated softmax no longer hides the direction.
    extends: mlp-mnist
    attacks: {method: [fgsm, fgsm_rescaled], epsilon: [0.04, 0.16, 0.3]}
    lipschitz: false
    report: {section: "Do larger logits mask FGSM?"}
    origins: {attacks.epsilon: stated}
  curve-mlp-mnist:
    title: MLP on MNIST
    description: The attack is not clipped to [0, 1], as in the authors' code.
    extends: mlp-mnist
    data: {test_size: 1000}
    attacks: &curve {method: adaptive, epsilon: [0.04, 0.08, 0.12, 0.16], clip: false, gradient_samples: 3, restarts: 1}
    lipschitz: false
    report: {section: "Does SEBR's gain survive the adaptive attack?"}
    origins: {attacks: assumed, data.test_size: reduced}
  clipped-mlp-mnist:
    title: MLP on MNIST, clipped
    extends: curve-mlp-mnist
    attacks: {<<: *curve, clip: true}
