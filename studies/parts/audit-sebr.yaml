# yaml-language-server: $schema=../study.schema.json
title: Which claims of Zhang et al. survive?
description: >
  The runs of sebr-long under the adaptive attack over a range of radii, and under FGSM on rescaled logits. The adaptive
  attack has the authors' predictor, one start and three samples per gradient.
include: [sebr-long]
experiments:
  curve-mlp-mnist:
    <<: &curve
      data: {test_size: 1000}
      lipschitz: false
      report: {section: "Does SEBR's gain survive the adaptive attack?"}
      origins: {attacks: assumed, data.test_size: reduced}
    title: MLP on MNIST
    description: The attack is not clipped to [0, 1], as in the authors' code.
    extends: sebr-long.mlp-mnist
    attacks: &mnist {method: adaptive, epsilon: [0.04, 0.08, 0.12, 0.16], clip: false, gradient_samples: 3, restarts: 1}
  curve-mlp-fashion:
    <<: *curve
    title: MLP on Fashion-MNIST
    extends: sebr-long.mlp-fashion
    attacks: &fashion {<<: *mnist, epsilon: [0.025, 0.05, 0.075, 0.1]}
  curve-lenet-mnist:
    <<: *curve
    title: LeNet on MNIST
    extends: sebr-long.lenet-mnist
    attacks: {<<: *mnist, epsilon: [0.035, 0.07, 0.105, 0.14]}
  curve-lenet-fashion:
    <<: *curve
    title: LeNet on Fashion-MNIST
    extends: sebr-long.lenet-fashion
    attacks: {<<: *mnist, epsilon: [0.02, 0.04, 0.06, 0.08]}
  curve-mlp-adversarial:
    <<: *curve
    title: MLP with adversarial training
    extends: sebr-long.mlp-adversarial
    attacks: {<<: *mnist, epsilon: [0.055, 0.11, 0.165, 0.22]}
  curve-lenet-adversarial:
    <<: *curve
    title: LeNet with adversarial training
    extends: sebr-long.lenet-adversarial
    attacks: {<<: *mnist, epsilon: [0.05, 0.1, 0.15, 0.2]}
  clipped-mlp-mnist:
    <<: *curve
    title: MLP on MNIST, clipped
    extends: curve-mlp-mnist
    attacks: {<<: *mnist, clip: true}
  clipped-mlp-fashion:
    <<: *curve
    title: MLP on Fashion-MNIST, clipped
    extends: curve-mlp-fashion
    attacks: {<<: *fashion, clip: true}
  budget:
    title: MLP on MNIST
    description: >
      A diagnostic of the attack. The large budget has twice the steps and starts, 8 samples per gradient in place of 3,
      and three times the rounds of search: about ten times the work.
    extends: curve-mlp-mnist
    data: {test_size: 200}
    grid:
      budget:
        usual: {attacks: {<<: *mnist, epsilon: 0.08}}
        large: {attacks: &large {<<: *mnist, epsilon: 0.08, steps: 60, restarts: 2, gradient_samples: 8, queries: 300}}
    report: {section: "Has the attack converged?"}
    origins: {data.test_size: reduced}
  budget-fashion:
    title: MLP on Fashion-MNIST
    description: The same two budgets.
    extends: curve-mlp-fashion
    data: {test_size: 200}
    grid:
      budget:
        usual: {attacks: {<<: *mnist, epsilon: 0.05}}
        large: {attacks: {<<: *large, epsilon: 0.05}}
    report: {section: "Has the attack converged?"}
    origins: {data.test_size: reduced}
  budget-lenet:
    title: LeNet on MNIST
    description: The same two budgets.
    extends: curve-lenet-mnist
    data: {test_size: 200}
    grid:
      budget:
        usual: {attacks: {<<: *mnist, epsilon: 0.07}}
        large: {attacks: {<<: *large, epsilon: 0.07}}
    report: {section: "Has the attack converged?"}
    origins: {data.test_size: reduced}
  budget-adversarial:
    title: MLP with adversarial training
    description: The same two budgets.
    extends: curve-mlp-adversarial
    data: {test_size: 200}
    grid:
      budget:
        usual: {attacks: {<<: *mnist, epsilon: 0.11}}
        large: {attacks: {<<: *large, epsilon: 0.11}}
    report: {section: "Has the attack converged?"}
    origins: {data.test_size: reduced}
  rescaled:
    <<: &rescaled
      report: {section: "Do larger logits mask FGSM?"}
      origins: {attacks.epsilon: stated}
    title: MLP on MNIST
    description: >
      Rescaled FGSM divides each image's logits by a constant before it takes the gradient. That changes no prediction,
      but a saturated softmax no longer hides the direction.
    extends: sebr-long.mlp-mnist
    attacks: {method: [fgsm, fgsm_rescaled], epsilon: [0.04, 0.16, 0.3]}
    lipschitz: false
  rescaled-fashion:
    <<: *rescaled
    title: MLP on Fashion-MNIST
    extends: sebr-long.mlp-fashion
    attacks: {method: [fgsm, fgsm_rescaled], epsilon: [0.04, 0.1, 0.2]}
  rescaled-lenet:
    <<: *rescaled
    title: LeNet on MNIST
    extends: sebr-long.lenet-mnist
    attacks: {method: [fgsm, fgsm_rescaled], epsilon: [0.04, 0.08, 0.14]}
  rescaled-adversarial:
    <<: *rescaled
    title: MLP with adversarial training
    extends: sebr-long.mlp-adversarial
    attacks: {method: [fgsm, fgsm_rescaled], epsilon: [0.04, 0.16, 0.3]}
  constant-mlp-mnist:
    <<: &constant
      data: {test_size: 1000}
      training: {epochs: 10}
      seed: [10, 20, 30]
      attacks: []
      prediction: {samples: 100, average: probabilities, shared: true}
      lipschitz: {samples: 10, bracket: true, bracket_samples: 5}
      report: {section: "Does SEBR lower the Lipschitz constant itself?"}
      origins: {data.test_size: reduced, training.epochs: reduced, prediction: assumed}
    title: MLP on MNIST
    description: The constant of five fixed samples, between its bounds, after shortened training of 10 epochs.
    extends: sebr-long.mlp-mnist
  constant-mlp-fashion:
    <<: *constant
    title: MLP on Fashion-MNIST
    extends: sebr-long.mlp-fashion
    prediction: {samples: 30, average: probabilities, shared: true}
  bounds-lenet:
    title: LeNet on MNIST
    description: >
      The Lipschitz constant between its bounds, and what CROWN proves of 50 test images. Both are for the mean logits of
      two fixed samples.
    extends: sebr-long.lenet-mnist
    data: {test_size: 100}
    attacks: []
    lipschitz: {samples: 10, norm_samples: 5, bracket: true, bracket_samples: 2, slope_samples: 50}
    certificate: {samples: 2, images: 50, epsilon: [0.005, 0.01], radius: false}
    report: {section: "Does SEBR lower the Lipschitz constant itself?"}
    origins: {data.test_size: reduced}
claims:
  - id: sebr-bound-lenet
    words: SEBR lowers the upper bound on LeNet's Lipschitz constant.
    source: The aim of Zhang et al., with the true norm of each convolution
    tests:
      - {protocol: audit, experiment: bounds-lenet, metric: product_bound, along: sebr_lambda, below: 0, guessed: true}
